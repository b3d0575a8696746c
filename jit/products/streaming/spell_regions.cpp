// The rules are those of `lower_regions`, which would need the whole tiles to apply them.
#include <algorithm>

#include "jit/ir/addressing.hpp"
#include "jit/ir/faults.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/products/streaming/dependents.hpp"
#include "jit/products/streaming/steps.hpp"

namespace pto::jit::streaming {
namespace {

using compose::Extents;

bool is_unbounded(const Term& extent) { return is_constant(extent.value(), kUnbounded); }
bool is_unbounded(const Extents& region) {
  return is_unbounded(region.rows) && is_unbounded(region.cols);
}

Extents counts_of(const Extents& region, const Shape& shape) {
  Extents counts = compose::extents_of(shape);
  for (const Axis axis : kAxes)
    if (!is_unbounded(region[axis]))
      counts[axis] = where(region[axis] < 0, counts[axis], region[axis]);
  return counts;
}

class RegionSpeller final : public Rewriter {
 public:
  RegionSpeller(const Program& traced, Size dim)
      : Rewriter(traced, Folding::Off), tiles_(traced, dim) {}

 private:
  void rewrite_nodes(const Region& region) override {
    regions_.emplace_back();
    Rewriter::rewrite_nodes(region);
    regions_.pop_back();
  }

  Value rewrite(Value node) override {
    if (node->op == Op::ValidExtent)
      return region_of(node->operands[0])[node->attributes.axis].value();
    const std::optional<Consumer>& consumer = tiles_.consumer(node);
    if (consumer && !consumer->is_store())
      return with_region(counting(*consumer), region_of(node)).value();
    if (!tiles_.spans(node) || !has_result(node)) return copy(node);

    const Extents region = region_of(node);
    const std::optional<Axis> axis = tiles_.axis_of(node);
    const Value tile = axis && tiles_.depends(node) ? without_regions(node, *axis) : nullptr;
    if (tile == nullptr) return copy(node);
    are_bare_.insert(tile);
    return is_unbounded(region) ? tile : with_region(Term::of(tile), region).value();
  }

  /// The elements of an old value, valid everywhere.
  Term bare(Value old) {
    Value tile = mapped(old);
    if (tile->op != Op::SetValid && is_unbounded(region_of(old))) return Term::of(tile);
    while (tile->op == Op::SetValid) tile = tile->operands[0];
    return are_bare_.contains(tile) ? Term::of(tile) : valid_everywhere(Term::of(tile));
  }

  Extents counts(Value old) { return counts_of(region_of(old), old->shape()); }

  /// Null for a node that is as well left as it is.
  Value without_regions(Value node, Axis axis) {
    const std::vector<Value>& operands = node->operands;
    if (is_elementwise(node->op)) return of_elementwise(node, axis).value();
    switch (node->op) {
      case Op::Broadcast: return bare(operands[0]).repeated_to(node->shape()).value();
      case Op::FillPad:
        return masked(bare(operands[0]), {counts(operands[0])}, bare(operands[1])).value();
      case Op::MatMul: {
        Node product = remapped(node);
        product.operands[2] = bare(operands[2]).value();
        return valid_everywhere(Term::of(out.add(std::move(product)))).value();
      }
      default: return nullptr;
    }
  }

  /// Work on the constants of rows is done before they are repeated.
  Term of_elementwise(Value node, Axis axis) {
    std::vector<Term> operands;
    for (const Value operand : node->operands) operands.push_back(bare(operand));
    const auto line_of = [&](const Term& tile) { return repeated_along(tile.value(), axis); };
    if (std::ranges::all_of(operands, line_of))
      for (Term& operand : operands) operand = valid_everywhere(Term::of(line_of(operand)));
    return applied_to(node, operands).repeated_to(node->shape());
  }

