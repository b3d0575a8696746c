#include "backends/sim/profile/recorder.hpp"

#include <algorithm>

namespace pto::jit::sim {
namespace {

thread_local Recorder* active_recorder = nullptr;

/// Below this share for the busiest pipe, waiting costs more than any pipe's work.
constexpr double kWellFed = 0.6;

/// From this share on, the pipes that load and store are mostly queueing for DDR.
constexpr double kSaturated = 0.85;

constexpr PerPipe<std::string_view> kDuties = {
    {"scalar code", "loads into Vec", "vector arithmetic", "stores from Vec", "loads into Mat",
     "moves out of Mat", "matrix products", "draining Acc", "stores from Mat"}};

std::string bottleneck_of(const Activity& total, double ddr_share, std::int64_t available_cores) {
  const auto busiest = static_cast<Pipe>(std::ranges::max_element(total.busy) - total.busy.begin());
  if (total.busy[busiest] == 0) return "No pipe had any work.";
  const double share = total.busy[busiest] / total.core_cycles;
  const std::string use = fmt::format("{} ({}) is busy {:.0f}% of the time", label(busiest),
                                      kDuties[busiest], 100 * share);
  if (ddr_share >= kSaturated)
    return fmt::format("Bound by DDR, which is busy {:.0f}% of the time; {}, on {} of {} cores.",
                       100 * ddr_share, use, total.cores, available_cores);
  return fmt::format("{}, on {} of {} cores.",
                     share >= kWellFed
                         ? "Bound by one pipe: " + use
                         : "Bound by pipes waiting for one another: even the busiest, " + use,
                     total.cores, available_cores);
}

void activate(Recorder* recorder) {
  active_recorder = recorder;
  PutOffWork::current = recorder != nullptr ? recorder->backlog() : nullptr;
}

}  // namespace

Recorder::Recorder(const pto::sim::ProfileOptions& options)
    : outer_(active_recorder),
      keeps_events_(options.timeline || !options.trace.empty() || !options.report.empty()) {
  if (outer_ != nullptr && outer_->backlog_) outer_->backlog_->settle_all();
  if (options.timing_only) backlog_.emplace();
  activate(this);
}

Recorder::~Recorder() { activate(outer_); }

Recorder* Recorder::current() { return active_recorder; }

void Recorder::add_memory_map(const Stream& stream) {
  for (const TileInfo& tile : stream.tiles)
    profile_.memory_map.push_back(
        {static_cast<MemorySpace>(tile.space),
         tile.name,
         tile.address,
         tile.bytes,
         instructions_ + tile.first,
         instructions_ + tile.last,
         {tile.site.file != nullptr ? tile.site.file : "", tile.site.line}});
  for_each_instruction(stream.body, [&](const Instruction& instruction) {
    instructions_ += is_flag(instruction) ? 0 : 1;
  });
}

void Recorder::add(const Stream& stream, const Machine& machine, Activity launch) {
  if (machine_ != nullptr && machine_ != &machine)
    fail(stream.signature->kernel, Site{"profile"},
         "one profile covers one machine, but this launch is on {} and an earlier one was on {}",
         machine.name, machine_->name);
  machine_ = &machine;
  // The widest launch is the one that the count of cores is about.
  if (launch.cores > total_.cores)
    available_cores_ = stream.uses_cube ? machine.cube_cores : machine.vector_cores;
  if (std::ranges::find(profile_.kernels, stream.signature->kernel) == profile_.kernels.end())
    profile_.kernels.push_back(stream.signature->kernel);
  add_memory_map(stream);

  for (pto::sim::Event& event : launch.events) {
    event.start += total_.cycles;
    profile_.timeline.push_back(std::move(event));
  }
  total_.cycles += launch.cycles;
  total_.core_cycles += launch.core_cycles;
  total_.memory += launch.memory;
  profile_.launch_cycles += machine.launch_cycles;
  const bool uses_vec = std::ranges::count(stream.tiles, Space::Vec, &TileInfo::space) > 0;
  if (uses_vec || !stream.uses_cube)
    profile_.vector_cores = std::max(profile_.vector_cores, launch.cores * stream.vector_cores);
  total_.cores = std::max(total_.cores, launch.cores);
  std::ranges::transform(total_.busy, launch.busy, total_.busy.begin(), std::plus{});
  for (const auto& [path, bytes] : launch.bytes) total_.bytes[path] += bytes;
}

pto::sim::Profile Recorder::finish(const Site& site) {
  if (machine_ == nullptr)
    fail({}, site, "nothing was launched on a simulated device; launch on Device{{\"sim\"}}");
  const Machine& machine = *machine_;
  profile_.machine = machine.name;
  profile_.timing_model = machine.timing_model;
  profile_.constants = machine.constants;
  profile_.cycles = total_.cycles;
  profile_.seconds = total_.cycles / (machine.clock_ghz * 1e9);
  profile_.cores = total_.cores;
  const MemoryUse& memory = total_.memory;
  profile_.ddr_bytes = memory.ddr_bytes;
  if (memory.ddr_bytes > 0)
    profile_.ddr_share = static_cast<double>(memory.ddr_bytes) /
                         machine.memory.ddr_bytes_per_cycle /
                         std::max(total_.cycles - profile_.launch_cycles, 1.0);
  if (memory.lines_read > 0)
    profile_.l2_hit_share =
        static_cast<double>(memory.lines_found) / static_cast<double>(memory.lines_read);
  profile_.bottleneck = bottleneck_of(total_, profile_.ddr_share, available_cores_);

  for (int pipe = 0; pipe < kPipeCount; ++pipe)
    if (const double busy = total_.busy.at(pipe); busy > 0)
      profile_.pipes.push_back({std::string{kPipeNames[pipe]}, busy, busy / total_.core_cycles});
  for (const auto& [path, bytes] : total_.bytes)
    profile_.traffic.push_back(
        {std::string{label(path.first)}, std::string{label(path.second)}, bytes});
  for (int buffer = 0; buffer < kBufferCount; ++buffer) {
    pto::sim::BufferUse use{static_cast<MemorySpace>(buffer), 0, machine.buffers.at(buffer).bytes};
    for (const pto::sim::Allocation& tile : profile_.memory_map)
      if (tile.space == use.space)
        use.peak_bytes = std::max(use.peak_bytes, tile.address + tile.bytes);
    if (use.peak_bytes > 0) profile_.buffers.push_back(use);
  }
  return std::move(profile_);
}

}  // namespace pto::jit::sim
