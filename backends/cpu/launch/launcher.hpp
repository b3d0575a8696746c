// Runs a compiled kernel's grid: on the calling thread if it is small, and else on all.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/compile/compiler.hpp"
#include "jit/ir/host_value.hpp"
#include "jit/runtime/backend.hpp"

namespace pto::jit::cpu {

class Launcher final : public Executable {
 public:
  Launcher(const Program& planned, LoadedCode code);
  void launch(const std::int64_t* words, const Queue& queue) override;

 private:
  /// A sweep, a product or one scalar step, repeated by the loops around it within one iteration.
  struct Work {
    Shape domain;
    std::vector<HostValue> trip_counts;
    bool has_segments = false;

    [[nodiscard]] double elements(const std::int64_t* words) const;
  };

  void run_grid(const std::int64_t* words) const;
  void collect_work(const Program& planned, const Region& region,
                    const std::vector<HostValue>& trip_counts);
  [[nodiscard]] std::int64_t count_parts(const std::int64_t* words, std::int64_t iterations) const;
  /// Whether it is sooner done by taking the iterations in turn, and sharing their rows' segments.
  [[nodiscard]] bool shares_rows(const std::int64_t* words, std::int64_t iterations) const;

  LoadedCode code_;
  FaultTable faults_;
  std::string kernel_;
  bool prints_;
  std::size_t most_spilled_;
  std::optional<HostValue> grid_size_;
  std::vector<Work> work_;
};

}  // namespace pto::jit::cpu
