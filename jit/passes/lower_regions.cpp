// Makes valid regions explicit. Each tile's valid extents become two scalars, which feed checks,
// masks and the windows of loads and stores; nothing after this pass knows about padding.
#include "jit/ir/addressing.hpp"
#include "jit/ir/faults.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/passes/decisive.hpp"
#include "jit/passes/gather_sources.hpp"
#include "jit/passes/lower_print.hpp"
#include "jit/passes/ordered_store.hpp"
#include "jit/passes/passes.hpp"
#include "jit/passes/pick_column.hpp"

namespace pto::jit {
namespace {

/// Valid rows and columns, each possibly kUnbounded.
using Valid = PerAxis<Value>;

class RegionLowering final : public Rewriter {
 public:
  RegionLowering(const Program& traced, std::int64_t longest_held_line)
      : Rewriter(traced),
        longest_held_line_(longest_held_line),
        unbounded_(out.integer(kUnbounded)),
        valid_(traced, {unbounded_, unbounded_}),
        as_scratch_(traced),
        spills_early_(find_tiles_gathered_in_loops(traced)) {}

 private:
  Value rewrite(Value node) override {
    map(node, lowered(node));
    for (const Value tile : values_of(node))
      if (spills_early_[tile] && !is_gathered_in_place(mapped(tile))) spilled(mapped(tile));
    return mapped(node);
  }

  Value lowered(Value node) {
    if (is_elementwise(node->op)) return rewrite_elementwise(node);
    const Value first = node->operands.empty() ? nullptr : node->operands[0];
    switch (node->op) {
      case Op::LoadTile: return rewrite_load(node);
      case Op::StoreTile: return rewrite_store(node, Op::Store);
      case Op::AtomicTile: return rewrite_store(node, Op::Atomic);
      case Op::Read: return rewrite_read(node);
      case Op::Write:
        return add_access(out, Op::Store, address_element(out, remapped(node), Outside::Fails),
                          mapped(node->operands.back()));
      case Op::FetchAdd: return rewrite_fetch_add(node);
      case Op::FillPad:
        return out.mask(leading_window(out, extents(first)), mapped(node->operands[1]),
                        mapped(first));
      case Op::Broadcast: return rewrite_broadcast(node);
      case Op::Reduce: return rewrite_reduce(node);
      case Op::MatMul: return rewrite_product(node);
      case Op::Place:
        as_scratch_[node] = out.add({Op::Scratch, {}, {}, node->attributes});
        [[fallthrough]];
      case Op::Move: valid_[node] = valid_[first]; return copy(node);
      case Op::Transpose: return rewrite_transpose(node);
      case Op::Gather: return rewrite_gather(node);
      case Op::Scatter: return rewrite_scatter(node);
      case Op::ValidExtent: return valid_[first][node->attributes.axis];
      case Op::SetValid:
        valid_[node] = {mapped(node->operands[1]), mapped(node->operands[2])};
        return mapped(first);
      case Op::Item:
        out.check(
            out.apply(Op::And, {is_occupied(valid_[first].rows), is_occupied(valid_[first].cols)}),
            kItemNotValid, {});
        return mapped(first);
      case Op::PrintTile:
        lower_print(out, node->attributes.text, mapped(first), extents(first));
        return nullptr;
      case Op::For: return rewrite_loop(node);
      case Op::If: return rewrite_branch(node);
      default: return copy(node);
    }
  }

  void rewrite_nodes(const Region& region) override {
    const std::size_t outer_spills = spills_.size();
    Rewriter::rewrite_nodes(region);
    spills_.resize(outer_spills);
  }

  Value is_unbounded(Value extent) { return out.apply(Op::Lt, {extent, out.integer(0)}); }
  Value is_occupied(Value extent) {
    if (is_adopting(extent))
      return out.apply(Op::Or, {extent->operands[0], is_occupied(extent->operands[2])});
    return out.apply(Op::Ne, {extent, out.integer(0)});
  }

  /// Whether an extent is either unbounded or its last operand, as in a loop's first and later
  /// trips.
  [[nodiscard]] bool is_adopting(Value extent) const {
    return extent->op == Op::Select && extent->operands[1] == unbounded_;
  }
  [[nodiscard]] bool always_adopts(Value extent, Value other) const {
    return extent == unbounded_ || extent == other ||
           (is_adopting(extent) && extent->operands[2] == other);
  }

