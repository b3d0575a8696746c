// Runs one sketch on `ref` and on another device, and compares all the memory that they leave.
#pragma once

#include <pto/host/device.hpp>

#include "tests/fuzz/kernels/sketch.hpp"

namespace pto::fuzz {

enum class Verdict : std::uint8_t {
  Matched,
  BothFailed,
  Refused,  ///< It does not fit the simulated core.
  Wrong,
  Crashed,
};

struct Outcome {
  Verdict verdict;
  std::string detail = {};
};

Outcome try_sketch(const Sketch& sketch, const Device& device);

/// As C++, with its launch in comments. Errors name its lines by these numbers.
std::string to_string(const Sketch& sketch);

}  // namespace pto::fuzz
