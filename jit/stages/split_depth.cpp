#include "jit/stages/split_depth.hpp"

#include <algorithm>

#include "jit/composites/ragged.hpp"
#include "jit/ir/faults.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/stages/compose_stage.hpp"
#include "jit/stages/iterations.hpp"
#include "jit/stages/striped_grid.hpp"

namespace pto::jit {
namespace {

using compose::add_node;

/// Each takes some of the launch's words.
constexpr std::size_t kMostSums = 4;
constexpr std::int64_t kMostShares = 64;
/// Stands for a valid extent until its share is done. A GPU runs the next stage even if one fails.
constexpr std::int64_t kUnfinished = kUnbounded - 1;

struct DepthLoop {
  Value grid;
  Value loop;
};

/// Whether `total` is `start` with terms added, and nothing else looks at the sums on the way.
bool only_adds(Value total, Value start, const NodeMap<int>& uses) {
  if (uses[total] != 1) return false;
  if (total == start) return true;
  if (total->op == Op::MatMul || total->op == Op::Fma)
    return only_adds(total->operands[2], start, uses);
  return total->op == Op::Add && std::ranges::any_of(total->operands, [&](Value term) {
           return only_adds(term, start, uses);
         });
}

std::optional<DepthLoop> find_depth_loop(const Program& traced) {
  const auto grid = std::ranges::find(traced.body.nodes, Op::Grid, &Node::op);
  const std::vector<Value> products = find_all(traced.body, Op::MatMul);
  if (grid == traced.body.nodes.end() || products.empty()) return std::nullopt;
  const std::vector<Value>& body = (*grid)->regions[0].nodes;
  const auto loop = std::ranges::find_if(body, [&](Value node) {
    return node->op == Op::For && find_all(node->regions[0], Op::MatMul) == products;
  });
  if (loop == body.end() || !has_plain_bounds((*loop)->regions[0].parameters[0]) ||
      (*loop)->operands[2]->op != Op::Constant || (*loop)->results.empty() ||
      (*loop)->results.size() > kMostSums)
    return std::nullopt;

  // Both stages run what comes before the loop. A node's number follows those of its regions.
  bool suits = true;
  walk(traced.body, [&](Value node) {
    suits &= node->id > (*loop)->id || !has_effect(node->op) || node->op == Op::Check;
  });
  const NodeMap<int> uses = count_uses(traced);
  const Region& trip = (*loop)->regions[0];
  for (const Value sum : (*loop)->results)
    suits &= !sum->shape().rows.is_named() && !sum->shape().cols.is_named() &&
             !is_narrow_float(sum->dtype()) &&
             only_adds(trip.yields[sum->index()], trip.parameters[1 + sum->index()], uses);
  return suits ? std::optional{DepthLoop{*grid, *loop}} : std::nullopt;
}

std::int64_t bytes_in(const Program& traced, Value tile) {
  return element_capacity(traced, tile->shape()) * bytes_of(tile->dtype());
}

/// The bytes of a trip's factors, with those that it computes counted `computing` times.
std::int64_t factor_bytes(const Program& traced, Value loop, int computing) {
  std::int64_t bytes = 0;
  for (const Value product : find_all(loop->regions[0], Op::MatMul)) {
    for (Value factor : std::span{product->operands}.first(2)) {
      while (factor->op == Op::Transpose) factor = factor->operands[0];
      bytes += bytes_in(traced, factor) * (factor->op == Op::LoadTile ? 1 : computing);
    }
  }
  return bytes;
}

/// One if the depth is best left whole, or if the host cannot count the trips.
Term count_shares(const Program& traced, const DepthLoop& found, const Striping& striping) {
  constexpr std::int64_t kLargeSumBytes = 64 << 10;
  constexpr std::int64_t kMostNeighbours = 4;
  // Computing a factor takes several times as long as loading it.
  constexpr int kComputingCost = 4;
  const std::optional<Term> trips = trips_of(found.loop->regions[0].parameters[0]);
  if (!trips || !std::ranges::all_of(found.grid->regions[0].parameters,
                                     [](Value counter) { return trips_of(counter).has_value(); }))
    return 1;
  std::int64_t sum_bytes = 0;
  for (const Value sum : found.loop->results) sum_bytes += bytes_in(traced, sum);
  // A worker needs several small tiles at once to keep it busy, if it has room for their factors.
  const bool has_room = 3 * factor_bytes(traced, found.loop, 1) <= 2 * striping.depths.trip_bytes;
  const std::int64_t workers =
      striping.product_workers *
      std::clamp<std::int64_t>(kLargeSumBytes / sum_bytes, 1, has_room ? kMostNeighbours : 1);
  const std::int64_t least_trips = ceil_div(std::max(striping.least_share_bytes, 8 * sum_bytes),
                                            factor_bytes(traced, found.loop, kComputingCost));
  const Term tiles = maximum(count_among(found.grid, all_axes_of(found.grid)), 1);
  return maximum(minimum(minimum(workers / tiles, *trips / least_trips), kMostShares), 1);
}

/// The sums of each share of each tile, and their valid regions.
struct Shares {
  Size count;
  std::vector<int> sums = {};
  int regions = 0;
};

class DepthSplitter : public Rewriter {
 public:
  DepthSplitter(const Program& traced, Declarations declarations, const DepthLoop& found,
                const Shares& partial)
      : Rewriter(traced, std::move(declarations), Folding::Off),
        grid(found.grid),
        loop(found.loop),
        partial(partial) {}

