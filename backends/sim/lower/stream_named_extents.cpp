// Replaces each named extent by a chunk of it. An extent that fits one chunk is held like a fixed
// one. A longer one is streamed: each sweep over it becomes a loop over chunks, which recomputes
// what it needs from tensors, and the few values that must outlive a sweep go to DDR workspace.
#include <algorithm>
#include <functional>

#include "backends/sim/lower/lower.hpp"
#include "backends/sim/lower/running_state.hpp"
#include "jit/ir/addressing.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit::sim {
namespace {

/// The capacity that marks an extent as streamed.
constexpr std::int64_t kEndless = std::int64_t{1} << 56;

class Chunker final : public Rewriter {
 public:
  /// Variables from `first_held` on are the planner's, and are written once.
  Chunker(const Program& planned, const Chunks& chunks, std::size_t first_held)
      : Rewriter(planned), chunks_(chunks), first_held_(static_cast<int>(first_held)) {
    for (Type& type : out.declarations().variables) type.shape = chunk_of(type.shape);
  }

 private:
  [[nodiscard]] bool is_streamed(Size size) const { return source.capacity(size) == kEndless; }
  [[nodiscard]] bool is_streamed(const Shape& shape) const {
    return is_streamed(shape.rows) || is_streamed(shape.cols);
  }
  [[nodiscard]] Size chunk_of(Size size) const {
    const auto chunk = chunks_.find(size.dim);
    return chunk == chunks_.end() ? size : Size{chunk->second};
  }
  [[nodiscard]] Shape chunk_of(const Shape& shape) const {
    return {chunk_of(shape.rows), chunk_of(shape.cols)};
  }

  Value rewrite(Value node) override {
    if (node->op == Op::Sweep) {
      rewrite_sweep(node);
      return nullptr;
    }
    if (node->op == Op::Get) return read(node->index());
    if (node->op == Op::Set) {
      write(node->index(), mapped(node->operands[0]));
      return nullptr;
    }
    if (node->op == Op::Reduce) {
      accumulate(node);
      return nullptr;
    }
    if (node->op == Op::RunningMax)
      return maxima_.at(node).take(terms_of(node), chunk_of(node->shape()));
    if (node->op == Op::ScaledSum) {
      maxima_.at(node->operands[1])
          .add_to(sums_.at(node), terms_of(node), mapped(node->operands[2]));
      return nullptr;
    }
    if (node->op == Op::Peak) return nullptr;
    if (node->op == Op::Scan && is_streamed(node->shape()[node->attributes.axis]))
      return scans_.result(node, [&] { return scan_chunk(node); });
    if (node->is_scalar()) return copy(node);

    if (is_access(node->op)) {
      const Node access = remapped(node);
      const Address whole = address_of(access, node->index(), node->shape());
      return add_access(out, node->op, current_part(whole), payload_of(&access), node->attributes);
    }
    Node chunk = remapped(node);
    chunk.type.shape = chunk_of(node->shape());
    if (node->op == Op::Mask)
      return out.mask(current_part(window_of(&chunk), node->shape()), payload_of(&chunk),
                      masked_by(&chunk));
    const Value value = out.add(std::move(chunk));
    const Axis axis = node->attributes.axis;
    if (node->op != Op::Iota || !is_streamed(node->shape()[axis])) return value;
    return out.apply(Op::Add, {value, out.cast(origin_[axis], node->dtype())});
  }

  /// The axis that is reduced or scanned runs innermost.
  void rewrite_sweep(Value sweep) {
    const std::vector<Value>& nodes = sweep->regions[0].nodes;
    Axis inner = Axis::Cols;
    bool is_reversed = false;
    for (const Value node : nodes) {
      if (node->op == Op::Reduce || node->op == Op::Scan) inner = node->attributes.axis;
      is_reversed |= node->op == Op::Scan && node->attributes.reversed;
    }
    for_each_chunk(sweep, other(inner), false, [&] {
      for (const Value node : nodes) start_line(node, is_streamed(sweep->shape()[inner]));
      for_each_chunk(sweep, inner, is_reversed, [&] { rewrite_nodes(sweep->regions[0]); });
      for (const Value node : nodes) finish_line(node);
    });
  }

