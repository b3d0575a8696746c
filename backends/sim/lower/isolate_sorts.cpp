// The core sorts FP32, and needs its rows whole. So a Sort becomes a SortRows, which lies between
// sweeps, and `keep_on_chip` later takes the scratch tensors away again.
#include "backends/sim/lower/lower.hpp"
#include "jit/ir/addressing.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit::sim {
namespace {

class SortIsolator final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    return node->op == Op::Sort ? siblings_.result(node, [&] { return sort(node); }) : copy(node);
  }

  Value load(const Address& address, DType dtype) {
    return add_access(out, Op::Load, address, out.integer(0, dtype));
  }

  std::vector<Value> sort(Value node) {
    const Value tile = mapped(node->operands[0]);
    Node sorter = *load(spill(out, out.cast(tile, DType::FP32)), DType::FP32);
    const Address values = address_scratch(out, {DType::FP32, node->shape()});
    const Address columns = address_scratch(out, {DType::INT32, node->shape()});
    sorter.op = Op::SortRows;
    sorter.attributes.target = values.tensor;
    sorter.operands.push_back(mapped(node->operands[1]));
    out.add(std::move(sorter));
    return {out.cast(load(values, DType::FP32), tile->dtype()), load(columns, DType::INT32)};
  }

  SiblingResults<Value> siblings_{source};
};

}  // namespace

bool suits_core_sort(Value sort) {
  // For fewer results, two reductions each take less than a sort.
  constexpr std::int64_t kFewestSorted = 8;
  const Value tile = sort->operands[0];
  return is_float(tile->dtype()) && tile->dtype() != DType::FP64 && !tile->shape().cols.is_one() &&
         !(is_found_by_passes(sort) && sort->shape().cols.number < kFewestSorted);
}

Program isolate_sorts(const Program& lowered) { return SortIsolator{lowered}.run(); }

}  // namespace pto::jit::sim
