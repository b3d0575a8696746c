#pragma once

#include <cstdint>
#include <string_view>

namespace pto {

/// The on-chip buffers of a vector/cube core. Devices without them accept and ignore the choice.
enum class MemorySpace : std::uint8_t { Vec, Mat, Left, Right, Acc, Bias };

namespace detail {

constexpr std::string_view name_of(MemorySpace space) {
  constexpr std::string_view names[] = {"Vec", "Mat", "Left", "Right", "Acc", "Bias"};
  return names[static_cast<int>(space)];
}

}  // namespace detail
}  // namespace pto
