// The part of a stream that decides its timing: whatever leads to a branch, a loop's bounds, a
// check, or the place and size of a transfer.
#pragma once

#include <vector>

#include "backends/sim/stream.hpp"

namespace pto::jit::sim {

/// Whether the value of one input can change what runs, or for how long.
bool affects_timing(const Instruction& instruction, std::size_t input);

class Essentials {
 public:
  explicit Essentials(const Stream& stream);

  [[nodiscard]] bool includes(const Instruction& instruction) const;
  [[nodiscard]] bool reads(int tensor) const { return is_needed_[first_tensor_ + tensor]; }

 private:
  /// Visits the registers, tiles and tensors that an instruction writes.
  template <class Visit>
  void for_each_result(const Instruction& instruction, const Visit& visit) const;
  [[nodiscard]] std::size_t number_of(const Operand& storage) const;

  // Registers, tiles and tensors are numbered in that order.
  std::size_t first_tile_, first_tensor_;
  std::vector<bool> is_needed_;
};

}  // namespace pto::jit::sim
