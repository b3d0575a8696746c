#include "backends/cuda/plan/sorts.hpp"

#include "backends/cuda/plan/block_sizes.hpp"
#include "backends/cuda/target.hpp"
#include "jit/ir/addressing.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit::cuda {
namespace {

constexpr int kLongestRun = 4096;

std::int64_t buffer_entries(const SortPlan& plan) {
  // A round's entries, and counts of the digits: of each byte, of the round and of each warp.
  if (plan.method == SortMethod::ByDigits)
    return (8 * kLargeBlockThreads) + ((5 + (kLargeBlockThreads / kWarp)) * 256 / 2);
  return (plan.run * plan.rows * 9 / 8) + 2;
}

class SortLowering final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    return node->op == Op::Sort ? siblings_.result(node, [&] { return sort(node); }) : copy(node);
  }

  [[nodiscard]] bool is_plain_load(Value tile) const {
    return tile->op == Op::Load && !is_indexed(tile) &&
           !out.declarations().tensors[tile->index()].written;
  }

  /// A tile that was only loaded, and perhaps widened, is sorted from where it lies.
  std::vector<Value> sort(Value node) {
    Value tile = mapped(node->operands[0]);
    const DType dtype = tile->dtype();
    if (tile->op == Op::Cast && dtype == DType::FP32 && is_half(tile->operands[0]->dtype()))
      tile = tile->operands[0];
    const SortPlan plan = plan_sort(source, tile->shape(), node->shape().cols);
    const Address buffer = address_scratch(out, {DType::INT64, {{}, {buffer_entries(plan)}}});
    const Address values = address_scratch(out, {tile->dtype(), node->shape()});
    const Address columns = address_scratch(out, {DType::INT32, node->shape()});
    if (plan.method == SortMethod::ByDigits)
      address_scratch(out, {DType::INT64, {{2}, tile->shape().cols}});

    const Value zero = out.integer(0, tile->dtype());
    const Value load =
        is_plain_load(tile) ? tile : add_access(out, Op::Load, spill(out, tile), zero);
    Node sorter{Op::SortRows,
                load->type,
                load->operands,
                {.index = load->index(), .target = buffer.tensor}};
    sorter.operands.push_back(mapped(node->operands[1]));
    out.add(std::move(sorter));
    return {out.cast(add_access(out, Op::Load, values, zero), dtype),
            add_access(out, Op::Load, columns, out.integer(0, DType::INT32))};
  }

  SiblingResults<Value> siblings_{source};
};

}  // namespace

SortPlan plan_sort(const Declarations& program, const Shape& tile, Size kept) {
  const std::int64_t length = program.capacity(tile.cols);
  const std::int64_t wanted = program.capacity(kept);
  const int piles = std::max(2 * power_of_two_for(wanted, kLongestRun),
                             power_of_two_for(length / 8, kLargeBlockThreads));
  if (!kept.is_named() && piles <= kLongestRun && length > 2 * piles && length > 1024)
    return {SortMethod::Select, piles};
  if (length > kLongestRun) return {SortMethod::ByDigits};
  const int run = power_of_two_for(length, kLongestRun);
  return {SortMethod::InBuffer, run,
          std::clamp<std::int64_t>(program.capacity(tile.rows), 1, kLongestRun / run)};
}

bool suits_sorter(const Program& program, Value sort) {
  const Value tile = sort->operands[0];
  const std::int64_t length = program.capacity(tile->shape().cols);
  const bool selects_few = sort->shape() != tile->shape() &&
                           program.capacity(sort->shape().cols) <= (length <= 1024 ? 8 : 1);
  return bytes_of(tile->dtype()) <= 4 && length > 1 && !selects_few;
}

Program lower_sorts(const Program& lowered) { return SortLowering{lowered}.run(); }

}  // namespace pto::jit::cuda