  Term counting(const Consumer& consumer) {
    Node node = remapped(consumer.node);
    Term count = counts(consumer.tile())[consumer.axis];
    if (consumer.is_product()) {
      count = minimum(count, counts(consumer.partner())[other(consumer.axis)]);
      node.operands[2] = valid_everywhere(bare(consumer.node->operands[2])).value();
    } else {
      node.operands.resize(1);  // A slice has no use for scratch the size of the whole.
    }
    node.operands[consumer.position] =
        with_count(bare(consumer.tile()), consumer.axis, count).value();
    return Term::of(out.add(std::move(node)));
  }

  Extents region_of(Value old) {
    for (const std::map<Value, Extents>& scope : regions_)
      if (const auto found = scope.find(old); found != scope.end()) return found->second;
    Extents region = work_out_region(old);
    for (const Axis axis : kAxes) region[axis] = Term::of(region[axis].value());
    return regions_.back()[old] = region;
  }

  Extents work_out_region(Value old) {
    const std::vector<Value>& operands = old->operands;
    const Axis axis = old->attributes.axis;
    Extents region = {kUnbounded, kUnbounded};
    if (is_elementwise(old->op) || is_placement(old->op)) {
      for (const Value operand : operands) region = agreed(old, region, region_of(operand));
      return region;
    }
    switch (old->op) {
      case Op::LoadTile: return of_load(old);
      case Op::SetValid: return {Term::of(mapped(operands[1])), Term::of(mapped(operands[2]))};
      case Op::Transpose: return {region_of(operands[0]).cols, region_of(operands[0]).rows};
      case Op::MatMul:
        return agreed(old, region_of(operands[2]),
                      {region_of(operands[0]).rows, region_of(operands[1]).cols});
      case Op::Reduce:
        region = region_of(operands[0]);
        region[axis] = 1;
        return region;
      case Op::Broadcast:
        region = region_of(operands[0]);
        region[axis] = is_unbounded(region[axis]) || is_constant(region[axis].value(), 1)
                           ? kUnbounded
                           : compose::unbounded_if(region[axis] != 0, 0);
        return region;
      case Op::Carried:
      case Op::Result: return compose::Ragged{Term::of(mapped(old))}.region;
      default: return region;
    }
  }

  Extents of_load(Value old) {
    const Node load = remapped(old);
    const int rank = source.rank_of(old);
    const bool fills = std::ssize(load.operands) > rank + 2;
    const Window window = address_tile(out, load, {load.operands[rank], load.operands[rank + 1]},
                                       fills ? Outside::Fills : Outside::Fails)
                              .window;
    if (fills) return {kUnbounded, kUnbounded};
    return {Term::of(window.rows.end), Term::of(window.cols.end)};
  }

  /// A node that stays as it is makes its own check.
  Extents agreed(Value node, const Extents& a, const Extents& b) {
    Extents both;
    std::optional<Term> differ;
    for (const Axis axis : kAxes) {
      if (is_unbounded(a[axis]) || is_unbounded(b[axis]) || a[axis].value() == b[axis].value()) {
        both[axis] = is_unbounded(a[axis]) ? b[axis] : a[axis];
        continue;
      }
      both[axis] = maximum(a[axis], b[axis]);
      const Term differs = (minimum(a[axis], b[axis]) >= 0) & (a[axis] != b[axis]);
      differ = differ ? *differ | differs : differs;
    }
    if (differ && (tiles_.spans(node) || tiles_.consumer(node))) {
      const Extents left = counts_of(a, node->shape());
      const Extents right = counts_of(b, node->shape());
      require(!*differ, kRegionsDiffer, {left.rows, left.cols, right.rows, right.cols});
    }
    return both;
  }

  Dependents tiles_;
  std::vector<std::map<Value, Extents>> regions_;  ///< Worked out in each enclosing region.
  std::set<Value> are_bare_;                       ///< New tiles that are valid everywhere.
  compose::Composing composing_{out};
};

}  // namespace

Program spell_regions(const Program& traced, Size dim) { return RegionSpeller{traced, dim}.run(); }

}  // namespace pto::jit::streaming
