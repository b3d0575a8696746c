// The kernel function, and the scalar code and control flow around its sweeps. Every thread of a
// group computes every scalar, so they all take the same path.
#include "backends/cuda/emit/emit.hpp"

#include <algorithm>

#include "backends/cuda/compile/link.hpp"
#include "backends/cuda/device_code.hpp"
#include "backends/cuda/emit/batches.hpp"
#include "backends/cuda/emit/orders.hpp"
#include "backends/cuda/emit/products.hpp"
#include "backends/cuda/emit/stretches.hpp"
#include "backends/cuda/emit/sweep.hpp"
#include "jit/ir/faults.hpp"

namespace pto::jit::cuda {
namespace {

std::string quoted(std::string_view text) {
  std::string escaped;
  for (const char character : text)
    escaped += fmt::format("\\{:03o}", static_cast<unsigned char>(character));
  return '"' + escaped + '"';
}

/// The values that NVRTC may not know to be the same in every thread of a warp.
NodeMap<bool> find_computed_from_data(const Program& program) {
  NodeMap<bool> is_from_data{program};
  walk(program.body, [&](Value node) {
    is_from_data[node] =
        node->op == Op::Get || node->op == Op::Load ||
        std::ranges::any_of(node->operands, [&](Value operand) { return is_from_data[operand]; });
  });
  return is_from_data;
}

class KernelEmitter {
 public:
  KernelEmitter(const GeneratedKernel& kernel, const Target& target, const KernelOptions& options)
      : out_(kernel.program, kernel.layout, kernel.pipeline, target, options),
        program_(kernel.program),
        layout_(kernel.layout),
        pipeline_(kernel.pipeline),
        target_(target),
        products_(out_, target) {}

  std::string emit() {
    emit_prelude();
    open_kernel();
    out_.line("const Ending ending = {{}};");
    if (target_.overlaps_launches()) out_.line("await_earlier_kernels();");
    out_.line("Group group{{launch.mail}};");
    if (!layout_.workspace.empty())
      out_.line(
          "Workspace workspace{{launch.workspace + group.index() * launch.workspace_per_group}};");
    if (layout_.stage_bytes > 0)
      out_.line("const Lookahead<{}, {}> stages;", layout_.shared_bytes, layout_.stage_bytes);
    stretches_.declare_kernel_storage();
    if (stretches_.divides(program_.body)) declare_heads(out_);
    if (has_products()) divide_roles();
    emit_region(program_.body, {});
    out_.line("}}");
    return out_.take();
  }

 private:
  [[nodiscard]] bool has_products() const { return layout_.fragments.warps > 0; }

  void emit_prelude() {
    if (stretches_.divides(program_.body)) out_.append(request_linking(layout_.block_threads()));
    out_.line("#define PTO_CLUSTER {:d}", layout_.link == Link::Cluster);
    out_.line("#define PTO_TEAM {:d}", layout_.link == Link::Team);
    out_.line("constexpr bool kEvictsEarly = {}, kHasProducts = {};", layout_.loops_over_rows,
              has_products());
    out_.line("constexpr int kRowThreads = {}, kColThreads = {}, kBlocks = {}, kGroups = {};",
              layout_.threads.rows, layout_.threads.cols, layout_.blocks, layout_.groups);
    out_.line("constexpr int kExchangeBytes = {}, kStateBytes = {}, kWords = {};",
              layout_.exchange_bytes, layout_.state_bytes,
              std::max(program_.signature->word_count, 1));
    out_.line("constexpr int kProducerThreads = {}, kSharedAlignment = {};",
              kWarp * pipeline_.producer_warps, has_products() ? kPanelAlignment : kVectorBytes);
    out_.append(kDeviceCode);
    if (contains(program_.body, Op::Scan) || contains(program_.body, Op::SortRows))
      out_.append(kOrderCode);
    if (!has_products()) return;
    out_.line("#define PTO_HOPPER {:d}", target_.has_hopper_units());

    out_.append(kMatrixCode);
    products_.define_instructions();
  }

