#include "backends/cuda/emit/sweep.hpp"

#include <algorithm>

#include "backends/cuda/emit/fetches.hpp"
#include "backends/cuda/emit/lines.hpp"
#include "backends/cuda/emit/orders.hpp"
#include "backends/cuda/emit/reductions.hpp"
#include "backends/cuda/plan/reach.hpp"

namespace pto::jit::cuda {
namespace {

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
        reductions_(out, sweep),
        fetches_(out, sweep) {
    for (const Value scan : find_all(region_, Op::Scan))
      if (out.first_siblings[scan] == scan) scans_.push_back(scan);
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
    // A misaligned load can be cut out of aligned vectors, and a store cannot.
    const auto can_anchor = [&](Value node) {
      return is_access(node->op) && !is_indexed(node) && is_contiguous(node) &&
             out_.alignment(node) != Alignment::Shifted;
    };
    const auto anchor = std::ranges::find_if(body_, can_anchor);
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
    open_chunks(out_, domain_, other(inner));
    reductions_.declare();
    for (const Value scan : scans_) declare_scan(out_, scan);
    open_chunks(out_, domain_, inner, !scans_.empty() && scans_[0]->attributes.reversed);
    in_parts([&] {
      fetches_.emit();
      if (body_[0]->op == Op::Barrier) out_.line("group.sync();");
      for (const Value scan : scans_) run_scan(scan);
      find_maxima();
      compute();
    });
    for (const Value node : body_)
      if (out_.pipeline.has_outlet(node))
        out_.line("outlet{0}.send(tensor{0} + {1}, {2});", node->index(),
                  Writer::name(offset_of(node)), Writer::name(stride_of(node, Axis::Rows)));
    close_chunks(out_, domain_, inner);
    reductions_.exchange();
    close_chunks(out_, domain_, other(inner));
    out_.line("}}");
  }

 private:
  void in_parts(const std::function<void()>& emit_part) {
    const bool needs_whole_chunk = body_[0]->op == Op::Barrier || !scans_.empty() ||
                                   !reductions_.running_maxima().empty() ||
                                   stretches_.divides(region_);
    const int parts = needs_whole_chunk ? 1 : fetches_.count_parts(domain_);
    if (parts == 1) return emit_part();
    out_.line("auto whole = cols;");
    out_.line("#pragma unroll");
    out_.line("for (int part = 0; part < {}; ++part) {{", parts);
    out_.line("const PartOf<{}, decltype(whole)> cols{{whole, part}};", parts);
    emit_part();
    out_.line("}}");
  }

  /// `roots`, and what a pass over the lanes must compute for them.
  [[nodiscard]] std::vector<Value> needed_for(const std::vector<Value>& roots,
                                              bool has_quotients = false) const {
    std::set<Value> needed{roots.begin(), roots.end()};
    std::vector<Value> nodes;
    for (auto node = body_.rbegin(); node != body_.rend(); ++node) {
      if (!needed.contains(*node)) continue;
      const bool is_ready = (*node)->op == Op::Scan || (has_quotients && is_divided_as_pack(*node));
      if (!is_ready || std::ranges::count(roots, *node) > 0)
        needed.insert((*node)->operands.begin(), (*node)->operands.end());
      nodes.push_back(*node);
    }
    std::ranges::reverse(nodes);
    return nodes;
  }

  void run_scan(Value scan) {
    declare_items(out_, scan);
    for_packs([&] {
      for_lanes(needed_for({scan}),
                [&](Value node) { node == scan ? collect_item(out_, scan) : define(node); });
    });
    scan_items(out_, scan);
  }

  void find_maxima() {
    if (reductions_.running_maxima().empty()) return;
    const std::vector<Value> nodes = needed_for(reductions_.running_maxima());
    reductions_.before_maxima();
    const bool is_of_halves = nodes.size() == 3 && fetches_.tile_of(nodes[0]) != nullptr &&
                              is_half(nodes[0]->dtype()) && nodes[1]->op == Op::Cast;
    if (is_of_halves) {
      out_.line("for_packs(rows, cols, [&](auto at) {{");
      out_.line("const float {} = largest({}.get(at));", Writer::name(nodes[1]),
                *fetches_.tile_of(nodes[0]));
      reductions_.accumulate(nodes[2]);
      out_.line("}});");
    } else {
      find_maxima_by_lane(nodes);
    }
    reductions_.after_maxima();
  }

