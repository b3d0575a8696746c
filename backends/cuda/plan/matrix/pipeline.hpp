// How factors reach the tensor cores and results leave them, and the shared memory that takes.
#pragma once

#include <algorithm>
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
  int map = -1;           ///< Its place among the tensor maps, if TMA fills it.
  int driver = -1;        ///< The producer warp that fills it alone, or none if they all do.
  bool is_swept = false;  ///< A sweep reads it, and no product.
};

/// See device/outlet.cuh.
struct Outlet {
  Type type;
  std::int64_t start = 0;
};

/// How blocks get their iterations.
enum class Dealing : std::uint8_t {
  ByHardware,  ///< A block starts for each.
  InTurn,      ///< Blocks stay, and take equal shares.
  ByTickets,   ///< Blocks stay, and draw the next when they are ready for it.
};

struct Pipeline {
  std::vector<std::pair<Value, Buffer>> loaded;
  std::map<int, Buffer> computed;  ///< By variable.
  std::map<int, Outlet> outlets;   ///< By tensor.
  std::vector<TensorMap> maps;

  /// What the producer warps run. Without them the group loads its own panels.
  std::optional<NodeMap<bool>> producer_code;
  int producer_warps = 0;
  /// How many blocks must have room on a multiprocessor.
  int neighbours = 1;
  /// The most that each thread can start with.
  int launch_registers = 0;
  /// Registers for each thread of the group and of the producers, if the two are to differ.
  int group_registers = 0;
  int producer_registers = 0;

  Dealing dealing = Dealing::ByHardware;
  std::int64_t tickets = 0;  ///< Where device/tickets.cuh is in shared memory.
  std::int64_t shared_bytes = 0;

  /// The producer warps that have a ring to fill.
  [[nodiscard]] int busy_producers() const {
    int busy = 0;
    for (const auto& [load, buffer] : loaded)
      busy = std::max(busy, buffer.driver < 0 ? producer_warps : buffer.driver + 1);
    return busy;
  }

  [[nodiscard]] bool runs_ahead() const {
    return std::ranges::any_of(loaded, [](const auto& load) { return load.second.stages > 1; });
  }

  [[nodiscard]] const Buffer* buffer_of(Value factor) const;
  /// A factor as its product sees it; nothing if it is in registers. `side` is 0 for the left.
  [[nodiscard]] std::optional<PanelLayout> panel_of(Value product, int side) const;
  /// Whether this store of a sweep goes through its tensor's outlet.
  [[nodiscard]] bool has_outlet(Value store) const;
};

/// Nothing if the panels cannot fit in shared memory.
std::optional<Pipeline> plan_pipeline(const Program& planned, const Layout& layout,
                                      const Target& target, const KernelOptions& options);

}  // namespace pto::jit::cuda
