#include "jit/passes/depth_loops.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <ranges>
#include <set>

#include "jit/composites/ragged.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit {
namespace {

using detail::compose::Term;

bool has_named_depth(Value node) {
  return node->op == Op::MatMul && node->operands[0]->shape().cols.is_named();
}

std::int64_t choose_depth(Value product, std::int64_t trip_bytes) {
  constexpr std::int64_t kDeepest = 256;
  constexpr std::int64_t kShallowestBytes = 32;
  const int bytes = bytes_of(product->operands[0]->dtype());
  const std::int64_t lines = product->shape().rows.number + product->shape().cols.number;
  const auto fitting = std::bit_floor(static_cast<std::uint64_t>(trip_bytes / lines / bytes));
  return std::clamp(static_cast<std::int64_t>(fitting), kShallowestBytes / bytes, kDeepest);
}

/// One trip's part of tiles that span the summed extent.
class Slicer {
 public:
  using MayLoadLater = std::function<bool(Value load)>;

  /// `sliced` gathers the tiles whose parts were made afresh.
  Slicer(Size depth, const MayLoadLater& may_load_later, std::set<Value>& sliced)
      : depth_(depth), may_load_later_(may_load_later), sliced_(sliced) {}

  /// Before the loop, so that a tile which must be cut up goes to scratch memory only once.
  void prepare(Value tile) {
    if (!tile->shape().rows.is_named() && !tile->shape().cols.is_named()) return;
    if (!prepared_.insert(tile).second) return;
    if (can_remake(tile))
      for (const Value operand : tile->operands) prepare(operand);
    else
      wholes_.emplace(tile, Term::of(tile));
  }

  void start_trip(const Term& first) { first_ = first; }

  Term slice(Value tile, Axis axis) {
    if (tile->shape()[axis].is_one()) return Term::of(tile);
    if (const auto found = slices_.find({tile, axis}); found != slices_.end()) return found->second;
    const Term part = can_remake(tile) ? remade(tile, axis) : cut_out(tile, axis);
    return slices_[{tile, axis}] = part;
  }

  /// How many of the first `count` elements are in this trip.
  [[nodiscard]] Term part_of(const Term& count) const {
    return clamp(maximum(count, 0) - first_, depth_.number);
  }

 private:
  [[nodiscard]] Term part_of_region(const Term& valid) const {
    return detail::compose::unbounded_if(valid < 0, part_of(valid));
  }

  [[nodiscard]] bool can_remake(Value tile) const {
    constexpr Op kRemade[] = {Op::Broadcast, Op::Iota, Op::Transpose, Op::FillPad, Op::SetValid};
    return is_elementwise(tile->op) || is_placement(tile->op) ||
           std::ranges::count(kRemade, tile->op) > 0 ||
           (tile->op == Op::LoadTile && may_load_later_(tile));
  }

  Term remade(Value tile, Axis axis) {
    sliced_.insert(tile);
    Builder& out = detail::compose::builder();
    Node part{tile->op,
              {tile->dtype(), with_extent(tile->shape(), axis, depth_)},
              {},
              tile->attributes,
              tile->site};
    for (const Value operand : tile->operands)
      part.operands.push_back(
          slice(operand, tile->op == Op::Transpose ? other(axis) : axis).value());
    if (tile->op == Op::LoadTile) move_load(part, axis, out.extent(tile->shape()[axis]));
    if (tile->op == Op::SetValid) {
      Value& valid = part.operands[axis == Axis::Rows ? 1 : 2];
      valid = part_of_region(Term::of(valid)).value();
    }
    const Term made = Term::of(out.add(std::move(part)));
    const bool counts = tile->op == Op::Iota && tile->attributes.axis == axis;
    return counts ? made + first_.as(DType::INT32) : made;
  }

  void move_load(Node& load, Axis axis, Value whole_extent) const {
    const int rank = detail::compose::builder().declarations().rank_of(&load);
    Value& limit = load.operands[rank + (axis == Axis::Rows ? 0 : 1)];
    limit = part_of(minimum(Term::of(limit), Term::of(whole_extent))).value();
    const int along = load.attributes.tensor_axes[axis];
    if (along < 0) return;
    // Past every tensor all offsets are alike, and this keeps the sum from wrapping.
    const std::int64_t step = load.attributes.steps[along];
    const Term offset = Term::of(load.operands[along]);
    const Term start = step > 0 ? minimum(offset, kLargestSpan) : maximum(offset, -kLargestSpan);
    load.operands[along] = (start + (first_ * step)).value();
  }

  [[nodiscard]] Term cut_out(Value tile, Axis axis) const {
    namespace compose = detail::compose;
    const compose::Ragged& whole = wholes_.at(tile);
    compose::Box box{compose::extents_of(tile->shape())};
    box.end[axis] = part_of(box.end[axis]);
    const compose::Extents strides = compose::dense_strides(tile->shape());
    compose::Extents region = whole.region;
    region[axis] = part_of_region(region[axis]);
    return compose::with_region(
        compose::gathered(whole.all, with_extent(tile->shape(), axis, depth_), box,
                          first_ * strides[axis], strides, Picks::Rectangle),
        region);
  }

