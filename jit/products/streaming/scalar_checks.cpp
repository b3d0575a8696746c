#include <algorithm>

#include "jit/ir/rewriter.hpp"
#include "jit/products/streaming/dependents.hpp"
#include "jit/products/streaming/steps.hpp"

namespace pto::jit::streaming {
namespace {

class CheckScalariser final : public Rewriter {
 public:
  explicit CheckScalariser(const Program& streamed)
      : Rewriter(streamed, Folding::Off), is_loaded_line_(streamed), decides_check_(streamed) {
    walk(streamed.body, [&](Value node) {
      is_loaded_line_[node] = is_loaded_line(node);
      if (node->op == Op::Check || (node->op == Op::If && contains(node->regions[0], Op::Check)))
        for (const Value operand : node->operands) mark(operand);
    });
  }

 private:
  /// Whether each element follows from scalars and from single elements of inputs.
  [[nodiscard]] bool is_loaded_line(Value node) const {
    constexpr std::int64_t kLongestLine = 512;
    const Shape& shape = node->shape();
    const Axis axis = inner_axis(shape);
    return is_fixed(shape) && shape[other(axis)].is_one() && shape[axis].number <= kLongestLine &&
           is_sliceable(node, axis) &&
           (node->op != Op::LoadTile || !source.tensors[node->index()].written) &&
           std::ranges::all_of(node->operands, [&](Value operand) {
             return operand->is_scalar() || is_loaded_line_[operand];
           });
  }

  void mark(Value value) {
    if (!value->is_scalar() || std::exchange(decides_check_[value], true)) return;
    for (const Value operand : value->operands) mark(operand);
  }

  Value rewrite(Value node) override {
    if (node->op != Op::Reduce || !decides_check_[node] || is_float(node->dtype()))
      return copy(node);
    const Value line = node->operands[0];
    if (line->is_scalar() || !is_loaded_line_[line]) return copy(node);
    const Axis axis = node->attributes.axis;
    const Op combiner = node->attributes.combiner;
    const compose::Ragged whole{Term::of(mapped(line))};
    Slicer slicer{[](Value /*node*/) { return true; }, [&](Value old) { return mapped(old); }};
    slicer.prepare(line, axis);

    Node loop{Op::For,
              {},
              {out.integer(0), whole.counts[axis].value(), out.integer(1),
               out.constant(node->dtype(), identity_of(combiner, node->dtype()))}};
    out.open_region();
    slicer.start_trip(
        Term::of(out.add_counter(loop.operands[0], loop.operands[1], loop.operands[2])), {1});
    const Term before = Term::of(out.add_parameter({Op::Carried, node->type}));
    const Term after =
        compose::apply(combiner, {before, valid_everywhere(slicer.slice(line, axis))});
    loop.regions.push_back(out.close_region({after.value()}));
    compose::Extents region = whole.region;
    region[axis] = 1;
    return with_region(Term::of(out.add(std::move(loop))->results[0]), region).value();
  }

  NodeMap<bool> is_loaded_line_;
  NodeMap<bool> decides_check_;
  compose::Composing composing_{out};
};

}  // namespace

Program with_scalar_checks(const Program& streamed) { return CheckScalariser{streamed}.run(); }

}  // namespace pto::jit::streaming
