#include "backends/cuda/emit/sweep.hpp"

#include <algorithm>
#include <map>

#include "backends/cuda/emit/reductions.hpp"
#include "jit/passes/schedule.hpp"

namespace pto::jit::cuda {
namespace {

std::string_view line_name(Axis axis) { return axis == Axis::Rows ? "rows" : "cols"; }
std::string head_name(Size cols) {
  return cols.is_named() ? fmt::format("head_of_dim{}", cols.dim)
                         : fmt::format("head_of_{}", cols.number);
}

/// An indexed access moves one lane at a time, where that lane's offset is computed.
bool moves_packs(Value node) { return is_access(node->op) && !is_indexed(node); }
bool is_fetched(Value node) { return node->op == Op::Load && moves_packs(node); }
bool is_sink(Value node) {
  return node->op == Op::Set || (writes_tensor(node->op) && moves_packs(node));
}
Value written_by(Value sink) { return sink->op == Op::Set ? sink->operands[0] : payload_of(sink); }

class SweepEmitter {
 public:
  SweepEmitter(Writer& out, Stretches& stretches, Value sweep)
      : out_(out),
        stretches_(stretches),
        layout_(out.layout),
        domain_(sweep->shape()),
        region_(sweep->regions[0]),
        body_(region_.nodes),
        reductions_(out, sweep) {
    for (const Value node : body_) {
      if (node->op == Op::Get) tiles_[node] = Writer::variable(node->index());
      if (is_fetched(node)) tiles_[node] = fmt::format("loaded{}", node->id);
      if (node->op == Op::Set && can_fetch_into(node)) {
        tiles_[node->operands[0]] = Writer::variable(node->index());
        fetched_into_[node->operands[0]] = node;
      }
    }
  }

  void fix_head(std::set<Size>& peeled) {
    const Line cols = layout_.line(domain_, Axis::Cols);
    if (!cols.peeled || !peeled.insert(domain_.cols).second) return;
    // The workspace is addressed by column, and a new head gives its columns to other threads.
    const auto is_moved = [&](const Type& spilled) { return spilled.shape.cols == domain_.cols; };
    if (std::ranges::any_of(layout_.workspace, is_moved)) out_.line("group.sync();");
    // Starting on a cache line keeps a warp from sharing sectors with its neighbours, but leaves
    // more ragged elements, and each takes a thread.
    constexpr int kPacksPerLine = 8;
    const bool has_threads = layout_.threads_along(Axis::Cols) >= (kPacksPerLine + 1) * cols.width;
    const int boundary = cols.width * (has_threads ? kPacksPerLine : 1);
    const auto anchor = std::ranges::find_if(
        body_, [](Value node) { return moves_packs(node) && is_contiguous(node); });
    out_.line("{}{} = {};", stretches_.divides(out_.program.body) ? "" : "const int ",
              head_name(domain_.cols),
              anchor == body_.end()
                  ? "0"
                  : fmt::format("unaligned_head<{}>(tensor{} + {})", boundary, (*anchor)->index(),
                                Writer::name(offset_of(*anchor))));
  }

  void emit() {
    const Axis inner = reductions_.axis();
    out_.line("// Sweep over {}.", out_.program.signature->to_string(domain_));
    out_.line("{{");
    open_chunks(other(inner));
    reductions_.declare();
    open_chunks(inner);
    for (const Value node : body_) {
      if (out_.pipeline.has_outlet(node))
        out_.line("outlet{}.reserve();", node->index());
      else if (moves_packs(node))
        out_.line("const auto access{} = {}.along(cols);", node->id,
                  out_.access(node, is_touched_once(node)));
    }
    fetch();
    find_maxima();
    compute();
    for (const Value node : body_)
      if (out_.pipeline.has_outlet(node))
        out_.line("outlet{0}.send(tensor{0} + {1}, {2});", node->index(),
                  Writer::name(offset_of(node)), Writer::name(stride_of(node, Axis::Rows)));
    close_chunks(inner);
    reductions_.exchange();
    close_chunks(other(inner));
    out_.line("}}");
  }

