// How factors reach the tensor cores and results leave them, and the shared memory that takes.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backends/cuda/plan/layout.hpp"
#include "backends/cuda/plan/matrix/tensor_map.hpp"

namespace pto::jit::cuda {

/// The slots of one LoadPanel, or the one slot of a computed factor.
struct Buffer {
  PanelLayout panel;
  int stages = 1;
  std::int64_t start = 0;
  std::int64_t barriers = 0;
  int map = -1;  ///< Its place among the tensor maps, if the copy engine fills it.
};

/// See device/outlet.cuh.
struct Outlet {
  Type type;
  std::int64_t start = 0;
};

struct Pipeline {
  std::vector<std::pair<Value, Buffer>> loaded;
  std::map<int, Buffer> computed;  ///< By variable.
  std::map<int, Outlet> outlets;   ///< By tensor.
  std::vector<TensorMap> maps;

  /// What the producer warps run. Without them the group loads its own panels.
  std::optional<NodeMap<bool>> foreseeable;
  int producer_warps = 0;
  /// The most that each thread can start with.
  int launch_registers = 0;
  /// Registers for each thread of the group and of the producers, if the two are to differ.
  int group_registers = 0;
  int producer_registers = 0;

  /// Whether blocks stay, each taking an equal share of the grid.
  bool is_persistent = false;
  std::int64_t shared_bytes = 0;

  [[nodiscard]] const Buffer* buffer_of(Value factor) const;
  /// Whether this store of a sweep goes through its tensor's outlet.
  [[nodiscard]] bool has_outlet(Value store) const;
};

/// Nothing if the panels cannot fit in shared memory.
std::optional<Pipeline> plan_pipeline(const Program& planned, const Layout& layout,
                                      const Target& target, const KernelOptions& options);

}  // namespace pto::jit::cuda
