#include "backends/cuda/plan/matrix/pipeline.hpp"

#include <algorithm>

#include "backends/cuda/plan/matrix/producer_code.hpp"
#include "backends/cuda/plan/packs.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit::cuda {
namespace {

/// A small group leaves room for other blocks. A large one has its multiprocessor to itself.
constexpr int kSmallGroupStages = 4;
constexpr int kLargeGroupStages = 6;
/// Enough of a loop's panels in flight to hide the latency of memory.
constexpr std::int64_t kEnoughAhead = 128 << 10;
constexpr int kBarrierBytesPerSlot = 16;
constexpr int kTicketBytes = 64;
/// What one thread of each warpgroup has between them.
constexpr int kRegistersPerLane = 512;
/// Tiles of up to this many registers leave room without taking any from the producers.
constexpr int kModestRegisters = 64;

constexpr int kProducerRegisters = 56;
constexpr int kFewerProducerRegisters = 32;
/// With more than this in tiles, it is better that the producers spill than the group.
constexpr int kCrowdedRegisters = 192;
constexpr int kFewestProducerRegisters = 24;

/// Registers are given out eight at a time.
int share_of(int registers, int warpgroups) { return registers / warpgroups / 8 * 8; }

/// How often one run through `region` can touch a tensor; 2 stands for more. Only one arm of a
/// branch runs.
int count_accesses(const Region& region, int tensor) {
  int count = 0;
  for (const Value node : region.nodes) {
    int inside = is_access(node->op) && node->index() == tensor ? 1 : 0;
    for (const Region& inner : node->regions)
      inside = std::max(inside, count_accesses(inner, tensor));
    count += node->op == Op::For ? 2 * inside : inside;
  }
  return std::min(count, 2);
}

std::int64_t outlet_bytes(const Type& type) {
  constexpr int kPadding = 8;
  return type.shape.rows.number * (type.shape.cols.number + kPadding) * bytes_of(type.dtype);
}

class PipelinePlanner {
 public:
  PipelinePlanner(const Program& program, const Layout& layout, const Target& target,
                  const KernelOptions& options)
      : program_(program),
        layout_(layout),
        fragments_(layout.fragments),
        target_(target),
        options_(options) {}

  std::optional<Pipeline> plan() {
    const int wanted_stages = options_.stages;
    find_buffers();
    if (!plan_.loaded.empty()) plan_.producer_code = find_producer_code(program_);
    if (plan_.producer_code) assign_producers();
    plan_.launch_registers = share_of(
        kRegistersPerLane,
        static_cast<int>(ceil_div(fragments_.warps + plan_.producer_warps, kWarpgroupWarps)));
    if (target_.has_hopper_units()) find_outlets();
    plan_.dealing = choose_dealing();
    if (needs_neighbours() && wanted_stages == 0) plan_.neighbours = count_neighbours();
    const int usual = fragments_.warps > kWarpgroupWarps ? kLargeGroupStages : kSmallGroupStages;
    const int wanted = wanted_stages > 0 ? wanted_stages : usual;
    int stages = deepest_that_fits(wanted);
    // A block with one share of a sum has no next tile for an outlet to overlap.
    if (stages < wanted && (wanted_stages > 0 || stages < 2 || program_.has_even_shares ||
                            (plan_.neighbours == 1 && stages * trip_bytes() < kEnoughAhead))) {
      plan_.outlets.clear();
      stages = deepest_that_fits(wanted);
    }
    if (stages == 0) return std::nullopt;
    return std::move(plan_);
  }

 private:
  /// One warpgroup that computes its factors waits for each product, so other blocks must fill in.
  [[nodiscard]] bool needs_neighbours() const {
    const auto computes_factor = [&](Value product) {
      return std::ranges::any_of(product->operands,
                                 [](Value factor) { return factor->op == Op::Get; });
    };
    return fragments_.warps <= kWarpgroupWarps &&
           std::ranges::any_of(find_all(program_.body, Op::Accumulate), computes_factor);
  }

  /// As many as have registers, and room for two stages. A block's warps are dealt out to the four
  /// quarters of a multiprocessor, which have registers of their own.
  int count_neighbours() {
    constexpr int kMostNeighbours = 4;
    constexpr int kOtherRegisters = 48;
    const auto fit = [&](int blocks) {
      const std::int64_t warps = std::int64_t{blocks} * (fragments_.warps + plan_.producer_warps);
      return share_of(kRegistersPerLane, static_cast<int>(ceil_div(warps, kWarpgroupWarps))) >=
                 fragments_.registers + kOtherRegisters &&
             place(2) <= room_among(blocks);
    };
    int blocks = kMostNeighbours;
    while (blocks > 1 && !fit(blocks)) --blocks;
    return blocks;
  }