 private:
  /// A load that is held goes straight to its variable, unless that still has a value to give.
  [[nodiscard]] bool can_fetch_into(Value set) const {
    const Value load = set->operands[0];
    const auto reads_variable = [&](Value node) {
      return node->op == Op::Get && node->index() == set->index();
    };
    return is_fetched(load) && !out_.program.is_scratch(load->index()) &&
           !fetched_into_.contains(load) && !out_.pipeline.computed.contains(set->index()) &&
           !layout_.variables[set->index()].in_workspace &&
           std::ranges::none_of(body_, reads_variable);
  }

  /// A row that moves with the grid is not wanted again; one that does not, such as a weight, is.
  [[nodiscard]] bool is_touched_once(Value access) const {
    const bool may_reload = access->op == Op::Load && layout_.is_streamed(domain_);
    return offset_of(access)->depth > 0 && !may_reload && !out_.program.is_scratch(access->index());
  }

  void open_chunks(Axis axis) {
    const Size size = domain_[axis];
    const Line line = layout_.line(domain_, axis);
    if (size.is_one()) {
      out_.line("const Point {}{{1, 0}};", line_name(axis));
      return;
    }
    if (axis == Axis::Rows && layout_.fragments.extents.rows.contains(size)) {
      out_.line("const FragmentRows<{}> rows({}, group.row);", line.slots, size.number);
      return;
    }
    out_.line("Line<{}, {}, {}, {}, {}> {}({}, group.{}{});",
              out_.program.capacity(size) < (1 << 30) ? "int" : "i64", layout_.threads_along(axis),
              line.width, line.slots, line.peeled, line_name(axis), Writer::extent(size),
              axis == Axis::Rows ? "row" : "col", line.peeled ? ", " + head_name(size) : "");
    if (!line.streamed) return;
    out_.line("#pragma unroll 1");
    out_.line("for (; {0}.has_chunk(); ++{0}.chunk) {{", line_name(axis));
  }

  void close_chunks(Axis axis) {
    if (layout_.line(domain_, axis).streamed) out_.line("}}");
  }

  void fetch() {
    bool is_asynchronous = false;
    for (const Value node : body_) {
      if (!is_fetched(node)) continue;
      if (const auto set = fetched_into_.find(node); set != fetched_into_.end())
        is_asynchronous |= layout_.variables[set->second->index()].shared_slots > 0;
      else
        out_.line("{} {};", out_.held(node->type), tiles_[node]);
      if (!is_fetched_late(node)) call_on_packs(node, "fetch");
    }
    for (const Value node : body_)
      if (is_fetched(node) && !is_fetched_late(node) && !out_.is_all_one_piece(node))
        call_on_packs(node, "fetch_rest");
    for (const Value node : body_)
      if (node->op == Op::Prefetch)
        out_.line("for_packs(rows, cols, [&](auto at) {{ prefetch(tensor{} + {} + at.col); }});",
                  node->index(), Writer::name(node->operands[0]));
    if (is_asynchronous) out_.line("await_fetches();");
    if (body_[0]->op == Op::Barrier) out_.line("group.sync();");
  }

  /// A cached row, such as a weight, has little latency to hide, and would only take up registers.
  [[nodiscard]] bool is_fetched_late(Value node) const {
    return is_fetched(node) && is_repeated(node) &&
           (out_.is_all_one_piece(node) || out_.is_misaligned_weight(node)) &&
           !out_.program.tensors[node->index()].written && !fetched_into_.contains(node) &&
           reductions_.running_maxima().empty();
  }

  void call_on_packs(Value load, std::string_view method) {
    out_.line("for_packs(rows, cols, [&](auto at) {{ access{}.{}({}, at, {}); }});", load->id,
              method, tiles_[load], Writer::name(payload_of(load)));
  }

