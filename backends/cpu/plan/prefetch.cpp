#include "backends/cpu/plan/prefetch.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "jit/passes/look_ahead.hpp"

namespace pto::jit::cpu {
namespace {

/// Rows this short are adjacent lines, which the hardware fetches by itself.
constexpr std::int64_t kShortRow = 16;

/// A larger tile would evict the one in use.
constexpr std::int64_t kLargestTallTileBytes = 128 << 10;

bool has_costly_work(Value sweep) {
  return std::ranges::any_of(sweep->regions[0].nodes, [](Value node) {
    return info(node->op).cost == detail::Cost::Costly;
  });
}

/// The last sweep that is slow enough to hide a fetch, or failing that the last.
Value best_host(std::span<const Value> sweeps) {
  const auto costly = std::find_if(sweeps.rbegin(), sweeps.rend(), has_costly_work);
  return costly != sweeps.rend() ? *costly : sweeps.back();
}

class Prefetcher final : public LookAhead {
 public:
  Prefetcher(const Program& planned, std::int64_t longest_row)
      : LookAhead(planned), longest_row_(longest_row) {}

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Grid || node->op == Op::For) {
      const Value outer = std::exchange(counter_, node->regions[0].parameters[0]);
      const Value loop = copy(node);
      counter_ = outer;
      return loop;
    }
    const auto wanted = prefetches_.find(node);
    if (wanted == prefetches_.end()) return copy(node);

    std::vector<Node> prefetches;
    for (const Value access : wanted->second) {
      const bool is_tall = !access->shape().rows.is_one();
      const Value offset =
          ahead(offset_of(access), counter_, is_tall || access->op == Op::Load ? 1 : 0);
      if (offset == nullptr) continue;
      prefetches.push_back({Op::Prefetch, access->type, {offset}, {access->index()}});
      if (is_tall) prefetches.back().operands.push_back(mapped(stride_of(access, Axis::Rows)));
    }
    return with_prefetches(node, prefetches);
  }

  void rewrite_nodes(const Region& region) override {
    std::map<Shape, std::vector<Value>> by_domain;
    for (const Value node : region.nodes) {
      if (node->op != Op::Sweep || counter_ == nullptr) continue;
      if (is_cached_row(node->shape())) by_domain[node->shape()].push_back(node);
      if (!has_products_) plan_next_tile(node);
    }
    for (const auto& [domain, sweeps] : by_domain)
      if (sweeps.size() > 1) plan_prefetches(sweeps);
    Rewriter::rewrite_nodes(region);
  }

  /// Fetching a longer row whole would evict the one in use.
  [[nodiscard]] bool is_cached_row(const Shape& shape) const {
    const std::int64_t length = source.capacity(shape.cols);
    return shape.rows.is_one() && length > kShortRow && length <= longest_row_;
  }

  /// The hardware does not fetch from one short row to the next. So each tensor's first access
  /// fetches the tile that it will touch on the next trip.
  void plan_next_tile(Value sweep) {
    const Shape& shape = sweep->shape();
    const std::int64_t length = source.capacity(shape.cols);
    if (shape.rows.is_one() || length <= kShortRow || length > kLongestTallRow) return;
    for (const Value node : sweep->regions[0].nodes)
      if (is_access(node->op) && is_contiguous(node) && !is_indexed(node) &&
          !source.is_scratch(node->index()) && offset_of(node)->depth >= counter_->depth &&
          element_capacity(source, shape) <= kLargestTallTileBytes / bytes_of(node->dtype()) &&
          fetched_tiles_.emplace(counter_, node->index()).second)
        prefetches_[sweep].push_back(node);
  }

  void plan_prefetches(std::span<const Value> sweeps) {
    // Each later sweep fetches one of the next row's inputs, so that memory is never idle.
    std::vector<Value> free_sweeps(sweeps.begin() + 1, sweeps.end());
    Value last_costly = nullptr;
    for (std::size_t position = 0; position < sweeps.size(); ++position) {
      for (const Value node : sweeps[position]->regions[0].nodes) {
        if (!is_access(node->op) || !is_contiguous(node) ||
            offset_of(node)->depth < counter_->depth)
          continue;
        if (node->op == Op::Load && position == 0 && !free_sweeps.empty()) {
          const Value host = best_host(free_sweeps);
          prefetches_[host].push_back(node);
          std::erase(free_sweeps, host);
        }
        if (node->op == Op::Store && position > 0)
          prefetches_[last_costly != nullptr ? last_costly : sweeps[position - 1]].push_back(node);
      }
      if (has_costly_work(sweeps[position])) last_costly = sweeps[position];
    }
  }

  std::int64_t longest_row_;
  /// Products fetch their own factors, and take too long over a tile for more to stay in the cache.
  bool has_products_ = contains(source.body, Op::Accumulate);
  Value counter_ = nullptr;
  std::set<std::pair<Value, int>> fetched_tiles_;   ///< By the loop's counter, and the tensor.
  std::map<Value, std::vector<Value>> prefetches_;  ///< For each sweep, the accesses it prepares.
};

}  // namespace

Program add_prefetches(const Program& planned, std::int64_t longest_row) {
  return Prefetcher{planned, longest_row}.run();
}

}  // namespace pto::jit::cpu
