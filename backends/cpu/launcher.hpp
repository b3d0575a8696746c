// Runs a compiled kernel's grid: on the calling thread if it is small, else on OpenMP's threads,
// which a host application such as PyTorch then shares.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "backends/cpu/compiler.hpp"
#include "jit/runtime/backend.hpp"
#include "jit/runtime/host_value.hpp"

namespace pto::jit::cpu {

int thread_count();
/// Pulls a share of `memory` through the caches of each thread.
void touch_from_every_core(std::span<unsigned char> memory);

class Launcher final : public Executable {
 public:
  Launcher(const Program& planned, LoadedCode code);
  void launch(const std::int64_t* words, const Queue& queue) override;

 private:
  /// Work inside the grid: a sweep, a product or one scalar step, repeated by the loops around it.
  struct Work {
    Shape domain;
    std::vector<HostValue> trip_counts;
  };

  void collect_work(const Region& region, const std::vector<HostValue>& trip_counts);
  [[nodiscard]] std::int64_t count_parts(const std::int64_t* words) const;
  /// Whether the segments of a row occupy more threads than the iterations of the grid would.
  [[nodiscard]] bool shares_rows(const std::int64_t* words) const;

  LoadedCode code_;
  FaultTable faults_;
  std::string kernel_;
  bool prints_;
  std::optional<HostValue> grid_size_;
  std::vector<Work> work_;
  std::set<Size> segmented_;  ///< The lengths of the sweeps that run in segments.
};

}  // namespace pto::jit::cpu
