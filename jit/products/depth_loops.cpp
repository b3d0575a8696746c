#include "jit/products/depth_loops.hpp"

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>

#include "jit/ir/rewriter.hpp"
#include "jit/ir/without_unused.hpp"
#include "jit/products/depth_groups.hpp"
#include "jit/products/slicer.hpp"

namespace pto::jit {
namespace {

/// Each further chain brings one more factor, since it has the other in common.
std::int64_t choose_depth(const std::vector<ProductChain>& chains, const DepthLimits& limits) {
  constexpr std::int64_t kShallowestBytes = 32;
  const Value product = chains[0].back();
  const int bytes = bytes_of(product->operands[0]->dtype());
  const std::int64_t rows = product->shape().rows.number;
  const std::int64_t cols = product->shape().cols.number;
  const std::int64_t lines = rows + cols + ((std::ssize(chains) - 1) * std::max(rows, cols));
  const auto fitting =
      std::bit_floor(static_cast<std::uint64_t>(limits.trip_bytes / lines / bytes));
  return std::clamp(static_cast<std::int64_t>(fitting), kShallowestBytes / bytes,
                    bytes <= 2 ? limits.deepest_of_narrow_types : kDeepestTrip);
}

/// The load that a slice is, but for its orientation, type and place; else null.
Value load_behind(Value slice) {
  while (slice->op == Op::Transpose || slice->op == Op::Cast || is_placement(slice->op))
    slice = slice->operands[0];
  return slice->op == Op::LoadTile ? slice : nullptr;
}

class DepthLooper final : public Rewriter {
 public:
  DepthLooper(const Program& traced, const DepthLimits& limits, Aliases aliases)
      : Rewriter(traced, Folding::Off),
        limits_(limits),
        aliases_(aliases),
        uses_(count_uses(traced)) {}

  /// The tiles of the new program that may no longer be needed.
  std::set<Value> sliced;

 private:
  void rewrite_nodes(const Region& region) override {
    for (const DepthStep& step : group_by_depth(region, uses_, limits_.sum_bytes)) {
      if (step.node == nullptr) {
        loop_over_depth(step.chains);
        continue;
      }
      out.follow(step.node);
      map(step.node, copy(step.node));
      if (writes_tensor(step.node->op)) last_write_ = mapped(step.node)->id;
    }
  }

  void loop_over_depth(const std::vector<ProductChain>& chains) {
    const Value product = chains[0].back();
    out.follow(product);
    const Slicer::MayRepeat may_repeat = [&, region = out.depth()](Value load) {
      if (load->op == Op::MatMul) return false;  // It could not be streamed, and so exists whole.
      const bool is_unchanged = load->depth == region && load->id > last_write_;
      return !source.tensors[load->index()].written &&
             (aliases_ == Aliases::Merged || is_unchanged);
    };
    const Term extent = detail::compose::extent_of(product->operands[0]->shape().cols);
    const Size depth{choose_depth(chains, limits_)};
    Slicer slicer{may_repeat, std::identity{}};
    for (const Value each : chains | std::views::join) {
      slicer.prepare(mapped(each->operands[0]), Axis::Cols);
      slicer.prepare(mapped(each->operands[1]), Axis::Rows);
    }
    for (const auto& [tile, axis] : slicer.remade()) sliced.insert(tile);
    // A product of no depth still has its checks, and its valid region.
    Node loop{Op::For, {}, {out.integer(0), maximum(extent, 1).value(), out.extent(depth)}};
    for (const ProductChain& chain : chains) loop.operands.push_back(mapped(chain[0]->operands[2]));
    out.open_region();
    const Value counter = out.add_counter(loop.operands[0], loop.operands[1], loop.operands[2]);
    std::vector<Value> sums(chains.size());
    for (Value& sum : sums) sum = out.add_parameter({Op::Carried, product->type});
    slicer.start_trip(Term::of(counter), depth);
    for (std::size_t k = 0; k < chains.size(); ++k)
      for (const Value each : chains[k]) sums[k] = add_trip(each, slicer, extent, sums[k]);
    loop.regions.push_back(out.close_region(sums));
    const Value added = out.add(std::move(loop));
    for (std::size_t k = 0; k < chains.size(); ++k) map(chains[k].back(), added->results[k]);
  }

  Value add_trip(Value product, Slicer& slicer, const Term& extent, Value sum) {
    Term left = slicer.slice(mapped(product->operands[0]), Axis::Cols);
    const Term right = slicer.slice(mapped(product->operands[1]), Axis::Rows);
    out.follow(product);
    if (!ends_with_extent(left.value(), right.value())) {
      const detail::compose::Ragged ragged{left};
      left = detail::compose::with_region(
          left, {ragged.region.rows, minimum(ragged.counts.cols, slicer.part_of(extent))});
    }
    return out.add({Op::MatMul, product->type, {left.value(), right.value(), sum}});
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

  DepthLimits limits_;
  Aliases aliases_;
  NodeMap<int> uses_;
  std::uint32_t last_write_ = 0;
  detail::compose::Composing composing_{out};
};

}  // namespace

std::optional<Program> with_depth_loops(const Program& traced, const DepthLimits& limits,
                                        Aliases aliases) {
  if (limits.trip_bytes == 0 ||
      std::ranges::none_of(find_all(traced.body, Op::MatMul), has_named_depth))
    return std::nullopt;
  DepthLooper looper{traced, limits, aliases};
  const Program looped = looper.run();
  // The slices make the same checks as the whole tiles did.
  return without_unused(looped, [&](Value node) { return looper.sliced.contains(node); });
}

}  // namespace pto::jit
