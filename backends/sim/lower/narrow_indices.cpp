// A vector unit without INT64 would leave the positions of a gather or a sorting network to the
// scalar pipe, one element at a time. Nearly all of them are known to be small.
#include <algorithm>
#include <utility>

#include "backends/sim/lower/lower.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit::sim {
namespace {

bool is_wide(Value value) { return value->dtype() == DType::INT64; }

bool fits_int32(Value value) {
  return !is_wide(value) || (std::in_range<std::int32_t>(value->facts.low) &&
                             std::in_range<std::int32_t>(value->facts.high));
}

/// Whether the result is the same in any type that holds it and the operands.
bool ignores_width(Op op) {
  constexpr Op kExact[] = {Op::Add,  Op::Sub,    Op::Mul,  Op::Div,      Op::Rem,
                           Op::Min,  Op::Max,    Op::And,  Op::Or,       Op::Xor,
                           Op::Cast, Op::Select, Op::Mask, Op::Broadcast};
  return std::ranges::count(kExact, op) > 0 ||
         (is_elementwise(op) && info(op).yields == detail::Yields::Boolean);
}

class IndexNarrower final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    const std::size_t window = node->op == Op::Mask ? kPayload : 0;
    const auto values = std::span{node->operands}.subspan(window);
    if (node->is_scalar() || !ignores_width(node->op) || std::ranges::none_of(values, is_wide) ||
        !fits_int32(node) || !std::ranges::all_of(values, fits_int32))
      return copy(node);
    Node narrow = remapped(node);
    for (Value& operand : std::span{narrow.operands}.subspan(window)) operand = narrowed(operand);
    if (node->op == Op::Cast) return out.cast(narrow.operands[0], node->dtype());
    if (is_wide(node)) narrow.type.dtype = DType::INT32;
    return out.cast(out.add(std::move(narrow)), node->dtype());
  }

  Value narrowed(Value value) {
    if (!is_wide(value)) return value;
    if (value->op == Op::Broadcast)
      return out.broadcast(narrowed(value->operands[0]), value->shape());
    const bool was_widened = value->op == Op::Cast && !is_float(value->operands[0]->dtype());
    return out.cast(was_widened ? value->operands[0] : value, DType::INT32);
  }
};

}  // namespace

Program narrow_indices(const Program& lowered) { return IndexNarrower{lowered}.run(); }

}  // namespace pto::jit::sim
