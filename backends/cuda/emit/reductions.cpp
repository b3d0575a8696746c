#include "backends/cuda/emit/reductions.hpp"

namespace pto::jit::cuda {
namespace {

std::string identity(Value node) {
  return literal(node->dtype(), identity_of(combiner_of(node), node->dtype()));
}
std::string combiner(Value node) {
  return fmt::format("[](auto a, auto b) {{ return op_{}(a, b); }}", info(combiner_of(node)).name);
}

}  // namespace

Reductions::Reductions(Writer& out, Value sweep) : out_(out), domain_(sweep->shape()) {
  for (const Value node : sweep->regions[0].nodes) {
    if (node->op == Op::RunningMax) running_.push_back(node);
    if (node->op == Op::RunningMax || node->op == Op::Reduce || node->op == Op::ScaledSum)
      partials_.push_back(node);
    if (is_reduction(node->op)) results_.push_back(node);
    if (is_reduction(node->op) || node->op == Op::Scan) axis_ = node->attributes.axis;
  }
}

void Reductions::declare() {
  if (partials_.empty()) return;
  if (axis_ == Axis::Rows) {
    for (const Value node : partials_) {
      out_.line("{} partial{};", out_.held(node->type), node->id);
      out_.line("for_slots(Point{{1, 0}}, cols, [&](auto at) {{");
      out_.line("for (int lane = 0; lane < at.kWidth; ++lane) partial{}[at].set(lane, {});",
                node->id, identity(node));
      out_.line("}});");
    }
    return;
  }
  out_.line("struct alignas(16) State {{");
  for (const Value node : partials_)
    out_.line("{} v{} = {};", type_name(node->dtype()), node->id, identity(node));
  out_.line("}} states[{}];", out_.layout.line(domain_, Axis::Rows).slots);
}

void Reductions::before_maxima() {
  if (!out_.layout.line(domain_, Axis::Cols).streamed) return;
  out_.line("State earlier[{}];", out_.layout.line(domain_, Axis::Rows).slots);
  out_.line(
      "for_slots(rows, Point{{1, 0}}, [&](auto at) {{ earlier[at.row_slot] = states[at.row_slot]; "
      "}});");
}

void Reductions::after_maxima() {
  for (const Value node : running_)
    out_.line("{} shifts{}[{}];", type_name(node->dtype()), node->id,
              out_.layout.line(domain_, Axis::Rows).slots);
  out_.line("for_slots(rows, Point{{1, 0}}, [&](auto at) {{");
  for (const Value node : running_)
    out_.line("{} = shift_for(states[at.row_slot].v{});", shift(node), node->id);
  if (out_.layout.line(domain_, Axis::Cols).streamed)
    rescale_sums("earlier[at.row_slot]", "states[at.row_slot]");
  out_.line("}});");
}

std::string Reductions::shift(Value running) {
  return fmt::format("shifts{}[at.row_slot]", running->id);
}

void Reductions::rescale_sums(std::string_view from, std::string_view state) {
  for (const Value node : partials_)
    if (node->op == Op::ScaledSum)
      out_.line("{0}.v{1} = rescaled({0}.v{1}, {2}.v{3}, {0}.v{3}, {4});", state, node->id, from,
                node->operands[1]->id, Writer::name(node->operands[2]));
}

void Reductions::accumulate(Value node) {
  if (node->op == Op::Peak) return;
  const std::string partial = axis_ == Axis::Cols
                                  ? fmt::format("states[at.row_slot].v{}", node->id)
                                  : fmt::format("partial{}[at].lanes[lane]", node->id);
  // The terms of a scaled sum are made for it alone, so their last product may be fused.
  if (const Value term = node->operands[0]; node->op == Op::ScaledSum && term->op == Op::Mul) {
    out_.line("{0} = op_fma({1}, {2}, {0});", partial, Writer::name(term->operands[0]),
              Writer::name(term->operands[1]));
    return;
  }
  out_.line("{0} = op_{1}({0}, {2});", partial, info(combiner_of(node)).name,
            Writer::name(node->operands[0]));
}

void Reductions::exchange() {
  if (results_.empty()) return;
  if (axis_ == Axis::Cols)
    exchange_across();
  else
    exchange_down();
}

void Reductions::exchange_across() {
  out_.line("for_slots(rows, Point{{1, 0}}, [&](auto at) {{");
  out_.line("group.reduce_across(states[at.row_slot], [&](auto lanes, State& state) {{");
  const auto merge = [&](Value node) {
    out_.line("state.v{0} = group.butterfly<1, lanes.value>(state.v{0}, {1});", node->id,
              combiner(node));
  };
  // Agreeing on the maxima first leaves one rescaling, not one for each step.
  if (!running_.empty()) out_.line("const State own = state;");
  for (const Value node : running_) merge(node);
  rescale_sums("own", "state");
  for (const Value node : partials_)
    if (node->op != Op::RunningMax) merge(node);
  out_.line("}});");
  for (const Value node : results_)
    out_.line("{}.set(at, Pack<{}, 1>{{states[at.row_slot].v{}}});",
              Writer::variable(node->index()), type_name(node->dtype()),
              (node->op == Op::Peak ? node->operands[0] : node)->id);
  out_.line("}});");
}

void Reductions::exchange_down() {
  out_.line("for_slots(Point{{1, 0}}, cols, [&](auto at) {{");
  for (const Value node : results_)
    out_.line("{}.set(at, group.reduce_down(partial{}[at], {}));", Writer::variable(node->index()),
              node->id, combiner(node));
  out_.line("}});");
}

}  // namespace pto::jit::cuda