  /// What is held of the way to a maximum is held now, so that the next pass need not compute it.
  void find_maxima_by_lane(std::vector<Value> nodes) {
    std::vector<Value> sets;
    std::ranges::copy_if(body_, std::back_inserter(sets), [&](Value node) {
      return node->op == Op::Set && !fetches_.performs(node) && fetches_.can_set_early(node) &&
             std::ranges::count(nodes, node->operands[0]) > 0 && !stretches_.divides(region_);
    });
    std::vector<Value> sinks = reductions_.running_maxima();
    sinks.insert(sinks.end(), sets.begin(), sets.end());
    nodes.insert(nodes.end(), sets.begin(), sets.end());
    for_packs([&] {
      stop_at(find_reach(sinks));
      compute_pack(nodes, /*finds_maxima=*/true);
    });
    for (const Value set : sets) fetches_.note_done(set);
  }

  void compute() {
    std::vector<Value> nodes;
    std::ranges::copy_if(body_, std::back_inserter(nodes), [&](Value node) {
      return node->op != Op::Barrier && node->op != Op::Prefetch && !fetches_.performs(node);
    });
    std::vector<Value> sinks;
    std::ranges::copy_if(nodes, std::back_inserter(sinks), [](Value node) {
      return has_effect(node->op) || (is_reduction(node->op) && node->op != Op::Peak);
    });
    for_packs([&] {
      stop_at(find_reach(sinks));
      compute_pack(nodes, /*finds_maxima=*/false);
    });
  }

  /// In a tile of several rows, the branch would cost full tiles more than it saves ragged ones.
  void stop_at(Value reach) {
    if (reach != nullptr && domain_.rows.is_one() && layout_.fragments.warps == 0)
      out_.line("if (at.col >= {}) return;", Writer::name(reach));
  }

  void compute_pack(const std::vector<Value>& nodes, bool finds_maxima) {
    for_lanes(nodes, [&](Value node) {
      if (is_sink(node))
        out_.line("result{}.set(lane, {});", node->id,
                  Writer::name(before_narrowing(written_by(node))));
      else if (writes_tensor(node->op))
        out_.line("{}{};", guard_of_writes(), indexed(node));
      else if (is_reduction(node->op) || (finds_maxima && node->op == Op::RunningMax))
        reductions_.accumulate(node);
      else
        define(node);
    });
    for (const Value node : nodes)
      if (is_sink(node)) write(node);
  }

  /// Results are narrowed two at a time, after the lane loop. One that an earlier pass has held is
  /// taken as it is, since it may have overwritten the load that it came from.
  [[nodiscard]] Value before_narrowing(Value value) const {
    const bool narrows = value->op == Op::Cast && value->operands[0]->dtype() == DType::FP32 &&
                         bytes_of(value->dtype()) < 4 && value->dtype() != DType::Bool;
    return narrows && fetches_.tile_of(value) == nullptr ? value->operands[0] : value;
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
      out_.line(
          "const auto {} = [&](At<{}, {}, decltype(rows.position(0)), decltype(cols.position(0))> "
          "at) {{",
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
      fetches_.emit_if_late(node);
      if (const std::string* tile = fetches_.tile_of(node))
        out_.line("const auto pack{} = {}.get(at);", node->id, *tile);
      if (is_sink(node))
        out_.line("Pack<{}, at.kWidth> result{};",
                  type_name(before_narrowing(written_by(node))->dtype()), node->id);
    }
    for (const Value node : nodes)
      if (is_divided_as_pack(node)) divide_pack(node);
    loop_over_lanes(nodes, emit_node);
  }

  void loop_over_lanes(const std::vector<Value>& nodes,
                       const std::function<void(Value)>& emit_node) {
    out_.line("#pragma unroll{}", stretches_.divides(region_) ? " 1" : "");
    out_.line("for (int lane = 0; lane < at.kWidth; ++lane) {{");
    const std::set<Value> wanted{nodes.begin(), nodes.end()};
    stretches_.emit(region_, [&](Value node) {
      if (wanted.contains(node)) emit_node(node);
    });
    out_.line("}}");
  }

  /// Its rare path is a call. That costs registers, which only a row that several warps reduce was
  /// measured to repay, and it makes the tensor cores finish first.
  [[nodiscard]] bool is_divided_as_pack(Value node) const {
    if (node->op != Op::Div || node->dtype() != DType::FP32 || fetches_.tile_of(node) != nullptr)
      return false;
    const Value divisor = node->operands[1];
    return (divisor->is_scalar() || (divisor->op == Op::Get && divisor->shape().cols.is_one())) &&
           layout_.line(domain_, Axis::Cols).width >= 4 && layout_.fragments.warps == 0 &&
           layout_.threads.cols > kWarp && layout_.exchange_bytes > 0 &&
           !stretches_.divides(region_);
  }