 protected:
  [[nodiscard]] Term shares() const { return compose::extent_of(partial.count); }

  /// Where the partial sums of this iteration start.
  [[nodiscard]] Term first_slot() const {
    Copies counters;
    for (const Value counter : grid->regions[0].parameters) counters[counter] = mapped(counter);
    return ordinal_among(grid, all_axes_of(grid), counters) * shares();
  }

  static Term place_of_extent(Value sum, Axis axis) {
    return (2 * sum->index()) + (axis == Axis::Cols ? 1 : 0);
  }

  Value grid;
  Value loop;
  const Shares& partial;

 private:
  compose::Composing composing_{out};
};

class ShareSummer final : public DepthSplitter {
 public:
  using DepthSplitter::DepthSplitter;

 private:
  Value rewrite(Value node) override {
    if (node == grid) add_shared_grid();
    if (node == loop) sum_share();
    return node->id < loop->id ? copy(node) : nullptr;
  }

  void add_shared_grid() {
    out.declarations().has_even_shares = true;
    std::vector<Term> bounds = {0, shares(), 1};
    for (const Value bound : grid->operands) bounds.push_back(Term::of(mapped(bound)));
    add_grid(bounds, [&](const std::vector<Term>& counters) {
      share_ = counters[0];
      for (std::size_t k = 1; const Value counter : grid->regions[0].parameters)
        map(counter, counters[k++].value());
      rewrite_nodes(grid->regions[0]);
    });
  }

  void sum_share() {
    const Region& trip = loop->regions[0];
    const auto bound = [&](int k) { return Term::of(mapped(loop->operands[k])); };
    const std::vector<Term> bounds =
        consecutive_share(share_, shares(), bound(0), bound(1), bound(2));
    const Term slot = first_slot() + share_;
    add_node(Op::Write, {}, {slot, 0, kUnfinished}, {.index = partial.regions});
    Node part{Op::For, {}, {bounds[0].value(), bounds[1].value(), bounds[2].value()}};
    for (const Value sum : loop->results)
      part.operands.push_back(out.broadcast(out.integer(0, sum->dtype()), sum->shape()));
    out.open_region();
    map(trip.parameters[0], out.add_counter(part.operands[0], part.operands[1], part.operands[2]));
    for (const Value carried : std::span{trip.parameters}.subspan(1))
      map(carried, out.add_parameter(remapped(carried)));
    rewrite_nodes(trip);
    part.regions.push_back(out.close_region(mapped(trip.yields)));
    out.follow(loop);
    const Value summed = out.add(std::move(part));
    for (const Value sum : summed->results) save(sum, slot);
  }