  /// Makes what a node carries from chunk to chunk.
  void start_line(Value node, bool has_chunks) {
    const Type chunk{node->dtype(), chunk_of(node->shape())};
    out.set_site(node->site);
    if (node->op == Op::RunningMax) maxima_.try_emplace(node, out, chunk);
    if (node->op == Op::ScaledSum) sums_[node] = maxima_.at(node->operands[1]).start_sum();
    if (node->op == Op::Reduce && has_chunks) start_lanes(node);
    if (node->op == Op::Scan && has_chunks) carries_.try_emplace(node, out, node, chunk.shape);
  }

  void finish_line(Value node) {
    out.set_site(node->site);
    if (lanes_.contains(node)) finish(node, out.get(lanes_[node]));
    if (node->op == Op::Peak) write(node->index(), maxima_.at(node->operands[0]).peak());
    if (node->op == Op::ScaledSum)
      write(node->index(), maxima_.at(node->operands[1]).total(sums_.at(node)));
  }

  void for_each_chunk(Value sweep, Axis axis, bool is_reversed, const std::function<void()>& body) {
    const Size size = sweep->shape()[axis];
    if (!is_streamed(size)) {
      body();
      return;
    }
    const Value length = out.extent(chunk_of(size));
    Node loop{Op::For, {}, {out.integer(0), out.extent(size), length}, {}, sweep->site};
    out.open_region();
    origin_[axis] = out.add_counter(loop.operands[0], loop.operands[1], length);
    if (is_reversed) {
      const Value last = out.apply(Op::Sub, {out.extent(size), out.integer(1)});
      const Value last_origin = out.apply(Op::Mul, {out.apply(Op::Div, {last, length}), length});
      origin_[axis] = out.apply(Op::Sub, {last_origin, origin_[axis]});
    }
    body();
    loop.regions.push_back(out.close_region());
    out.add(std::move(loop));
  }

  Value identity(Value reduction) {
    const DType dtype = reduction->dtype();
    return out.constant(dtype, identity_of(combiner_of(reduction), dtype));
  }

  /// Chunks combine lane by lane, so that the slow reduction across lanes happens once.
  void start_lanes(Value reduction) {
    const Shape shape = chunk_of(reduction->operands[0]->shape());
    out.set_site(reduction->site);
    lanes_[reduction] = out.add_variable({reduction->dtype(), shape});
    out.set(lanes_[reduction], out.broadcast(identity(reduction), shape));
  }

  /// This chunk of what a reduction takes, with its identity past the end of the extent.
  Value terms_of(Value reduction) {
    const Value tile = reduction->operands[0];
    const Axis axis = reduction->attributes.axis;
    PerAxis<Size> counted = chunk_of(tile->shape());
    counted[axis] = tile->shape()[axis];
    const Window window = leading_window(out, {out.extent(counted.rows), out.extent(counted.cols)});
    return out.mask(current_part(window, counted), identity(reduction), mapped(tile));
  }

  void accumulate(Value reduction) {
    const Value terms = terms_of(reduction);
    if (const auto lanes = lanes_.find(reduction); lanes != lanes_.end())
      out.set(lanes->second,
              out.apply(reduction->attributes.combiner, {out.get(lanes->second), terms}));
    else
      finish(reduction, terms);
  }

  void finish(Value reduction, Value terms) {
    const Attributes& how = reduction->attributes;
    const Value scratch = reduction->operands.size() > 1 ? mapped(reduction->operands[1]) : nullptr;
    write(how.index, out.reduce(how.combiner, how.axis, terms, scratch));
  }

