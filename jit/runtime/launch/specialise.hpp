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
#include "jit/stages/factor_reads.hpp"
#include "jit/stages/line_accesses.hpp"

namespace pto::jit {

/// One number per named extent, then one per parameter.
using ClassKey = std::span<const std::int64_t>;
using ClassKeyStorage = std::array<std::int64_t, kMaxDims + kMaxParameters>;

class Specialiser {
 public:
  explicit Specialiser(const Program& traced);

  [[nodiscard]] Binding bind(const Queue& queue,
                             std::span<const detail::Argument> arguments) const {
    return {*traced_.signature, queue, arguments, &line_accesses_};
  }

  /// Runs at every launch.
  ClassKey classify(const Binding& binding, const Sensitivity& sensitivity,
                    ClassKeyStorage& storage) const;

  /// Those of `program`, with what `key` says recorded in them. The program is the traced one, or
  /// what that comes to when some tensors are absent.
  [[nodiscard]] Declarations declare(const Program& program, ClassKey key) const;
  /// `program` with those declarations, and aliases merged.
  [[nodiscard]] Program specialise(const Program& program, ClassKey key) const;

 private:
  Specialiser(const Program& traced, const std::optional<Program>& looped);

  void note_tensor_extent(Value access, int axis);
  void note_factor(Value factor);

  const Program& traced_;
  LineAccesses line_accesses_;
  FactorReads factor_reads_;
  /// Per named extent: the elements in a 16-byte vector along it, or 0 if no tile has it.
  std::vector<int> lanes_;
  /// Likewise for the rows of a tensor that tiles walk along.
  std::vector<int> tensor_lanes_;
  /// Per parameter: a bit for each axis that vectors would run along.
  std::vector<unsigned> vector_axes_;
  /// Likewise for each axis that the rows of a tile run along.
  std::vector<unsigned> row_axes_;
};

}  // namespace pto::jit
