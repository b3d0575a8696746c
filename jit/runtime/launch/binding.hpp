// Checks a launch's arguments against the signature and lays them out as words. It runs at every
// launch, so it allocates nothing.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <span>

#include <pto/host/launch.hpp>

#include "jit/ir/signature.hpp"

namespace pto::jit {

class LineAccesses;

struct Binding {
  std::array<std::int64_t, kMaxWords> words;
  /// For each parameter, the first that is the same view, where one of them is an output.
  std::array<std::uint8_t, kMaxParameters> storage;

  /// For each tensor that a stage may copy, its contiguous axis; -1 for any other parameter.
  std::array<std::int8_t, kMaxParameters> transposed_axis;
  /// Only an input that will be copied may overlap an output.
  std::bitset<kMaxParameters> is_overwritten;

  /// Throws, before anything has been written, if an argument breaks a rule. Without `lines`, no
  /// input is copied.
  Binding(const Signature& signature, const Queue& queue,
          std::span<const detail::Argument> arguments, const LineAccesses* lines = nullptr);
};

}  // namespace pto::jit