  void open_kernel() {
    // Moving registers between warps needs a known number of them at launch.
    const int neighbours = has_products() ? pipeline_.neighbours : layout_.resident_blocks;
    out_.line("extern \"C\" __global__ void __launch_bounds__({}{}){}",
              layout_.block_threads() + (kWarp * pipeline_.producer_warps),
              neighbours > 0 ? fmt::format(", {}", neighbours) : "",
              layout_.link == Link::Cluster ? " __cluster_dims__(kBlocks, 1, 1)" : "");
    out_.line("{}(const __grid_constant__ Launch launch{}) {{", kEntryName,
              pipeline_.maps.empty() ? ""
                                     : fmt::format(", const __grid_constant__ TensorMaps<{}> maps",
                                                   pipeline_.maps.size()));
  }

  /// The producers run what they can foresee of the program, and return.
  void divide_roles() {
    products_.declare_rings();

    if (pipeline_.producer_code) {
      out_.line("if (warp >= kGroupThreads / 32) {{");
      if (pipeline_.producer_registers > 0)
        out_.line("asm volatile(\"setmaxnreg.dec.sync.aligned.u32 {};\");",
                  pipeline_.producer_registers);
      if (pipeline_.busy_producers() < pipeline_.producer_warps)
        out_.line("if (warp >= kGroupThreads / 32 + {}) return;", pipeline_.busy_producers());
      is_producer_ = true;
      emit_region(program_.body, {});
      is_producer_ = false;
      emit_return();
      out_.line("}}");
    }
    if (pipeline_.group_registers > 0)
      out_.line("asm volatile(\"setmaxnreg.inc.sync.aligned.u32 {};\");",
                pipeline_.group_registers);
    products_.prepare_group();
  }

  /// A producer's copies must still be able to signal their barriers.
  void emit_return() {
    out_.line("await_fetches();");
    out_.line("return;");
  }

  void emit_region(const Region& region, std::set<Size> peeled) {
    if (has_products() && !is_producer_)
      return products_.emit_region(region, [&](Value node) { emit_node(node, peeled); });
    stretches_.emit(region, [&](Value node) {
      if (!is_producer_ || (*pipeline_.producer_code)[node]) emit_node(node, peeled);
    });
  }

  void emit_node(Value node, std::set<Size>& peeled) {
    if (node->op == Op::Sweep)
      emit_sweep(out_, stretches_, node, peeled);
    else if (!node->regions.empty())
      emit_control(node, peeled);
    else if (has_effect(node->op) && !has_result(node))
      emit_effect(node);
    else if (node->op == Op::LoadPanel)
      products_.produce(node);
    else if (node->op != Op::Constant && node->is_scalar())
      stretches_.define(node, expression(node));
  }

  [[nodiscard]] std::string expression(Value node) const {
    switch (node->op) {
      case Op::Argument:
        return fmt::format("from_bits(Tag<{}>{{}}, u64(launch.words[{}]))",
                           type_name(node->dtype()), node->index());
      case Op::Get:
        return fmt::format("{}.get(At<1, false>{{}})[0]", Writer::variable(node->index()));
      case Op::Formal: return literal(node->dtype(), {});
      case Op::Atomic:
        return fmt::format("group.leads() ? {}::update(tensor{} + {}, {}) : {}",
                           Writer::atomic(node), node->index(), Writer::name(offset_of(node)),
                           Writer::name(payload_of(node)), literal(node->dtype(), {}));
      case Op::Load:
        if (layout_.staged.contains(node))
          return fmt::format("{}.take({}, At<1, false>{{}}, {})[0]", out_.staged(node),
                             out_.access(node), Writer::name(payload_of(node)));
        return fmt::format("{}.load(At<1, false>{{}}, {})[0]", out_.access(node),
                           Writer::name(payload_of(node)));
      case Op::Mask:
        return fmt::format("op_where({}, {}, {})", out_.in_window(node, "0", "0"),
                           Writer::name(masked_by(node)), Writer::name(payload_of(node)));
      default: return out_.elementwise(node);
    }
  }