  /// The driver keeps some shared memory for each block.
  [[nodiscard]] std::int64_t room_among(int blocks) const {
    return ((target_.shared_bytes + kPanelAlignment) / blocks) - kPanelAlignment;
  }

  [[nodiscard]] Dealing choose_dealing() const {
    bool is_uneven = false;
    walk(program_.body, [&](Value node) {
      if (node->op != Op::For && node->op != Op::If) return;
      const Value decider = node->operands[node->op == Op::For ? 1 : 0];
      walk(node,
           [&](Value inner) { is_uneven |= inner->op == Op::Accumulate && decider->depth > 0; });
    });
    if (!is_uneven || program_.has_even_shares) return Dealing::InTurn;
    // A producer draws the tickets, so it must run the grid.
    const bool can_draw = target_.has_mail && parallel_iterations(program_) != nullptr &&
                          plan_.producer_code &&
                          (*plan_.producer_code)[find_all(program_.body, Op::Grid)[0]];
    return can_draw ? Dealing::ByTickets : Dealing::ByHardware;
  }

  void find_buffers() {
    for (const Value read : find_all(program_.body, Op::ReadPanel))
      if (const Value load = read->operands[0]; plan_.buffer_of(load) == nullptr)
        plan_.loaded.emplace_back(load,
                                  Buffer{.panel = lay_out_swept_panel(load), .is_swept = true});
    for (const Value product : find_all(program_.body, Op::Accumulate)) {
      for (const Axis depth : {Axis::Cols, Axis::Rows}) {
        const Value factor = product->operands[depth == Axis::Cols ? 0 : 1];
        const bool is_turned = depth == Axis::Rows && product->attributes.transposes_right;
        if (is_turned || plan_.buffer_of(factor) != nullptr) continue;
        const Buffer buffer{lay_out_panel(factor, depth, fragments_)};
        if (factor->op == Op::LoadPanel)
          plan_.loaded.emplace_back(factor, buffer);
        else if (fragments_.shared_factors.contains(factor->index()))
          plan_.computed.emplace(factor->index(), buffer);
      }
    }
    for (const Value loop : find_all(program_.body, Op::For))
      for (const Value load : find_all(loop->regions[0], Op::LoadPanel)) in_loops_.insert(load);
  }

  void assign_producers() {
    for (auto& [load, buffer] : plan_.loaded) {
      if (buffer.panel.is_line()) continue;
      std::optional<TensorMap> map = map_tensor(program_, load, buffer.panel);
      if (!map || !target_.has_hopper_units() || plan_.maps.size() == kMostTensorMaps) continue;
      buffer.map = static_cast<int>(plan_.maps.size());
      buffer.panel.rounds_to_tf32 =
          options_.tf32 && load->dtype() == DType::FP32 && !buffer.is_swept;
      map->panel = buffer.panel;
      plan_.maps.push_back(*map);
    }
    const auto takes_one_warp = [](const auto& load) {
      return load.second.map >= 0 || load.second.panel.is_line();
    };
    const int warpgroups = fragments_.warps / kWarpgroupWarps;
    const bool shifts_registers =
        target_.has_hopper_units() && warpgroups > 1 && fragments_.registers > kModestRegisters;
    plan_.producer_warps = std::ranges::all_of(plan_.loaded, takes_one_warp) && !shifts_registers
                               ? std::min(static_cast<int>(plan_.loaded.size()),
                                          needs_neighbours() ? 1 : kWarpgroupWarps)
                               : kWarpgroupWarps;
    // Rings in loops are the busy ones, so they are dealt out first.
    int drivers = 0;
    for (const bool in_loop : {true, false})
      for (auto& load : plan_.loaded)
        if (takes_one_warp(load) && in_loops_.contains(load.first) == in_loop)
          load.second.driver = drivers++ % plan_.producer_warps;
    if (!shifts_registers) return;
    const int all = share_of(kRegistersPerLane, warpgroups + 1) * (warpgroups + 1);
    int spared = warpgroups == 2 ? kProducerRegisters : kFewerProducerRegisters;
    if (warpgroups == 2 && fragments_.registers > kCrowdedRegisters &&
        std::ranges::all_of(plan_.loaded, takes_one_warp))
      spared = kFewestProducerRegisters;
    plan_.group_registers = share_of(all - spared, warpgroups);
    plan_.producer_registers = all - (warpgroups * plan_.group_registers);
  }