  /// The valid extents as counts: an unbounded axis counts in full.
  PerAxis<Value> extents(const Valid& valid, const Shape& shape) {
    PerAxis<Value> counts;
    for (const Axis axis : kAxes)
      counts[axis] = out.select(is_unbounded(valid[axis]), out.extent(shape[axis]), valid[axis]);
    return counts;
  }
  PerAxis<Value> extents(Value old) { return extents(valid_[old], old->shape()); }

  Valid agree(const Valid& a, const Valid& b, const Shape& shape) {
    Valid both;
    Value agreed = out.integer(1, DType::Bool);
    for (const Axis axis : kAxes) {
      if (always_adopts(a[axis], b[axis]) || always_adopts(b[axis], a[axis])) {
        both[axis] = always_adopts(a[axis], b[axis]) ? b[axis] : a[axis];
        continue;
      }
      const Value adopts = is_unbounded(out.apply(Op::Min, {a[axis], b[axis]}));
      agreed = out.apply(
          Op::And, {agreed, out.apply(Op::Or, {adopts, out.apply(Op::Eq, {a[axis], b[axis]})})});
      both[axis] = out.apply(Op::Max, {a[axis], b[axis]});
    }
    if (!is_constant(agreed, 1)) {
      const auto left = extents(a, shape);
      const auto right = extents(b, shape);
      out.check(agreed, kRegionsDiffer, {left.rows, left.cols, right.rows, right.cols});
    }
    return both;
  }

  Value rewrite_elementwise(Value node) {
    Valid valid = {unbounded_, unbounded_};
    for (const Value operand : node->operands) valid = agree(valid, valid_[operand], node->shape());
    valid_[node] = valid;
    return copy(node);
  }

  Value rewrite_load(Value node) {
    const Node load = remapped(node);
    const int rank = source.rank_of(node);
    const bool fills = std::ssize(load.operands) > rank + 2;
    const Address address = address_tile(out, load, {load.operands[rank], load.operands[rank + 1]},
                                         fills ? Outside::Fills : Outside::Fails);
    if (!fills) valid_[node] = {address.window.rows.end, address.window.cols.end};
    return add_access(out, Op::Load, address,
                      fills ? load.operands.back() : out.integer(0, node->dtype()));
  }

  Value rewrite_store(Value node, Op op) {
    const Node store = remapped(node);
    const int rank = source.rank_of(node);
    const auto valid = extents(node->operands.back());
    const PerAxis<Value> limits = {out.apply(Op::Min, {valid.rows, store.operands[rank]}),
                                   out.apply(Op::Min, {valid.cols, store.operands[rank + 1]})};
    const Address address =
        address_tile(out, store, limits, node->attributes.clips ? Outside::Fills : Outside::Fails);
    if (op == Op::Atomic)
      return add_access(out, op, address, store.operands.back(),
                        {.combiner = node->attributes.combiner});
    add_ordered_store(out, address, store.operands.back());
    return nullptr;
  }

  Value rewrite_read(Value node) {
    const Node read = remapped(node);
    const bool fills = std::ssize(read.operands) > source.rank_of(node);
    const Address address = address_element(out, read, fills ? Outside::Fills : Outside::Fails);
    return add_access(out, Op::Load, address,
                      fills ? read.operands.back() : out.integer(0, node->dtype()));
  }

  /// Scratch memory takes the old element from the thread that has it to all the others.
  Value rewrite_fetch_add(Value node) {
    const Value old =
        add_access(out, Op::Atomic, address_element(out, remapped(node), Outside::Fails),
                   mapped(node->operands.back()), {.fetches = true});
    return add_access(out, Op::Load, spill(out, old), out.integer(0, node->dtype()));
  }

  Value rewrite_broadcast(Value node) {
    const Axis axis = node->attributes.axis;
    Valid valid = valid_[node->operands[0]];
    valid[axis] = out.select(is_occupied(valid[axis]), unbounded_, out.integer(0));
    valid_[node] = valid;
    return out.broadcast(mapped(node->operands[0]), node->shape());
  }

