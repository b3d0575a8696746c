// Checks a launch's arguments against the signature and lays them out as words. It runs at every
// launch, so it allocates nothing.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <pto/host/launch.hpp>

#include "jit/ir/signature.hpp"

namespace pto::jit {

struct Binding {
  std::array<std::int64_t, kMaxWords> words;
  /// For each parameter, the first that is the same view, where one of them is an output.
  std::array<std::uint8_t, kMaxParameters> storage;

  /// Throws, before anything has been written, if an argument breaks a rule.
  Binding(const Signature& signature, const Queue& queue,
          std::span<const detail::Argument> arguments);
};

}  // namespace pto::jit