  std::vector<Value> scan_chunk(Value scan) {
    Node chunk = remapped(scan);
    chunk.type.shape = chunk_of(scan->shape());
    return carries_.at(scan).scan(std::move(chunk), origin_[scan->attributes.axis],
                                  [&](Value outside) { return mapped(outside); });
  }

  Window current_part(Window window, const Shape& shape) {
    for (const Axis axis : kAxes) {
      if (!is_streamed(shape[axis])) continue;
      for (Value* bound : {&window[axis].begin, &window[axis].end}) {
        const Value ahead = out.apply(Op::Sub, {*bound, origin_[axis]});
        *bound = out.apply(Op::Max, {out.apply(Op::Min, {ahead, out.extent(chunk_of(shape[axis]))}),
                                     out.integer(0)});
      }
    }
    return window;
  }

  Address current_part(Address address) {
    for (const Axis axis : kAxes)
      if (is_streamed(address.shape[axis]) && !is_constant(address.strides[axis], 0))
        address =
            advanced(out, address, out.apply(Op::Mul, {origin_[axis], address.strides[axis]}));
    address.window = current_part(address.window, address.shape);
    address.shape = chunk_of(address.shape);
    return address;
  }

  Address workspace_of(int variable) {
    if (!workspaces_.contains(variable))
      workspaces_[variable] = address_scratch(out, source.variables[variable]);
    return current_part(workspaces_[variable]);
  }

  Value read(int variable) {
    const Type& type = source.variables[variable];
    if (is_streamed(type.shape))
      return add_access(out, Op::Load, workspace_of(variable), out.integer(0, type.dtype));
    return variable >= first_held_ ? held_.at(variable) : out.get(variable);
  }

  void write(int variable, Value value) {
    if (is_streamed(source.variables[variable].shape))
      add_access(out, Op::Store, workspace_of(variable), value);
    else if (variable >= first_held_)
      held_[variable] = value;
    else
      out.set(variable, value);
  }

  const Chunks& chunks_;
  int first_held_;
  PerAxis<Value> origin_;       ///< Of the current chunk.
  std::map<Value, int> lanes_;  ///< The variable that a streamed reduction accumulates in.
  std::map<Value, RunningMaximum> maxima_;
  std::map<Value, int> sums_;  ///< The variable of each ScaledSum.
  std::map<Value, ScanCarry> carries_;
  SiblingResults<Value> scans_{source};
  std::map<int, Address> workspaces_;
  std::map<int, Value> held_;
};

}  // namespace

Chunks whole_extents(const Program& program) {
  Chunks chunks;
  walk(program.body, [&](Value node) {
    for (const Axis axis : kAxes)
      if (const Size size = node->shape()[axis]; size.is_named())
        chunks[size.dim] = std::min(program.capacity(size), kLongestChunk);
  });
  return chunks;
}

Program stream_named_extents(const Program& lowered, const Chunks& chunks, Approach approach) {
  Program program = Rewriter{lowered, Folding::Off}.run();
  for (const auto& [dim, length] : chunks)
    if (length < program.words[dim].high) program.words[dim].high = kEndless;
  const Capacities capacities = [&](std::int64_t elements) {
    if (elements >= kEndless)
      return Retention{.hold_cost = std::numeric_limits<int>::max(), .merge_exp_sums = true};
    return approach == Approach::Fast ? Retention{.loop_hold_cost = kRepeatedLoad} : Retention{};
  };
  if (approach == Approach::Fast && !chunks.empty() &&
      std::ranges::count(program.words, kEndless, &Facts::high) > 0)
    program = prune(merge_exp_sums(program, capacities));
  program = demote_carried(prune(normalise_loops(program)));
  // Fixed tiles alone keep the author's order, on which their fitting may depend.
  if (chunks.empty()) return program;
  const Program planned = form_sweeps(program, capacities);
  program = Chunker{planned, chunks, program.variables.size()}.run();
  if (!contains(program.body, Op::Scan)) return program;
  return demote_carried(prune(expand_orders(program, {})));
}

}  // namespace pto::jit::sim
