#include "backends/cuda/emit/products.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "backends/cuda/emit/wgmma.hpp"

namespace pto::jit::cuda {
namespace {

std::string name_of_factor(Value factor) {
  return factor->op == Op::Get ? Writer::variable(factor->index()) : Writer::name(factor);
}

}  // namespace

Products::Products(Writer& out, const Target& target)
    : out_(out),
      pipeline_(out.pipeline),
      actions_(plan_actions(out.program, out.layout, pipeline_, target)) {}

void Products::define_instructions() {
  for (const Value product : find_all(out_.program.body, Op::Accumulate))
    if (actions_.asynchronous.contains(product)) define_wgmma(out_, product);
}

void Products::declare_rings() {
  out_.line("const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), warpgroup = warp / 4;");
  if (!pipeline_.producer_code) return;
  const bool is_read_by_threads =
      actions_.asynchronous.size() < find_all(out_.program.body, Op::Accumulate).size();
  for (const auto& [load, buffer] : pipeline_.loaded) {
    out_.line("Ring<{}, {}, {}, {}, {}, {}, {}> ring{};", type_name(buffer.panel), buffer.stages,
              buffer.start, buffer.panel.bytes(), buffer.barriers, buffer.driver,
              is_read_by_threads || buffer.is_swept, load->id);
    out_.line("if (threadIdx.x == 0) ring{}.initialise();", load->id);
  }
  if (pipeline_.dealing == Dealing::ByTickets) {
    out_.line("Tickets<{}, {}> tickets;", pipeline_.tickets,
              out_.layout.fragments.warps + pipeline_.busy_producers());
    out_.line("if (threadIdx.x == 0) tickets.initialise();");
  }
  out_.line("publish_shared();");
  out_.line("__syncthreads();");
}

void Products::prepare_group() {
  for (const auto& [variable, buffer] : pipeline_.computed)
    if (buffer.panel.has_padded_depth) out_.line("{}.clear();", Writer::variable(variable));
  for (const auto& [tensor, outlet] : pipeline_.outlets)
    out_.line("const Outlet<{}, {}, {}, {}> outlet{};", type_name(outlet.type.dtype),
              outlet.type.shape.rows.number, outlet.type.shape.cols.number, outlet.start, tensor);
}

bool Products::sets_shared_factor(Value node) const {
  return node->op == Op::Sweep && std::ranges::any_of(node->regions[0].nodes, [&](Value inner) {
           return inner->op == Op::Set && pipeline_.computed.contains(inner->index());
         });
}

void Products::emit_region(const Region& region, const std::function<void(Value)>& emit_node) {
  using Kind = Action::Kind;
  for (const Action& action : actions_.of_region.at(&region)) {
    const Value node = action.node;
    switch (action.kind) {
      case Kind::Run: run(node, emit_node); break;
      case Kind::Await: await(action); break;
      case Kind::Release: out_.line("ring{}.release();", node->id); break;
      case Kind::Retire: out_.line("ring{}.retire();", node->id); break;
      case Kind::IfLaterTrip:
        out_.line("if ({} > 0) {{", Writer::name(node->regions[0].parameters[0]));
        break;
      case Kind::IfLoopRan: out_.line("if ({} > 0) {{", Writer::name(node->operands[1])); break;
      case Kind::Else: out_.line("}} else {{"); break;
      case Kind::End: out_.line("}}"); break;
    }
  }
}

void Products::run(Value node, const std::function<void(Value)>& emit_node) {
  if (node->op == Op::LoadPanel) {
    consume(node);
  } else if (node->op == Op::Accumulate) {
    accumulate(node);
  } else if (sets_shared_factor(node)) {
    out_.line("group.sync();");
    emit_node(node);
    out_.line("publish_shared();");
    out_.line("group.sync();");
  } else {
    emit_node(node);
  }
}

void Products::abandon(bool is_producer) {
  if (!is_producer && !actions_.asynchronous.empty()) out_.line("await_products<0>();");
  if (!is_producer) return;
  for (const auto& [load, buffer] : pipeline_.loaded) out_.line("ring{}.settle(warp);", load->id);
}

void Products::await(const Action& action) {
  out_.line("await_products<{}>();", action.running);
  for (const int variable : action.finished.variables)
    if (bytes_of(out_.program.variables[variable].dtype) == 4)
      out_.line("pin({});", Writer::variable(variable));
  for (const auto& [load, buffer] : pipeline_.loaded)
    if (action.finished.retired.contains(load)) out_.line("ring{}.release_retired();", load->id);
}

std::string Products::source(Value load) const {
  const Axis along = pipeline_.buffer_of(load)->panel.along;
  const auto span = [&](Axis axis) {
    const Span bounds = window_of(load)[axis];
    return fmt::format("Span{{{}, {}}}", Writer::name(bounds.begin), Writer::name(bounds.end));
  };
  if (pipeline_.buffer_of(load)->panel.is_line())
    return fmt::format("LineSource<{}>{{tensor{} + {}, {}, {}, {}}}", type_name(load->dtype()),
                       load->index(), Writer::name(offset_of(load)),
                       Writer::name(stride_of(load, along)), span(other(along)), span(along));
  const int lanes = kVectorBytes / bytes_of(load->dtype());
  return fmt::format("Source<{}, {}>{{tensor{} + {}, {}, {}, {}, {}}}", type_name(load->dtype()),
                     has_aligned_packs(out_.program, load, along, lanes), load->index(),
                     Writer::name(offset_of(load)), Writer::name(stride_of(load, other(along))),
                     Writer::name(stride_of(load, along)), span(other(along)), span(along));
}

std::string Products::box(Value load, const TensorMap& map, int number) const {
  std::vector<std::string> corner;
  for (const std::vector<Value>& terms : corner_of(load, map)) {
    std::string& sum = corner.emplace_back("0");
    for (const Value term : terms) sum += " + " + (term != nullptr ? Writer::name(term) : "1");
  }
  return fmt::format(
      "Box{{maps.find({}), {{{}}}, {{{}, {}}}, {{{}, {}}}, {{{}, {}}}}}", number,
      fmt::join(corner, ", "), Writer::extent(map.tensor.extents[map.axes[0]]),
      Writer::extent(map.tensor.extents[map.axes[1]]), load->shape()[map.panel.along].number,
      load->shape()[other(map.panel.along)].number, load->attributes.may_overrun[map.panel.along],
      load->attributes.may_overrun[other(map.panel.along)]);
}

void Products::produce(Value load) {
  const int map = pipeline_.buffer_of(load)->map;
  out_.line("if (ring{0}.is_filled_by(warp)) ring{0}.fill({1}{2});", load->id, source(load),
            map < 0 ? "" : ", " + box(load, pipeline_.maps[map], map));
}

void Products::consume(Value load) {
  const Buffer& buffer = *pipeline_.buffer_of(load);
  if (pipeline_.producer_code)
    out_.line("const auto {} = ring{}.acquire();", Writer::name(load), load->id);
  else
    out_.line("const auto {} = copy_together(group, {}{{{}}}, {});", Writer::name(load),
              type_name(buffer.panel), buffer.start, source(load));
}

void Products::accumulate(Value product) {
  const Value left = product->operands[0];
  const std::string sum = Writer::variable(product->index());
  const std::string operands =
      fmt::format("{}, {}, {}{}", sum, name_of_factor(left), name_of_factor(product->operands[1]),
                  product->attributes.transposes_right ? ".turned()" : "");
  const std::int64_t steps = count_steps(product);
  if (!actions_.asynchronous.contains(product)) {
    if (product->attributes.overwrites) out_.line("{} = {{}};", sum);
    out_.line("multiply_by_{}<{}>({});", is_exact_fp32(product, out_.options) ? "thread" : "warp",
              steps, operands);
    return;
  }
  if (const int cols = partial_columns(product); cols > 0) {
    if (product->attributes.overwrites) out_.line("{} = {{}};", sum);
    out_.line("multiply_by_partials<Instruction{}, {}, {}, {}>({}, warpgroup);", product->id, steps,
              kTrustedSteps, cols, operands);
    return;
  }
  if (pipeline_.buffer_of(left) == nullptr) out_.line("pin({});", name_of_factor(left));
  out_.line("multiply_by_warpgroup<Instruction{}, {}, {}>({}, warpgroup);", product->id, steps,
            product->attributes.overwrites, operands);
}

}  // namespace pto::jit::cuda
