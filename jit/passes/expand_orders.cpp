// Writes positions of extremes, and the scans and sorts that a target has no code for, as
// operations on whole tiles.
#include <algorithm>

#include "jit/composites/comparisons.hpp"
#include "jit/ir/build_ssa.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/ir/scan.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

namespace compose = detail::compose;
using compose::Term;

class OrderExpander final : public Rewriter {
 public:
  OrderExpander(const Program& traced, const Orderings& orderings)
      : Rewriter(traced, Folding::Off), orderings_(orderings) {}

 private:
  using Terms = std::vector<Term>;

  Value rewrite(Value node) override {
    if (node->op == Op::ArgExtreme) return expand_position(node).value();
    if ((node->op != Op::Scan && node->op != Op::Sort) || ordering_of(node) == Ordering::Own)
      return copy(node);
    return siblings_
        .result(node, [&] { return node->op == Op::Scan ? expand_scan(node) : expand_sort(node); })
        .value();
  }

  [[nodiscard]] Term term(Value old) const { return Term::of(mapped(old)); }

  [[nodiscard]] Ordering ordering_of(Value node) const {
    return orderings_ ? orderings_(source, node) : Ordering::ByValues;
  }
  [[nodiscard]] bool uses_ranks(Value node) const {
    return bytes_of(node->operands[0]->dtype()) <= 4 && ordering_of(node) != Ordering::ByValues;
  }

  Term expand_position(Value node) {
    const Value tile = node->operands[0];
    return (uses_ranks(node) ? compose::locate_by_rank : compose::locate_by_value)(
        node->attributes.combiner, node->attributes.axis, term(tile), term(node->operands[1]));
  }

  /// Each pass combines an element with what lies twice as far back as in the last.
  Terms expand_scan(Value scan) {
    const Shape& shape = scan->shape();
    const Axis axis = scan->attributes.axis;
    const bool reversed = scan->attributes.reversed;
    const Term count = term(count_of(scan));
    const compose::Extents strides = compose::dense_strides(shape);
    std::vector<compose::Carried> carried;
    for (const Value tile : tiles_of(scan)) carried.emplace_back(term(tile));
    const auto current = [&] {
      Terms tiles;
      for (const compose::Carried& tile : carried) tiles.push_back(tile.get());
      return tiles;
    };
    compose::repeat(compose::ceil_log2(count), [&](const Term& pass) {
      compose::Box box{compose::extents_of(shape)};
      const Term distance = clamp(1 << pass, box.end[axis]);
      if (reversed)
        box.end[axis] = clamp(count - distance, box.end[axis]);
      else
        box.begin[axis] = distance;
      const Terms later = current();
      Terms earlier;
      for (const Term& tile : later)
        earlier.push_back(gathered(tile, shape, box,
                                   (reversed ? distance : -distance) * strides[axis], strides,
                                   Picks::Rectangle));
      const Terms combined = combine(
          scan, earlier, later, [&](Value node) { return term(node); },
          [&](Value node, const Terms& operands) {
            return add_node(node->op, {node->dtype(), shape}, operands, node->attributes);
          });
      for (std::size_t k = 0; k < carried.size(); ++k)
        carried[k].set(where(inside(shape, box), combined[k], later[k]));
    });
    return current();
  }

  Terms expand_sort(Value sort) {
    const auto select = uses_ranks(sort) ? compose::select_by_rank : compose::select_by_value;
    const compose::Entries sorted = (is_found_by_passes(sort) ? select : compose::sort_first)(
        term(sort->operands[0]), term(sort->operands[1]), sort->shape());
    return {sorted.values, sorted.indices};
  }

  const Orderings& orderings_;
  compose::Composing composing_{out};
  SiblingResults<Term> siblings_{source};
};

}  // namespace

bool is_found_by_passes(Value sort) {
  // Up to here, two passes for each result are less work than sorting a long row.
  constexpr std::int64_t kMostSelected = 32;
  const Size kept = sort->shape().cols;
  return !kept.is_named() && kept.number <= kMostSelected &&
         kept != sort->operands[0]->shape().cols;
}

Program expand_orders(const Program& traced, const Orderings& orderings) {
  return build_ssa(OrderExpander{traced, orderings}.run());
}

}  // namespace pto::jit