  void find_maxima() {
    const std::vector<Value>& maxima = reductions_.running_maxima();
    if (maxima.empty()) return;
    std::set<Value> needed{maxima.begin(), maxima.end()};
    std::vector<Value> nodes;
    for (auto node = body_.rbegin(); node != body_.rend(); ++node) {
      if (!needed.contains(*node)) continue;
      needed.insert((*node)->operands.begin(), (*node)->operands.end());
      nodes.push_back(*node);
    }
    std::ranges::reverse(nodes);
    reductions_.before_maxima();
    const bool is_of_halves = nodes.size() == 3 && tiles_.contains(nodes[0]) &&
                              is_half(nodes[0]->dtype()) && nodes[1]->op == Op::Cast;
    if (is_of_halves) {
      out_.line("for_packs(rows, cols, [&](auto at) {{");
      out_.line("const float {} = largest({}.get(at));", Writer::name(nodes[1]), tiles_[nodes[0]]);
      reductions_.accumulate(nodes[2]);
      out_.line("}});");
    } else {
      for_packs([&] { find_maxima_by_lane(nodes); });
    }
    reductions_.after_maxima();
  }

  void find_maxima_by_lane(const std::vector<Value>& nodes) {
    for_lanes(nodes, [&](Value node) {
      if (node->op == Op::RunningMax)
        reductions_.accumulate(node);
      else
        define(node);
    });
  }

  void compute() {
    std::vector<Value> nodes;
    std::ranges::copy_if(body_, std::back_inserter(nodes), [&](Value node) {
      const auto fetched =
          node->op == Op::Set ? fetched_into_.find(node->operands[0]) : fetched_into_.end();
      return node->op != Op::Barrier && node->op != Op::Prefetch &&
             (fetched == fetched_into_.end() || fetched->second != node);
    });
    for_packs([&] { compute_pack(nodes); });
  }

  void compute_pack(const std::vector<Value>& nodes) {
    for_lanes(nodes, [&](Value node) {
      if (is_sink(node))
        out_.line("result{}.set(lane, {});", node->id,
                  Writer::name(before_narrowing(written_by(node))));
      else if (writes_tensor(node->op))
        out_.line("{}{};", guard_of_writes(), indexed(node));
      else if (is_reduction(node->op))
        reductions_.accumulate(node);
      else
        define(node);
    });
    for (const Value node : nodes)
      if (is_sink(node)) write(node);
  }

  /// Results are narrowed to 16 bits two at a time, after the lane loop.
  static Value before_narrowing(Value value) {
    return value->op == Op::Cast && is_half(value->dtype()) ? value->operands[0] : value;
  }

  void for_packs(const std::function<void()>& emit_pack) {
    if (!stretches_.divides(region_)) {
      out_.line("for_packs(rows, cols, [&](auto at) {{");
      emit_pack();
      out_.line("}});");
      return;
    }
    // NVRTC parses a generic lambda in quadratic time, so a huge one is written out for each type.
    const auto define_for = [&](std::string_view name, int width, bool is_edge) {
      out_.line("const auto {} = [&](At<{}, {}, decltype(rows.head), decltype(cols.head)> at) {{",
                name, width, is_edge);
      emit_pack();
      out_.line("}};");
    };
    const Line cols = layout_.line(domain_, Axis::Cols);
    out_.line("{{");
    define_for("on_pack", cols.width, false);
    if (cols.peeled) define_for("on_edge", 1, true);
    out_.line("for_packs(rows, cols, [&](auto at) {{ {}on_pack(at); }});",
              cols.peeled ? "if constexpr (at.kWidth == 1) on_edge(at); else " : "");
    out_.line("}}");
  }

