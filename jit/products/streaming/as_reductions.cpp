#include "jit/composites/comparisons.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/products/streaming/dependents.hpp"
#include "jit/products/streaming/steps.hpp"

namespace pto::jit::streaming {
namespace {

class ReductionWriter final : public Rewriter {
 public:
  ReductionWriter(const Program& traced, Size dim)
      : Rewriter(traced, Folding::Off), tiles_(traced, dim) {}

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Gather && picks_from_stream(node)) {
      const Node gather = remapped(node);
      const Term column = valid_everywhere(Term::of(offset_of(&gather))).as(DType::INT32);
      std::map<Value, Term> picked;
      const Term element = pick(payload_of(node), column, picked).repeated_to(node->shape());
      return out.mask(window_of(&gather), out.integer(0, node->dtype()), element.value());
    }
    if (node->op == Op::ArgExtreme && tiles_.is_streamed(node->operands[0]) &&
        is_fixed(node->shape())) {
      const Term tile = Term::of(mapped(node->operands[0]));
      const auto locate =
          bytes_of(tile.dtype()) <= 4 ? compose::locate_by_rank : compose::locate_by_value;
      return locate(node->attributes.combiner, node->attributes.axis, tile,
                    Term::of(mapped(node->operands[1])))
          .value();
    }
    return copy(node);
  }

  [[nodiscard]] bool picks_from_stream(Value gather) const {
    const Value tile = payload_of(gather);
    const bool takes_column =
        gather->attributes.picks == Picks::InRow || tile->shape().rows.is_one();
    return takes_column && tiles_.is_streamed(tile) && is_fixed(gather->shape()) &&
           gather->shape() == with_extent(tile->shape(), Axis::Cols, {});
  }

  /// Work that waits for a reduction is done on the picked elements, so that picking need not wait.
  /// A maximum keeps the sign of a zero, as a sum would not.
  Term pick(Value tile, const Term& column, std::map<Value, Term>& picked) {
    if (const Value line = repeated_along(tile, Axis::Cols))
      return valid_everywhere(Term::of(mapped(line)));
    tile = plain(tile);
    if (picked.contains(tile)) return picked[tile];
    if (is_elementwise(tile->op) && tiles_.waits(tile)) {
      std::vector<Term> operands;
      for (const Value operand : tile->operands) operands.push_back(pick(operand, column, picked));
      return picked[tile] = applied_to(tile, operands);
    }
    const Term lowest = compose::constant(tile->dtype(), identity_of(Op::Max, tile->dtype()));
    const Term is_picked = compose::positions(tile->shape(), Axis::Cols) == column;
    return picked[tile] =
               reduced(Op::Max, Axis::Cols,
                       where(is_picked, valid_everywhere(Term::of(mapped(tile))), lowest));
  }

  Dependents tiles_;
  compose::Composing composing_{out};
};

}  // namespace

Program as_reductions(const Program& traced, Size dim) {
  return ReductionWriter{traced, dim}.run();
}

}  // namespace pto::jit::streaming