  /// The dividends take a loop of their own. The compiler merges what later loops repeat of it.
  void divide_pack(Value division) {
    const Value divisor = division->operands[1];
    out_.line("Pack<float, at.kWidth> dividends{};", division->id);
    loop_over_lanes(needed_for({division}, /*has_quotients=*/true), [&](Value node) {
      if (node == division)
        out_.line("dividends{}.set(lane, {});", node->id, Writer::name(node->operands[0]));
      else
        define(node);
    });
    out_.line("const auto quotients{0} = divide(dividends{0}, {1});", division->id,
              divisor->is_scalar() ? Writer::name(divisor) : fmt::format("pack{}[0]", divisor->id));
  }

  void define(Value node) { stretches_.define(node, expression(node)); }

  [[nodiscard]] std::string expression(Value node) const {
    if (fetches_.tile_of(node) != nullptr) return fmt::format("pack{}[lane]", node->id);
    if (is_divided_as_pack(node)) return fmt::format("quotients{}[lane]", node->id);
    const Value first = node->operands.empty() ? nullptr : node->operands[0];
    if (node->op == Op::Cast && is_half(first->dtype()) && fetches_.tile_of(first) != nullptr)
      return fmt::format("widen(pack{}, lane)", first->id);
    if (const std::string position = part_of_column(node); !position.empty()) return position;
    switch (node->op) {
      case Op::Load: return indexed(node);
      case Op::Scan: return scanned_element(node, out_.first_siblings[node]);
      case Op::Broadcast: return Writer::name(first);
      case Op::Iota: return node->attributes.axis == Axis::Rows ? "at.row" : "at.col + lane";
      case Op::RunningMax: return Reductions::shift(node);
      case Op::Mask:
        return fmt::format("op_where({}, {}, {})", out_.in_window(node, "at.row", "at.col + lane"),
                           Writer::name(masked_by(node)), Writer::name(payload_of(node)));
      default: return out_.elementwise(node);
    }
  }

  /// The high bits of a column are the same across a pack, and the low ones are constants. Said so,
  /// lanes share what they compute from them, such as a block of random bits.
  [[nodiscard]] std::string part_of_column(Value node) const {
    const Line cols = layout_.line(domain_, Axis::Cols);
    if ((node->op != Op::Shr && node->op != Op::And) || cols.peeled) return {};
    const Value column = node->operands[0];
    const Facts& bits = node->operands[1]->facts;
    if (column->op != Op::Iota || column->attributes.axis != Axis::Cols || bits.low != bits.high ||
        bits.low < 0 || bits.low >= cols.width)
      return {};
    if (node->op == Op::And) return fmt::format("lane & {}", bits.low);
    return 1 << bits.low <= cols.width ? fmt::format("int(at.col >> {0}) + (lane >> {0})", bits.low)
                                       : "";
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
    out_.line("{}{}.{}(at, {});", guard_of_writes(), fetches_.access(sink),
              adds_vectors(sink, out_.target) ? "add_vectors" : method_of(sink), pack);
  }

  static std::string method_of(Value access) {
    return access->op == Op::Atomic ? fmt::format("template update<{}>", Writer::atomic(access))
                                    : info(access->op).name;
  }

  /// Of the threads that have copies of an element, only the first writes it.
  [[nodiscard]] std::string_view guard_of_writes() const {
    if (layout_.is_replicated(domain_, Axis::Cols)) return "if (group.col == 0) ";
    return layout_.is_replicated(domain_, Axis::Rows) ? "if (group.row == 0) " : "";
  }

  [[nodiscard]] std::string indexed(Value access) const {
    return fmt::format("{}.{}(at.row, at.col + lane, {}, {})", out_.indexed_access(access),
                       method_of(access), Writer::name(offset_of(access)),
                       Writer::name(payload_of(access)));
  }

  Writer& out_;
  Stretches& stretches_;
  const Layout& layout_;
  Shape domain_;
  const Region& region_;
  const std::vector<Value>& body_;
  Reductions reductions_;
  Fetches fetches_;
  std::vector<Value> scans_;  ///< The first of each set of siblings.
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