  void save(Value sum, const Term& slot) const {
    const Term tile = Term::of(sum);
    store_tile(partial.sums[sum->index()], {1, 2}, {slot, 0, 0}, sum->shape().cols.number, tile);
    for (const Axis axis : kAxes)
      add_node(
          Op::Write, {},
          {slot, place_of_extent(sum, axis), add_node(Op::ValidExtent, {}, {tile}, {.axis = axis})},
          {.index = partial.regions});
  }

  Term share_;
};

class ShareAdder final : public DepthSplitter {
 public:
  using DepthSplitter::DepthSplitter;

 private:
  Value rewrite(Value node) override {
    if (node != loop) return copy(node);
    const Term first = first_slot();
    Node adding = remapped(loop);
    adding.operands[0] = out.integer(0);
    adding.operands[1] = shares().value();
    adding.operands[2] = out.integer(1);
    out.open_region();
    const Term slot = first + Term::of(out.add_counter(adding.operands[0], adding.operands[1],
                                                       adding.operands[2]));
    std::vector<Value> yields;
    for (const Value sum : loop->results) {
      const Value carried =
          out.add_parameter(remapped(loop->regions[0].parameters[1 + sum->index()]));
      yields.push_back((Term::of(carried) + saved(sum, slot)).value());
    }
    adding.regions.push_back(out.close_region(std::move(yields)));
    const Value added = out.add(std::move(adding));
    for (const Value sum : loop->results) map(sum, added->results[sum->index()]);
    return added;
  }

  [[nodiscard]] Term saved(Value sum, const Term& slot) const {
    const Shape& shape = sum->shape();
    compose::Extents region;
    for (const Axis axis : kAxes) {
      region[axis] =
          add_node(Op::Read, {}, {slot, place_of_extent(sum, axis)}, {.index = partial.regions});
      compose::require((region[axis] > kUnfinished) & (region[axis] <= shape[axis].number),
                       "a share of this loop has failed");
    }
    return compose::with_region(
        add_node(Op::LoadTile, sum->type, {slot, 0, 0, shape.rows.number, shape.cols.number},
                 {.index = partial.sums[sum->index()], .tensor_axes = {1, 2}}),
        region);
  }
};

}  // namespace

bool add_split_depth(Staging& staging, const Program& traced, const Striping& striping) {
  const std::optional<DepthLoop> found =
      striping.product_workers > 0 ? find_depth_loop(traced) : std::nullopt;
  if (!found) return false;
  const auto count = [&] { return count_shares(traced, *found, striping); };
  if (const HostValue is_split = staging.on_host([&] { return count().as(DType::INT64) > 1; });
      !is_split.is_certain() || (is_split.is_constant() && is_split.evaluate(nullptr) == 0))
    return false;

  Shares partial{staging.add_extent("shares", count)};
  const auto is_split = [&] { return compose::extent_of(partial.count) > 1; };
  const Size slots = staging.add_extent("partial sums", [&] {
    return where(is_split(), count_among(found->grid, all_axes_of(found->grid)), 0) *
           compose::extent_of(partial.count);
  });
  const Site& site = found->loop->site;
  for (const Value sum : found->loop->results)
    partial.sums.push_back(
        staging.add_temporary(sum->dtype(), {slots, sum->shape().rows, sum->shape().cols}, site));
  partial.regions =
      staging.add_temporary(DType::INT64, {slots, {2 * std::ssize(partial.sums)}}, site);

  staging.add_stage(
      {Rewriter{traced, Folding::Off}.run(), "", staging.on_host([&] { return !is_split(); })});
  staging.add_stage(
      {ShareSummer{traced, staging.declarations(), *found, partial}.run(),
       "cuts the loop of products into shares, since its tiles are too few to fill the device",
       staging.on_host(is_split)});
  staging.add_stage({ShareAdder{traced, staging.declarations(), *found, partial}.run(),
                     "adds those shares in order, and does the rest", staging.on_host(is_split)});
  return true;
}

}  // namespace pto::jit
