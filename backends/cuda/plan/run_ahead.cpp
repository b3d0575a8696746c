#include "backends/cuda/plan/run_ahead.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "backends/cuda/plan/packs.hpp"
#include "backends/cuda/plan/weights.hpp"

namespace pto::jit::cuda {
namespace {

/// The nodes of a loop's body, with those of its sweeps in their places.
std::vector<Value> own_nodes(Value loop) {
  std::vector<Value> nodes;
  for (const Value node : loop->regions[0].nodes) {
    if (node->op == Op::Sweep)
      nodes.insert(nodes.end(), node->regions[0].nodes.begin(), node->regions[0].nodes.end());
    else
      nodes.push_back(node);
  }
  return nodes;
}

/// Those that can be computed for any trip at any time.
std::set<Value> foreseeable_nodes(const Program& planned, Value loop) {
  std::set<Value> known = {loop->regions[0].parameters[0]};
  for (const Value node : own_nodes(loop)) {
    const bool loads =
        node->op == Op::Load && !planned.tensors[node->index()].written && !is_indexed(node);
    if ((loads || node->op == Op::Check || (is_pure(node->op) && node->is_scalar())) &&
        std::ranges::all_of(
            node->op == Op::Check ? std::span{node->operands}.first(1) : std::span{node->operands},
            [&](Value operand) {
              return operand->depth <= loop->depth || operand->op == Op::Constant ||
                     (known.contains(operand) && operand->op != Op::Load);
            }))
      known.insert(node);
  }
  return known;
}

std::vector<Value> foreseeable_loads(const Program& planned, Value loop) {
  // Where there are groups enough, a prefetch hides the wait for a single row more cheaply.
  const bool prefetches = planned.fills_device &&
                          std::ranges::all_of(find_all(loop->regions[0], Op::Load), [](Value load) {
                            return load->shape().rows.is_one();
                          });
  if (prefetches || contains(loop->regions[0], Op::For) || loop->operands[1]->facts.high < 2)
    return {};
  const std::set<Value> known = foreseeable_nodes(planned, loop);
  std::vector<Value> loads;
  for (const Value node : own_nodes(loop))
    if (node->op == Op::Load && known.contains(node) && offset_of(node)->depth > loop->depth)
      loads.push_back(node);
  // A few early scalars do not repay the ring where the loop then waits for its tiles.
  const bool waits_for_tiles = std::ranges::any_of(
      find_all(loop->regions[0], Op::Load),
      [&](Value load) { return !load->is_scalar() && offset_of(load)->depth > loop->depth; });
  return waits_for_tiles && std::ranges::all_of(loads, &Node::is_scalar) ? std::vector<Value>{}
                                                                         : loads;
}

/// A light trip alone would spend most of its time waiting for its own few instructions.
bool can_double(const Batch& batch, Value loop, const Layout& layout, std::int64_t shared_limit) {
  constexpr int kMostTrips = 8;
  constexpr int kHeaviestBatch = 2400;
  constexpr std::int64_t kMostThreadBytes = 256;
  constexpr std::int64_t kMostBlockBytes = 24 << 10;
  const int trips = 2 * batch.trips;
  const std::int64_t bytes = trips * batch.trip_bytes;
  return trips <= std::min<std::int64_t>(kMostTrips, loop->operands[1]->facts.high / 2) &&
         trips * weight_of(loop) <= kHeaviestBatch &&
         bytes <= std::min(kMostThreadBytes * layout.block_threads(), kMostBlockBytes) &&
         layout.shared_bytes + (2 * bytes) <= shared_limit;
}

}  // namespace

bool runs_loads_ahead(const Program& planned) {
  return std::ranges::any_of(find_all(planned.body, Op::For),
                             [&](Value loop) { return !foreseeable_loads(planned, loop).empty(); });
}

std::vector<Value> steps_ahead(const Program& planned, const Layout& layout, Value loop) {
  const std::set<Value> known = foreseeable_nodes(planned, loop);
  std::set<Value> needed;
  std::vector<Value> steps;
  for (const Value node : own_nodes(loop) | std::views::reverse) {
    const bool guards = node->op == Op::Check && known.contains(node) && !steps.empty();
    if (!guards && !layout.staged.contains(node) && !needed.contains(node)) continue;
    needed.insert(node->operands.begin(),
                  guards ? node->operands.begin() + 1 : node->operands.end());
    if (node->op != Op::Constant) steps.push_back(node);
  }
  std::ranges::reverse(steps);
  return steps;
}

void stage_loads(Layout& layout, const Program& planned, std::int64_t shared_limit) {
  if (layout.fragments.warps > 0 || layout.link == Link::Team || is_huge(planned)) return;
  layout.shared_bytes = round_up(layout.shared_bytes, kVectorBytes);
  for (const Value loop : find_all(planned.body, Op::For)) {
    std::int64_t taken = 0;
    for (const Value load : foreseeable_loads(planned, loop)) {
      const Line cols = layout.line(load->shape(), Axis::Cols);
      const Alignment alignment = alignment_of(planned, layout, load);
      const int pack_bytes = cols.width * bytes_of(load->dtype());
      const bool is_copyable =
          cols.width == 1 ||
          (pack_bytes >= 4 && (alignment == Alignment::Certain || alignment == Alignment::Unknown));
      const std::int64_t bytes =
          round_up(std::int64_t{std::max(pack_bytes, 4)} * cols.slots *
                       layout.line(load->shape(), Axis::Rows).slots * layout.block_threads(),
                   kVectorBytes);
      if (!is_copyable || layout.is_streamed(load->shape()) ||
          layout.shared_bytes + (2 * (taken + bytes)) > shared_limit)
        continue;
      layout.staged[load] = std::exchange(taken, taken + bytes);
    }
    if (taken == 0) continue;
    Batch& batch = layout.batches[loop] = {1, taken};
    while (can_double(batch, loop, layout, shared_limit)) batch.trips *= 2;
    layout.stage_bytes = std::max(layout.stage_bytes, batch.trips * taken);
  }
  constexpr int kMostStages = 8;
  if (layout.stage_bytes == 0) return;
  while (layout.most_stages < kMostStages &&
         layout.shared_bytes + (layout.stage_bytes * 2 * layout.most_stages) <= shared_limit)
    layout.most_stages *= 2;
}

}  // namespace pto::jit::cuda
