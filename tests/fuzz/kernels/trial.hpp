// Runs one sketch on `ref` and on another device, and compares all the memory that they leave.
#pragma once

#include <pto/host/device.hpp>

#include "tests/fuzz/kernels/sketch.hpp"

namespace pto::fuzz {

/// From best to worst.
enum class Verdict : std::uint8_t {
  Matched,
  Refused,    ///< Reverse mode does not take it. All else has matched.
  NotFinite,  ///< A derivative is infinite or NaN, and so could not be judged.
  NotSmooth,  ///< It differs by no more than a kink or a rounding can explain.
  BothFailed,
  TooLarge,  ///< It does not fit the simulated core, or has too many parameters.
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
