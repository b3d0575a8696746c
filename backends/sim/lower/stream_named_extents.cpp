// Replaces each named extent by a chunk of it. An extent that fits one chunk is held like a fixed
// one. A longer one is streamed: each sweep over it becomes a loop over chunks, which recomputes
// what it needs from tensors, and the few values that must outlive a sweep go to DDR workspace.
#include <algorithm>
#include <functional>

#include "backends/sim/lower/lower.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/passes/addressing.hpp"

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

  /// The reduced axis runs innermost. Chunks along it combine lane by lane, so that the slow
  /// reduction across lanes happens once.
  void rewrite_sweep(Value sweep) {
    const std::vector<Value> reductions = find_all(sweep->regions[0], Op::Reduce);
    const Axis inner = reductions.empty() ? Axis::Cols : reductions[0]->attributes.axis;
    for_each_chunk(sweep, other(inner), [&] {
      if (is_streamed(sweep->shape()[inner]))
        for (const Value reduction : reductions) start_lanes(reduction);
      for_each_chunk(sweep, inner, [&] { rewrite_nodes(sweep->regions[0]); });
      for (const Value reduction : reductions) {
        out.set_site(reduction->site);
        if (lanes_.contains(reduction)) finish(reduction, out.get(lanes_[reduction]));
      }
    });
  }

  void for_each_chunk(Value sweep, Axis axis, const std::function<void()>& body) {
    const Size size = sweep->shape()[axis];
    if (!is_streamed(size)) {
      body();
      return;
    }
    const Value length = out.extent(chunk_of(size));
    Node loop{Op::For, {}, {out.integer(0), out.extent(size), length}, {}, sweep->site};
    out.open_region();
    origin_[axis] = out.add_counter(loop.operands[0], loop.operands[1], length);
    body();
    loop.regions.push_back(out.close_region());
    out.add(std::move(loop));
  }

  Value identity(Value reduction) {
    const DType dtype = reduction->dtype();
    return out.constant(dtype, identity_of(reduction->attributes.combiner, dtype));
  }

  void start_lanes(Value reduction) {
    const Shape shape = chunk_of(reduction->operands[0]->shape());
    out.set_site(reduction->site);
    lanes_[reduction] = out.add_variable({reduction->dtype(), shape});
    out.set(lanes_[reduction], out.broadcast(identity(reduction), shape));
  }

  void accumulate(Value reduction) {
    const Value tile = reduction->operands[0];
    const Axis axis = reduction->attributes.axis;
    PerAxis<Size> counted = chunk_of(tile->shape());
    counted[axis] = tile->shape()[axis];
    const Window window = leading_window(out, {out.extent(counted.rows), out.extent(counted.cols)});
    const Value terms = out.mask(current_part(window, counted), identity(reduction), mapped(tile));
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

Program stream_named_extents(const Program& program, const Chunks& chunks) {
  Program marked = Rewriter{program, Folding::Off}.run();
  // Fixed tiles alone keep the author's order, on which their fitting may depend.
  if (chunks.empty()) return marked;
  for (const auto& [dim, length] : chunks)
    if (length < marked.words[dim].high) marked.words[dim].high = kEndless;
  const Program planned = form_sweeps(marked, [](std::int64_t elements) {
    return Retention{.hold_cost = elements < kEndless ? 0 : std::numeric_limits<int>::max()};
  });
  return Chunker{planned, chunks, program.variables.size()}.run();
}

}  // namespace pto::jit::sim