  void emit_effect(Value node) {
    const auto pack = [](Value scalar) {
      return fmt::format("Pack<{}, 1>{{{}}}", type_name(scalar->dtype()), Writer::name(scalar));
    };
    switch (node->op) {
      case Op::Set:
        out_.line("{}.set(At<1, false>{{}}, {});", Writer::variable(node->index()),
                  pack(node->operands[0]));
        break;
      case Op::Store:
      case Op::Atomic:
        out_.line("if (group.leads()) {}.{}(At<1, false>{{}}, {});", out_.access(node),
                  node->op == Op::Store ? "store" : fmt::format("update<{}>", Writer::atomic(node)),
                  pack(payload_of(node)));
        break;
      case Op::SortRows: emit_sort(out_, node); break;
      case Op::Barrier: out_.line("group.sync();"); break;
      case Op::Check: emit_check(node); break;
      case Op::Print: emit_print(node); break;
      default: internal_error(fmt::format("no CUDA code for {}", info(node->op).name));
    }
  }

  void emit_check(Value check) {
    out_.line("if (!{}) {{", Writer::name(check->operands[0]));
    products_.abandon(is_producer_);
    if (is_producer_) {
      emit_return();
    } else {
      std::string fields = std::to_string(check_numbers_.at(check));
      for (const Value shown : std::span{check->operands}.subspan(1))
        fields += ", " + Writer::name(shown);
      out_.line("if (group.leads()) report(launch, {});", fields);
      stretches_.leave_kernel();
    }
    out_.line("}}");
  }

  void emit_print(Value print) {
    const Value number = print->operands.empty() ? nullptr : print->operands[0];
    std::string_view conversion;
    if (number != nullptr) conversion = is_float(number->dtype()) ? "%.7g" : "%lld";
    out_.line("if (group.leads()) printf(\"%s{}\", {}{});", conversion,
              quoted(print->attributes.text), number != nullptr ? ", " + Writer::name(number) : "");
  }

  [[nodiscard]] std::string condition_of(Value branch) const {
    const Value condition = branch->operands[0];
    if (!is_from_data_[condition] || has_products()) return Writer::name(condition);
    return fmt::format("group.uniform({})", Writer::name(condition));
  }

  void emit_control(Value node, const std::set<Size>& peeled) {
    const Region& body = node->regions[0];
    if (layout_.batches.contains(node))
      return emit_in_batches(
          out_, node, [&](Value scalar) { stretches_.define(scalar, expression(scalar)); },
          [&] { emit_region(body, peeled); });
    if (node->op == Op::If) {
      out_.line("if ({}) {{", condition_of(node));
    } else if (node->op == Op::Grid && !layout_.loops_over_grid) {
      out_.line("if (const i64 {0} = launch.first_iteration + group.index(); {0} < {1}) {{",
                Writer::name(body.parameters[0]), Writer::name(node->operands[1]));
      stretches_.publish(body.parameters[0]);
    } else if (node->op == Op::Grid && pipeline_.dealing == Dealing::ByTickets) {
      out_.line("#pragma unroll 1");
      out_.line(
          "for (i64 {0} = group.index(); {0} < {1}; {0} = tickets.after({0}, launch.mail, {2})) {{",
          Writer::name(body.parameters[0]), Writer::name(node->operands[1]),
          is_producer_ ? "warp == kGroupThreads / 32" : "false");
      stretches_.publish(body.parameters[0]);
    } else {
      const bool is_grid = node->op == Op::Grid;
      out_.line("#pragma unroll 1");
      out_.line("for (i64 {0} = {1}; {0} < {2}; {0} += {3}) {{", Writer::name(body.parameters[0]),
                is_grid ? "group.index()" : "0", Writer::name(node->operands[1]),
                is_grid ? "group.count()" : "1");
      stretches_.publish(body.parameters[0]);
    }
    emit_region(body, peeled);
    if (node->op == Op::If && !node->regions[1].nodes.empty()) {
      out_.line("}} else {{");
      emit_region(node->regions[1], peeled);
    }
    out_.line("}}");
  }

  Writer out_;
  const Program& program_;
  const Layout& layout_;
  const Pipeline& pipeline_;
  const Target& target_;
  Products products_;
  Stretches stretches_{out_};
  bool is_producer_ = false;
  NodeMap<bool> is_from_data_ = find_computed_from_data(program_);
  std::map<Value, int> check_numbers_ = number_checks(program_);
};

}  // namespace

std::string emit_source(const GeneratedKernel& kernel, const Target& target,
                        const KernelOptions& options) {
  return KernelEmitter{kernel, target, options}.emit();
}

}  // namespace pto::jit::cuda