  Term first_;
  Size depth_;
  const MayLoadLater& may_load_later_;
  std::set<Value>& sliced_;
  std::set<Value> prepared_;
  std::map<Value, detail::compose::Ragged> wholes_;
  std::map<std::pair<Value, Axis>, Term> slices_;
};

/// The load that a slice is, but for its orientation, type and place; else null.
Value load_behind(Value slice) {
  while (slice->op == Op::Transpose || slice->op == Op::Cast || is_placement(slice->op))
    slice = slice->operands[0];
  return slice->op == Op::LoadTile ? slice : nullptr;
}

class DepthLooper final : public Rewriter {
 public:
  DepthLooper(const Program& traced, std::int64_t trip_bytes, Aliases aliases)
      : Rewriter(traced, Folding::Off), trip_bytes_(trip_bytes), aliases_(aliases) {}

  /// The tiles of the new program that may no longer be needed.
  std::set<Value> sliced;

 private:
  Value rewrite(Value node) override {
    if (has_named_depth(node)) return loop_over_depth(node);
    const Value copied = copy(node);
    if (writes_tensor(node->op)) last_write_ = copied->id;
    return copied;
  }

  Value loop_over_depth(Value product) {
    const std::vector<Value> operands = mapped(product->operands);
    const Slicer::MayLoadLater may_load_later = [&, region = out.depth()](Value load) {
      const bool is_unchanged = load->depth == region && load->id > last_write_;
      return !source.tensors[load->index()].written &&
             (aliases_ == Aliases::Merged || is_unchanged);
    };
    const Term extent = detail::compose::extent_of(operands[0]->shape().cols);
    const Size depth{choose_depth(product, trip_bytes_)};
    Slicer slicer{depth, may_load_later, sliced};
    slicer.prepare(operands[0]);
    slicer.prepare(operands[1]);
    // A product of no depth still has its checks, and its valid region.
    Node loop{
        Op::For, {}, {out.integer(0), maximum(extent, 1).value(), out.extent(depth), operands[2]}};
    out.open_region();
    const Value counter = out.add_counter(loop.operands[0], loop.operands[1], loop.operands[2]);
    const Value sum = out.add_parameter({Op::Carried, product->type});
    slicer.start_trip(Term::of(counter));
    Term left = slicer.slice(operands[0], Axis::Cols);
    const Term right = slicer.slice(operands[1], Axis::Rows);
    if (!ends_with_extent(left.value(), right.value())) {
      const detail::compose::Ragged ragged{left};
      left = detail::compose::with_region(
          left, {ragged.region.rows, minimum(ragged.counts.cols, slicer.part_of(extent))});
    }
    const Value next = out.add({Op::MatMul, product->type, {left.value(), right.value(), sum}});
    loop.regions.push_back(out.close_region({next}));
    return out.add(std::move(loop))->results[0];
  }

  /// Whether the last trip surely adds nothing for what lies past the summed extent.
  [[nodiscard]] bool ends_with_extent(Value left, Value right) const {
    int zero_fills = 0;
    for (const Value load : {load_behind(left), load_behind(right)}) {
      if (load == nullptr) continue;
      if (std::ssize(load->operands) == source.rank_of(load) + 2) return true;
      zero_fills += is_zero(load->operands.back()) ? 1 : 0;
    }
    return zero_fills == 2;
  }

  std::int64_t trip_bytes_;
  Aliases aliases_;
  std::uint32_t last_write_ = 0;
  detail::compose::Composing composing_{out};
};

/// The slices make the same checks as the whole tiles did.
class WholeTileDropper final : public Rewriter {
 public:
  WholeTileDropper(const Program& looped, const std::set<Value>& sliced)
      : Rewriter(looped, Folding::Off), is_dead_(looped) {
    NodeMap<int> uses = count_uses(looped);
    for (const Node& node : *looped.nodes | std::views::reverse) {
      if (uses[&node] > 0 || !sliced.contains(&node)) continue;
      is_dead_[&node] = true;
      for (const Value operand : node.operands) --uses[operand];
    }
  }

 private:
  Value rewrite(Value node) override { return is_dead_[node] ? nullptr : copy(node); }

  NodeMap<bool> is_dead_;
};

}  // namespace

std::optional<Program> with_depth_loops(const Program& traced, std::int64_t trip_bytes,
                                        Aliases aliases) {
  if (trip_bytes == 0 || std::ranges::none_of(find_all(traced.body, Op::MatMul), has_named_depth))
    return std::nullopt;
  DepthLooper looper{traced, trip_bytes, aliases};
  const Program looped = looper.run();
  return WholeTileDropper{looped, looper.sliced}.run();
}

}  // namespace pto::jit
