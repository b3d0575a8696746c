// Sorts launches into classes that share compiled code. A class fixes unit strides, alignment,
// aliasing, which optional tensors are present, and the rough size of named tile extents; never an
// exact size, nor the grid's.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "jit/runtime/backend.hpp"
#include "jit/runtime/launch/binding.hpp"

namespace pto::jit {

/// A class knows whether tensors start, and strides step, on multiples of this.
inline constexpr int kAlignedBytes = 16;

/// One number per named extent, then one per parameter.
using ClassKey = std::span<const std::int64_t>;
using ClassKeyStorage = std::array<std::int64_t, kMaxDims + kMaxParameters>;

class Specialiser {
 public:
  explicit Specialiser(const Program& traced);

  /// Runs at every launch.
  ClassKey classify(const Binding& binding, const Sensitivity& sensitivity,
                    ClassKeyStorage& storage) const;

  /// The traced program with what `key` says recorded in its declarations, and aliases merged.
  [[nodiscard]] Program specialise(ClassKey key) const;

 private:
  void note_factor(Value factor);

  const Program& traced_;
  /// Per named extent: the elements in a 16-byte vector along it, or 0 if no tile has it.
  std::vector<int> lanes_;
  /// Per parameter: a bit for each axis that vectors would run along.
  std::vector<unsigned> vector_axes_;
};

}  // namespace pto::jit