  void for_lanes(const std::vector<Value>& nodes, const std::function<void(Value)>& emit_node) {
    for (const Value node : nodes) {
      if (is_fetched_late(node))
        out_.line("access{}.fetch({}, at, {});", node->id, tiles_[node],
                  Writer::name(payload_of(node)));
      if (tiles_.contains(node))
        out_.line("const auto pack{} = {}.get(at);", node->id, tiles_[node]);
      if (is_sink(node))
        out_.line("Pack<{}, at.kWidth> result{};",
                  type_name(before_narrowing(written_by(node))->dtype()), node->id);
    }
    out_.line("#pragma unroll{}", stretches_.divides(region_) ? " 1" : "");
    out_.line("for (int lane = 0; lane < at.kWidth; ++lane) {{");
    const std::set<Value> wanted{nodes.begin(), nodes.end()};
    stretches_.emit(region_, [&](Value node) {
      if (wanted.contains(node)) emit_node(node);
    });
    out_.line("}}");
  }

  void define(Value node) { stretches_.define(node, expression(node)); }

  [[nodiscard]] std::string expression(Value node) const {
    if (tiles_.contains(node)) return fmt::format("pack{}[lane]", node->id);
    const Value first = node->operands.empty() ? nullptr : node->operands[0];
    if (node->op == Op::Cast && is_half(first->dtype()) && tiles_.contains(first))
      return fmt::format("widen(pack{}, lane)", first->id);
    switch (node->op) {
      case Op::Load: return indexed(node);
      case Op::Broadcast: return Writer::name(first);
      case Op::Iota: return node->attributes.axis == Axis::Rows ? "at.row" : "at.col + lane";
      case Op::RunningMax: return Reductions::shift(node);
      case Op::Mask:
        return fmt::format("op_where({}, {}, {})",
                           Writer::in_window(node, "at.row", "at.col + lane"),
                           Writer::name(masked_by(node)), Writer::name(payload_of(node)));
      default: return out_.elementwise(node);
    }
  }

  void write(Value sink) {
    std::string pack = fmt::format("result{}", sink->id);
    if (before_narrowing(written_by(sink)) != written_by(sink))
      pack = fmt::format("narrow(Tag<{}>{{}}, {})", type_name(sink->dtype()), pack);
    if (sink->op == Op::Set) {
      out_.line("{}.set(at, {});", Writer::variable(sink->index()), pack);
      return;
    }
    if (out_.pipeline.has_outlet(sink)) {
      out_.line("outlet{}.store(at, {});", sink->index(), pack);
      return;
    }
    out_.line("{}access{}.{}(at, {});", guard_of_writes(), sink->id,
              sink->op == Op::Store ? "store" : "add", pack);
  }

  /// Of the threads that have copies of an element, only the first writes it.
  [[nodiscard]] std::string_view guard_of_writes() const {
    if (layout_.is_replicated(domain_, Axis::Cols)) return "if (group.col == 0) ";
    return layout_.is_replicated(domain_, Axis::Rows) ? "if (group.row == 0) " : "";
  }

  [[nodiscard]] std::string indexed(Value access) const {
    return fmt::format("{}.{}(at.row, at.col + lane, {}, {})", out_.access(access),
                       access->op == Op::AtomicAdd ? "add" : info(access->op).name,
                       Writer::name(offset_of(access)), Writer::name(payload_of(access)));
  }

  Writer& out_;
  Stretches& stretches_;
  const Layout& layout_;
  Shape domain_;
  const Region& region_;
  const std::vector<Value>& body_;
  Reductions reductions_;
  std::map<Value, std::string> tiles_;   ///< Where each Load and Get finds its packs.
  std::map<Value, Value> fetched_into_;  ///< The Set that a Load performs as it is fetched.
};

}  // namespace

void emit_sweep(Writer& out, Stretches& stretches, Value sweep, std::set<Size>& peeled) {
  SweepEmitter emitter{out, stretches, sweep};
  emitter.fix_head(peeled);
  emitter.emit();
}

void declare_heads(Writer& out) {
  for (const auto& [size, line] : out.layout.lines.cols)
    if (line.peeled) out.line("int {} = 0;", head_name(size));
}

}  // namespace pto::jit::cuda
