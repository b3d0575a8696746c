// The interpreter's view of a launch's tensors. It checks every offset, and notices when two grid
// iterations race on an element.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/ref/tile.hpp"

namespace pto::jit::ref {

class Memory {
 public:
  using Operands = std::span<const Tile* const>;

  Memory(const Program& program, const std::int64_t* words);

  /// Later accesses belong to this grid iteration, numbered from 0 in row-major order.
  void enter_iteration(std::int64_t iteration) { iteration_ = iteration; }

  Tile fetch_add(Value node, Operands operands);
  Tile load(Value node, const Counts& size, Operands operands);
  void store(Value node, Operands operands);
  Tile read(Value node, Operands operands);
  void write(Value node, Operands operands);

 private:
  using Position = std::array<std::int64_t, detail::kMaxRank>;
  enum class Touch : std::uint8_t { Read, Store, Add, Max, Min };

  static constexpr std::int64_t kNobody = -1;

  /// The first iteration to touch an element, and how.
  struct History {
    std::int64_t iteration = kNobody;
    std::uint8_t touches = 0;
    bool shared = false;
  };

  struct Window {
    Position origin;
    Counts begin, end;
  };

  [[nodiscard]] const Parameter& parameter(Value node) const {
    return signature_.parameters[node->index()];
  }
  [[nodiscard]] std::int64_t size(Value node, int axis) const {
    return value_of(parameter(node).extents[axis], words_);
  }
  [[nodiscard]] Position origin(Value node, Operands operands) const;
  [[nodiscard]] bool is_inside(Value node, const Position& position, int axis) const;
  void require_inside(Value node, const Position& position, int axis) const;
  [[nodiscard]] Window window(Value node, Operands operands, const Counts& limits,
                              bool fills) const;
  void* touch(Value node, const Position& position, Touch how);
  /// Null if an index puts the element outside the tensor.
  void* touch(Value node, Operands operands, const Window& window, const Counts& element,
              Touch how);

  const Program& program_;
  const Signature& signature_;
  const std::int64_t* words_;
  std::int64_t iteration_ = kNobody;
  std::vector<std::vector<History>> histories_;
};

}  // namespace pto::jit::ref