  Value rewrite_reduce(Value node) {
    const Value tile = node->operands[0];
    const Axis axis = node->attributes.axis;
    const Op combiner = node->attributes.combiner;
    valid_[node] = valid_[tile];
    valid_[node][axis] = out.integer(1);
    // Results for invalid rows or columns are themselves invalid, so only one axis needs the mask.
    PerAxis<Value> counted = extents(tile);
    counted[other(axis)] = out.extent(tile->shape()[other(axis)]);
    const Value identity = out.constant(node->dtype(), identity_of(combiner, node->dtype()));
    return out.reduce(combiner, axis,
                      out.mask(leading_window(out, counted), identity, mapped(tile)),
                      node->operands.size() > 1 ? as_scratch_[node->operands[1]] : nullptr);
  }

  /// Both factors are masked, or garbage in one would meet the other's zeros as 0 x NaN.
  Value rewrite_product(Value node) {
    const Value left = node->operands[0];
    const Value right = node->operands[1];
    const Value start = node->operands[2];
    valid_[node] = agree(valid_[start], {valid_[left].rows, valid_[right].cols}, node->shape());
    const Value depth = out.apply(Op::Min, {extents(left).cols, extents(right).rows});
    const Window left_window = leading_window(out, {out.extent(node->shape().rows), depth});
    const Window right_window = leading_window(out, {depth, out.extent(node->shape().cols)});
    return out.add(
        {Op::MatMul,
         node->type,
         {out.mask(left_window, out.integer(0, left->dtype()), mapped(left)),
          out.mask(right_window, out.integer(0, right->dtype()), mapped(right)), mapped(start)},
         {.may_overrun = {ends_with_window(left, Axis::Rows),
                          ends_with_window(right, Axis::Cols)}}});
  }

  [[nodiscard]] bool ends_with_window(Value factor, Axis axis) const {
    return mapped(factor)->op == Op::Load &&
           window_of(mapped(factor))[axis].end == valid_[factor][axis];
  }

  /// A copy of `tile` in scratch memory. Elements change places only by being loaded from one, so
  /// that a back end never moves them between lanes.
  Address spilled(Value tile) {
    for (const auto& [value, address] : spills_)
      if (value == tile) return address;
    return spills_.emplace_back(tile, spill(out, tile)).second;
  }

  [[nodiscard]] bool is_gathered_in_place(Value tile) const {
    return is_line_in_tensor(out.declarations(), tile) &&
           (tile->is_scalar() || element_capacity(source, tile->shape()) > longest_held_line_);
  }

  Value rewrite_gather(Value node) {
    const Node gather = remapped(node);
    const Value tile = payload_of(&gather);
    const bool takes_column = node->attributes.picks == Picks::InRow
                                  ? node->shape().cols.is_one()
                                  : node->is_scalar() && tile->shape().rows.is_one();
    if (const Value picked =
            takes_column ? pick_column(out, tile, offset_of(&gather), is_decisive_[node]) : nullptr)
      return out.mask(window_of(&gather), out.integer(0, node->dtype()), picked);
    const Address address =
        is_gathered_in_place(tile)
            ? through_line(out, address_of(gather, tile->index(), node->shape()), tile)
            : address_of(gather, spilled(tile).tensor, node->shape());
    return add_access(out, Op::Load, address, out.integer(0, node->dtype()));
  }

  Value rewrite_scatter(Value node) {
    const Node scatter = remapped(node);
    const Value tile = payload_of(&scatter);
    const Address whole = spill(out, scatter.operands.back());
    Address address = address_of(scatter, whole.tensor, tile->shape());
    address.exists = out.apply(Op::Le, {out.integer(0), address.offset});
    (node->attributes.adds ? add_ordered_sum : add_ordered_store)(out, address, tile);
    return add_access(out, Op::Load, whole, out.integer(0, node->dtype()));
  }

  Value rewrite_transpose(Value node) {
    const Value tile = node->operands[0];
    valid_[node] = {valid_[tile].cols, valid_[tile].rows};
    if (node->is_scalar()) return mapped(tile);
    return add_access(out, Op::Load, transposed(spilled(mapped(tile))),
                      out.integer(0, node->dtype()));
  }

  /// Rewrites a region, and yields the valid extents of each value after all the values.
  Region close_with_extents(const Region& region) {
    rewrite_nodes(region);
    std::vector<Value> yields = mapped(region.yields);
    for (const Value old : region.yields)
      yields.insert(yields.end(), {valid_[old].rows, valid_[old].cols});
    return out.close_region(std::move(yields));
  }

