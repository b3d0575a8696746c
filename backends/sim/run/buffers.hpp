// The on-chip buffers of one core. They start as poison, and know which bytes have been written.
// Vector cores that run in step are kept as one Vec, in which each address is that many bytes.
#pragma once

#include <vector>

#include "backends/sim/run/view.hpp"

namespace pto::jit::sim {

/// Every bit set: NaN in each float type.
inline constexpr std::byte kPoison{0xff};

class Buffers {
 public:
  Buffers(const Stream& stream, const Machine& machine);

  // Each throws a Violation for a tile that is misaligned or reaches outside its buffer.
  /// Also throws if any of the tile has never been written.
  View read(const Operand& tile);
  View write(const Operand& tile);

 private:
  struct Contents {
    std::vector<std::byte> bytes;
    std::vector<unsigned char> written;
  };

  View locate(const Operand& tile);
  [[nodiscard]] std::int64_t width_of(Space space) const {
    return space == Space::Vec ? vector_cores_ : 1;
  }

  const Machine& machine_;
  int vector_cores_;
  PerBuffer<Contents> contents_;
};

}  // namespace pto::jit::sim
