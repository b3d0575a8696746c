#include "jit/stages/totals.hpp"

#include <algorithm>

namespace pto::jit {
namespace {

/// An offset that is `rate` times one of the grid's counters, plus what is the same everywhere.
struct Motion {
  Value counter = nullptr;
  Term rate = 0;
};

std::optional<Motion> motion_of(Value offset, Copies& fixed) {
  if (recompute(offset, fixed)) return Motion{};
  if (offset->op == Op::Counter)
    return offset->depth == 1 ? std::optional{Motion{offset, 1}} : std::nullopt;
  if (offset->op != Op::Add && offset->op != Op::Sub && offset->op != Op::Mul) return std::nullopt;
  for (const int side : {0, 1}) {
    const std::optional<Term> other = recompute(offset->operands[1 - side], fixed);
    std::optional<Motion> motion = other ? motion_of(offset->operands[side], fixed) : std::nullopt;
    if (motion && offset->op == Op::Mul) motion->rate = motion->rate * *other;
    if (motion) return motion;
  }
  return std::nullopt;
}

bool is_foreseen(const std::optional<Motion>& motion) {
  return motion && (motion->counter == nullptr || trips_of(motion->counter));
}

void require_alone(const Program& traced, Value node) {
  walk(traced.body, [&](Value other) {
    if ((reads_tensor(other->op) || writes_tensor(other->op)) && other->op != Op::GridReduce &&
        other->index() == node->index())
      fail(traced.signature->kernel, node->site,
           "{} gets its total only when the grid has finished, so it cannot also be used by the {} "
           "on line {}; do that in another kernel",
           traced.signature->argument_name(node->index()), other->site.operation, other->site.line);
  });
}

GridAxes moving_axes(const Program& traced, Value grid, Value node) {
  GridAxes axes;
  Copies fixed;
  for (int axis = 0; const Value offset : offsets_of(node)) {
    const std::optional<Motion> motion = motion_of(offset, fixed);
    if (!is_foreseen(motion))
      fail(traced.signature->kernel, node->site,
           "the offset into dimension {} must be the same in every iteration, or a multiple of one "
           "of the grid's indices plus such a number, and depend on nothing that is read from a "
           "tensor; give what moves it an axis of the grid, or use atomic_add",
           axis);
    if (motion->counter != nullptr)
      axes.insert(static_cast<int>(std::ranges::find(counters_of(grid), motion->counter) -
                                   counters_of(grid).begin()));
    ++axis;
  }
  return axes;
}

void check_steps_apart(const Total& total, Value counter) {
  Copies fixed;
  Term is_apart = *trips_of(counter) <= 1;
  for (int axis = 0; const Value offset : offsets_of(total.node())) {
    const Term extent = extent_along(total.node(), axis++);
    if (const Motion motion = *motion_of(offset, fixed); motion.counter == counter)
      is_apart = is_apart | (compose::apply(Op::Abs, {motion.rate * *recompute(counter->operands[2],
                                                                               fixed)}) >= extent);
  }
  require(is_apart,
          "the tile moves with the grid by less than its own extent, so its places overlap; use "
          "atomic_add");
}

void check_places_apart(Value a, Value b) {
  Copies fixed;
  Term is_apart = Term{0}.as(DType::Bool);
  for (int axis = 0; axis < std::ssize(offsets_of(a)); ++axis) {
    const std::optional<Term> first = recompute(a->operands[axis], fixed);
    const std::optional<Term> second = recompute(b->operands[axis], fixed);
    if (first && second)
      is_apart = is_apart | (*first + extent_along(a, axis) <= *second) |
                 (*second + extent_along(b, axis) <= *first);
  }
  require(is_apart,
          fmt::format("this total may overlap that of line {}; give the two the same place, "
                      "or fixed offsets that keep them apart",
                      a->site.line));
}

}  // namespace

std::span<const Value> offsets_of(Value node) {
  return std::span{node->operands}.first(node->operands.size() - 3);
}

Term extent_along(Value node, int axis) {
  for (const Axis side : kAxes)
    if (node->attributes.tensor_axes[side] == axis) return compose::extent_of(node->shape()[side]);
  return 1;
}

Term Total::identity() const {
  const DType stored = compose::builder().declarations().tensors[node()->index()].dtype;
  return compose::constant(stored, identity_of(node()->attributes.combiner, stored))
      .as(node()->dtype());
}

std::vector<Term> Total::offsets(Copies& copies) const {
  std::vector<Term> terms;
  for (const Value offset : offsets_of(node())) terms.push_back(*recompute(offset, copies));
  return terms;
}

bool moves_like_a_total(Value store) {
  Copies fixed;
  return std::ranges::all_of(offsets_of(store),
                             [&](Value offset) { return is_foreseen(motion_of(offset, fixed)); });
}

std::vector<Total> find_totals(const Program& traced, Value grid) {
  // This builder makes equal offsets one node.
  Builder out{traced, Folding::On};
  const compose::Composing composing{out};
  Copies copies;
  for (const Value counter : counters_of(grid)) copies[counter] = out.get(out.add_variable({}));

  std::vector<Total> totals;
  std::map<std::tuple<Type, Attributes, std::vector<Value>>, std::size_t> places;
  for (const Value node : find_all(traced.body, Op::GridReduce)) {
    const Parameter& tensor = traced.signature->parameters[node->index()];
    if (tensor.is_optional && traced.words[tensor.presence_word()].high == 0) continue;
    require_alone(traced, node);
    const Total total{{node}, moving_axes(traced, grid, node)};
    std::vector<Value> offsets;
    for (const Term& offset : total.offsets(copies)) offsets.push_back(offset.value());
    const auto [place, is_new] =
        places.try_emplace({node->type, node->attributes, offsets}, totals.size());
    if (is_new)
      totals.push_back(total);
    else
      totals[place->second].nodes.push_back(node);
  }
  return totals;
}

void check_apart(const std::vector<Total>& totals, Value grid) {
  for (std::size_t later = 0; later < totals.size(); ++later) {
    const Total& total = totals[later];
    compose::builder().set_site(total.node()->site);
    for (const int axis : total.moving) check_steps_apart(total, counters_of(grid)[axis]);
    for (const Total& earlier : std::span{totals}.first(later))
      if (earlier.node()->index() == total.node()->index())
        check_places_apart(earlier.node(), total.node());
  }
}

}  // namespace pto::jit
