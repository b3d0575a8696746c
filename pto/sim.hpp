// Profiles of launches on the simulated vector/cube core, `Device{"sim"}`. Every cycle count is an
// estimate. docs/simulator.md sets some beside measurements of a chip.
#pragma once

#include <cstdint>
#include <functional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include <pto/core/memory_space.hpp>

namespace pto::sim {

/// One entry of the machine's description.
struct Constant {
  std::string name;
  std::string value;
  bool published = false;
  bool fitted = false;  ///< To published measurements. A constant that is neither is assumed.
};

struct SourceLine {
  std::string file;
  std::uint32_t line = 0;
};

struct PipeUse {
  std::string name;
  double busy_cycles = 0;  ///< Summed over the cores.
  double busy_share = 0;   ///< Of the time that those cores ran, from 0 to 1.
};

/// The bytes that all cores moved along one path, such as "DDR" to "Vec".
struct Traffic {
  std::string from, to;
  std::int64_t bytes = 0;
};

struct BufferUse {
  MemorySpace space = MemorySpace::Vec;
  std::int64_t peak_bytes = 0;
  std::int64_t capacity = 0;
};

/// One instruction on one pipe of one core.
struct Event {
  int core = 0;
  std::string pipe;
  std::string name;
  double start = 0;
  double cycles = 0;
  SourceLine source;
};

/// Where a tile lies, and the first and last instruction of the listing that need it there.
struct Allocation {
  MemorySpace space = MemorySpace::Vec;
  std::string name;
  std::int64_t address = 0;
  std::int64_t bytes = 0;
  int first = 0;
  int last = 0;
  SourceLine source;
};

/// Several launches are laid end to end.
struct Profile {
  std::vector<std::string> kernels;
  std::string machine;
  std::string timing_model;
  std::vector<Constant> constants;

  double cycles = 0;  ///< From the launch until its last result has reached DDR.
  double seconds = 0;
  int cores = 0;  ///< That had work.
  std::string bottleneck;
  std::vector<PipeUse> pipes;
  std::vector<Traffic> traffic;
  std::vector<BufferUse> buffers;
  std::vector<Allocation> memory_map;
  std::vector<Event> timeline;  ///< Empty unless ProfileOptions asks for it, a trace or a report.

  double launch_cycles = 0;    ///< The part of `cycles` before any core has started.
  int vector_cores = 0;        ///< That had work, alone or beside a cube core.
  std::int64_t ddr_bytes = 0;  ///< What DDR itself carried. L2 served the rest of the `traffic`.
  double ddr_share = 0;        ///< Of the time after the launch, how much DDR worked.
  double l2_hit_share = 0;     ///< Of the cache lines that tiles were loaded from.

  // Each of these is zero for something that the launches did not use.
  [[nodiscard]] double busy_share(std::string_view pipe) const;
  [[nodiscard]] std::int64_t bytes_moved(std::string_view from, std::string_view to) const;
  [[nodiscard]] std::int64_t peak_bytes(MemorySpace space) const;

  /// A few lines for a terminal.
  [[nodiscard]] std::string summary() const;
};

struct ProfileOptions {
  std::string trace = {};   ///< Where to write a trace that Perfetto opens.
  std::string report = {};  ///< Where to write a self-contained HTML report.
  bool timeline = false;    ///< Keep every event, even if neither file is wanted.
  /// Computes only what control flow and addresses need. The profile is the same, but afterwards
  /// the outputs hold no results.
  bool timing_only = false;
};

/// Runs `launches`, and profiles what it launches from this thread on one simulated device.
Profile profile(const std::function<void()>& launches, const ProfileOptions& options = {},
                std::source_location here = std::source_location::current());

}  // namespace pto::sim
