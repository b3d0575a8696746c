// What a kernel declares for each parameter, and what a launch supplies for it.
#pragma once

#include <array>
#include <cstdint>

#include <pto/core/element.hpp>
#include <pto/core/extent.hpp>

namespace pto {

/// Per-kernel choices. They are part of the cache key.
struct KernelOptions {
  /// Lets a GPU use its hardware approximations of FP32 exp, exp2, log, tanh, sin and cos.
  bool approximate_functions = false;
  /// Lets a vector/cube core load a loop's next trip while it computes this one, where both fit.
  bool double_buffering = true;
  /// Lets a GPU round the factors of an FP32 product to TF32, and multiply them on tensor cores.
  bool tf32 = false;
  /// How many of a GPU's warps share the rows of a matrix product. Zero lets the compiler choose.
  int warps = 0;
  /// How many trips of a loop a GPU loads a product's factors ahead. Zero lets the compiler choose.
  int stages = 0;
};

namespace detail {

enum class Role : std::uint8_t { Scalar, In, Out, InOut };

struct ParameterType {
  Role role = Role::Scalar;
  DType dtype = DType::FP32;
  int rank = 0;
  std::array<Extent, kMaxRank> extents{};
  bool is_optional = false;
};

}  // namespace detail
}  // namespace pto
