#include "backends/cuda/plan/transposed_accesses.hpp"

#include "jit/ir/addressing.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit::cuda {
namespace {

constexpr std::int64_t kShortestSide = 8;
constexpr std::int64_t kMostTurnedBytes = 64 << 10;

class AccessTransposer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  [[nodiscard]] bool is_transposed(Value node) const {
    const auto& [rows, cols] = node->shape();
    return (node->op == Op::Load || node->op == Op::Store) && !source.is_scratch(node->index()) &&
           !is_indexed(node) && is_constant(stride_of(node, Axis::Rows), 1) &&
           !is_contiguous(node) && std::min(rows.number, cols.number) >= kShortestSide &&
           rows.number * cols.number * bytes_of(node->dtype()) <= kMostTurnedBytes;
  }

  Value turned(Value tile) {
    return add_access(out, Op::Load, transposed(spill(out, tile)), out.integer(0, tile->dtype()));
  }

  Value rewrite(Value node) override {
    if (!is_transposed(node)) return copy(node);
    const Node access = remapped(node);
    const Address address = transposed(address_of(access, node->index(), node->shape()));
    return node->op == Op::Load ? turned(add_access(out, Op::Load, address, payload_of(&access)))
                                : add_access(out, Op::Store, address, turned(payload_of(&access)));
  }
};

}  // namespace

Program transpose_accesses(const Program& lowered) { return AccessTransposer{lowered}.run(); }

}  // namespace pto::jit::cuda