  /// Nothing orders TMA's writes, so the store must be its tensor's only access.
  void find_outlets() {
    std::vector<Value> candidates;
    for (const Value store : find_all(program_.body, Op::Store)) {
      const Shape& shape = store->shape();
      const int lanes = kVectorBytes / bytes_of(store->dtype());

      if (fragments_.extents.rows.contains(shape.rows) &&
          fragments_.extents.cols.contains(shape.cols) && shape.cols.number % kFragment == 0 &&
          (lanes == 4 || lanes == 8) && !program_.is_scratch(store->index()) &&
          has_aligned_packs(program_, store, Axis::Cols, lanes) &&
          count_accesses(program_.body, store->index()) == 1)
        candidates.push_back(store);
    }
    // A tensor stored in either arm of a branch must suit the outlet in both.
    for (const Value store : candidates) plan_.outlets[store->index()] = {store->type};
    for (const Value store : find_all(program_.body, Op::Store))
      if (std::ranges::find(candidates, store) == candidates.end())
        plan_.outlets.erase(store->index());
  }

  [[nodiscard]] std::int64_t trip_bytes() const {
    std::int64_t bytes = 0;
    for (const auto& [load, buffer] : plan_.loaded)
      if (in_loops_.contains(load)) bytes += buffer.panel.bytes();
    return bytes;
  }

  /// Leaves that many stages placed; zero if not even one fits.
  int deepest_that_fits(int stages) {
    while (stages > 0 && place(stages) > room_among(plan_.neighbours)) --stages;
    return stages;
  }

  std::int64_t place(int stages) {
    std::int64_t& end = plan_.shared_bytes = round_up(layout_.shared_bytes, kPanelAlignment);
    const auto take = [&](std::int64_t bytes) { return std::exchange(end, end + bytes); };
    for (auto& [load, buffer] : plan_.loaded) {
      // A panel outside the loops is loaded for the next tile while this one's result is stored.
      const bool is_ring = in_loops_.contains(load) || (in_loops_.empty() && load->depth > 0);
      buffer.stages = plan_.producer_code && is_ring ? stages : 1;
      if (!buffer.panel.is_line()) buffer.start = take(buffer.stages * buffer.panel.bytes());
    }
    for (auto& [variable, buffer] : plan_.computed) buffer.start = take(buffer.panel.bytes());
    for (auto& [load, buffer] : plan_.loaded)
      if (buffer.panel.is_line()) buffer.start = take(buffer.stages * buffer.panel.bytes());
    for (auto& [tensor, outlet] : plan_.outlets) outlet.start = take(outlet_bytes(outlet.type));
    for (auto& [load, buffer] : plan_.loaded)
      buffer.barriers = take(std::int64_t{buffer.stages} * kBarrierBytesPerSlot);
    if (plan_.dealing == Dealing::ByTickets) plan_.tickets = take(kTicketBytes);
    return end;
  }

  const Program& program_;
  const Layout& layout_;
  const Fragments& fragments_;
  const Target& target_;
  const KernelOptions& options_;
  std::set<Value> in_loops_;

  Pipeline plan_;
};

}  // namespace

const Buffer* Pipeline::buffer_of(Value factor) const {
  if (factor->op == Op::Get) {
    const auto found = computed.find(factor->index());
    return found != computed.end() ? &found->second : nullptr;
  }
  const auto found = std::ranges::find(loaded, factor, &std::pair<Value, Buffer>::first);
  return found != loaded.end() ? &found->second : nullptr;
}

std::optional<PanelLayout> Pipeline::panel_of(Value product, int side) const {
  const Buffer* buffer = buffer_of(product->operands[side]);
  if (buffer == nullptr) return std::nullopt;
  PanelLayout panel = buffer->panel;
  if (side == 1 && product->attributes.transposes_right)
    panel.is_along_depth = !panel.is_along_depth;
  return panel;
}

bool Pipeline::has_outlet(Value store) const {
  const auto found = store->op == Op::Store ? outlets.find(store->index()) : outlets.end();
  return found != outlets.end() && found->second.type == store->type &&
         is_whole(store, Axis::Rows) && is_whole(store, Axis::Cols);
}

std::optional<Pipeline> plan_pipeline(const Program& planned, const Layout& layout,
                                      const Target& target, const KernelOptions& options) {
  if (layout.fragments.warps > 0) return PipelinePlanner{planned, layout, target, options}.plan();
  Pipeline none;
  none.shared_bytes = layout.shared_bytes;
  return none;
}

}  // namespace pto::jit::cuda