  Value rewrite_branch(Value node) {
    Node branch = remapped(node);
    for (const Region& arm : node->regions) {
      out.open_region();
      branch.regions.push_back(close_with_extents(arm));
    }
    const Value added = out.add(std::move(branch));
    std::size_t position = node->results.size();
    for (const Value old : node->results) {
      map(old, added->results[old->index()]);
      for (const Axis axis : kAxes) valid_[old][axis] = extent_after(added, position++);
    }
    return added;
  }

  /// A choice between extents that are known outside the branch can fold, as its result cannot.
  Value extent_after(Value branch, std::size_t position) {
    const Value condition = branch->operands[0];
    const Value then = branch->regions[0].yields[position];
    const Value otherwise = branch->regions[1].yields[position];
    if (std::max(then->depth, otherwise->depth) > out.depth()) return branch->results[position];
    // In the form that `is_adopting` knows.
    return otherwise == unbounded_ ? out.select(out.apply(Op::Not, {condition}), otherwise, then)
                                   : out.select(condition, then, otherwise);
  }

  /// Assumes that no trip changes a valid extent. For one that does, it starts again, assuming that
  /// only the first trip does, as when a sum starts from zeros; failing that, the loop carries it.
  Value rewrite_loop(Value node) {
    const std::size_t count = node->results.size();
    Node loop = remapped(node);
    for (const Value initial : std::span{node->operands}.subspan(kBoundsPerAxis))
      loop.operands.insert(loop.operands.end(), {valid_[initial].rows, valid_[initial].cols});
    const auto initial = std::span{loop.operands}.subspan(kBoundsPerAxis);

    // What each trip is assumed to yield; null for anything.
    std::vector<Value> assumed(initial.begin(), initial.end());
    std::fill_n(assumed.begin(), count, nullptr);
    const auto with_assumptions = [&](std::vector<Value> values, Value is_untouched) {
      for (std::size_t k = count; k < values.size(); ++k)
        if (assumed[k] != nullptr) values[k] = out.select(is_untouched, initial[k], assumed[k]);
      return values;
    };
    const std::size_t tensors = out.declarations().tensors.size();
    for (bool settled = false; !settled;) {
      out.declarations().tensors.resize(tensors);  // Drops the scratch of an earlier attempt.
      open_loop(node);
      std::vector<Value> carried;
      for (const Value value : initial)
        carried.push_back(
            out.add_parameter({Op::Carried, value->type, {}, {static_cast<int>(carried.size())}}));
      const auto parameters = std::span{node->regions[0].parameters};
      bind(parameters.subspan(1),
           with_assumptions(carried, out.apply(Op::Eq, {mapped(parameters[0]), loop.operands[0]})));
      loop.regions = {close_with_extents(node->regions[0])};
      settled = true;
      for (std::size_t k = count; k < initial.size(); ++k) {
        const Value yield = loop.regions[0].yields[k];
        if (assumed[k] == nullptr || assumed[k] == yield) continue;
        const bool adopts = assumed[k] == unbounded_ && yield->depth <= out.depth();
        assumed[k] = adopts ? yield : nullptr;
        settled = false;
      }
    }

    const Value added = out.add(loop);
    bind(node->results, with_assumptions(added->results, has_no_trips(loop)));
    return added;
  }

  Value has_no_trips(const Node& loop) {
    const Value start = loop.operands[0];
    const Value stop = loop.operands[1];
    return out.select(out.apply(Op::Gt, {loop.operands[2], out.integer(0)}),
                      out.apply(Op::Le, {stop, start}), out.apply(Op::Le, {start, stop}));
  }

  /// `values` is laid out as by `close_with_extents`.
  void bind(std::span<const Value> olds, const std::vector<Value>& values) {
    for (std::size_t k = 0; k < olds.size(); ++k) {
      map(olds[k], values[k]);
      valid_[olds[k]] = {values[olds.size() + (2 * k)], values[olds.size() + (2 * k) + 1]};
    }
  }

  std::int64_t longest_held_line_;
  Value unbounded_;
  NodeMap<Valid> valid_;
  NodeMap<Value> as_scratch_;  ///< Of a placed tile: what stands for it in a reduction.
  NodeMap<bool> spills_early_;
  NodeMap<bool> is_decisive_ = find_decisive(source);
  std::vector<std::pair<Value, Address>> spills_;  ///< Made so far, in the enclosing regions.
};

}  // namespace

Program lower_regions(const Program& program, std::int64_t longest_held_line) {
  return RegionLowering{program, longest_held_line}.run();
}

}  // namespace pto::jit
