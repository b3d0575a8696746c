// A random kernel: its parameters, and its lines, each as C++ text and as calls of the recorder.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <fmt/core.h>

#include <pto/core/parameter.hpp>
#include <pto/lang/composites.hpp>

#include "tests/fuzz/kernels/dice.hpp"

namespace pto::fuzz {

namespace compose = detail::compose;
namespace record = detail::record;
using detail::Axis;
using detail::is_float;
using detail::name_of;
using detail::Op;
using detail::Role;
using detail::ValueId;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline double epsilon_of(DType float_type) {
  constexpr double kEpsilons[] = {0x1p-52, 0x1p-23, 0x1p-10, 0x1p-7};
  return kEpsilons[static_cast<int>(float_type)];
}

/// An extent, and its value in the launch.
struct Side {
  Extent extent = 1;
  Int length = 1;

  static Side fixed(Int length) { return {length, length}; }
  [[nodiscard]] bool is_named() const { return extent.is_named(); }
  [[nodiscard]] bool is_one() const { return extent == 1; }
  [[nodiscard]] std::string text() const {
    return is_named() ? std::string{extent.name.view()} : std::to_string(length);
  }
  friend bool operator==(const Side&, const Side&) = default;
};

/// What is known of a value's finite elements. The terms of a reduction are kept small enough for
/// it to be exact, so that every device must give the same bits whatever order it takes.
struct Bounds {
  double magnitude = kInfinity;
  double grain = 0;  ///< Each is a multiple of this.
  bool is_finite = false;
  bool has_signed_zeros = false;  ///< Whether the sign of a zero is defined.
};

/// Valid extents with the same label are equal. Mislabelling costs only a launch that fails on
/// every device.
enum Label : std::uint8_t { kUnbounded, kOne, kFirstFreeLabel };

struct Value {
  DType dtype = DType::INT64;
  Side rows = {}, cols = {};
  int valid_rows = kUnbounded, valid_cols = kUnbounded;
  Bounds bounds = {};
  bool is_scalar = false;
  int slot = -1;
  std::string name = {};

  [[nodiscard]] Int count() const { return rows.length * cols.length; }
  [[nodiscard]] bool is_fixed() const { return !rows.is_named() && !cols.is_named(); }
  [[nodiscard]] bool has_shape_of(const Value& other) const {
    return rows == other.rows && cols == other.cols && is_scalar == other.is_scalar;
  }
  [[nodiscard]] std::string shape() const { return rows.text() + ", " + cols.text(); }
  Side& side(Axis axis) { return axis == Axis::Rows ? rows : cols; }
  int& valid(Axis axis) { return axis == Axis::Rows ? valid_rows : valid_cols; }
};

struct Tolerance {
  double relative = 0, absolute = 0;
  bool checks_signs_of_zeros = false;
};

enum class Contents : std::uint8_t {
  Small,      ///< Whole numbers, or quarters, up to 8.
  Extremes,   ///< Those, with a few infinities, NaNs or integer limits.
  Masked,     ///< Those, with a stretch of -inf.
  Any,        ///< This and those below have arbitrary digits.
  Rough,      ///< Finite, with random digits, near the parameter's scale, and often repeated.
  Multiples,  ///< Whole multiples of that scale.
  Smooth,     ///< Evenly spread from -2 to 2, so that no two are equal.
};

struct Parameter {
  Role role = Role::Scalar;
  DType dtype = DType::INT64;
  std::vector<Side> shape = {};
  Contents contents = Contents::Small;
  double scale = 1;
  Tolerance tolerance = {};
  detail::Literal number = {};  ///< A scalar's.
  int same_view_as = -1;
  bool is_optional = false;
  bool is_absent = false;
  bool only_binds_extents = false;
  bool is_frozen = false;  ///< The kernel passes it through `ad::constant`.
  std::uint64_t seed = 0;  ///< Of its strides and elements.

  [[nodiscard]] bool is_written() const { return role == Role::Out || role == Role::InOut; }
  [[nodiscard]] bool has_derivative() const { return role != Role::Scalar && is_float(dtype); }
};

/// What the recorder has returned so far.
struct Trace {
  std::vector<ValueId> values;
  std::vector<detail::VariableId> variables;
  detail::Site site;

  ValueId operator[](const Value& value) const { return values[value.slot]; }
};

struct Line {
  std::string text;  ///< Empty for one that is not shown, such as a constant.
  int depth = 0;
  std::function<void(Trace&)> record;
};

/// A derivative inside a kernel, laid open to the host. The first element of the tensor `totals`
/// depends on the scalar parameter `step`, and the second is the derivative of that.
struct Probe {
  /// Not zero, so that equal inputs have parted, and sit on no kink.
  static constexpr double kStart = 0.25;

  int step, totals;
};

struct Sketch {
  std::vector<Side> dims;
  std::vector<Parameter> parameters;
  std::vector<Line> lines;
  KernelOptions options;
  int order = 0;  ///< How many times it can be derived, without too many parameters.
  std::vector<Probe> probes;
  DType coarsest_type = DType::FP64;  ///< Of the floats in a kernel that is for derivatives.
  int value_count = 0, variable_count = 0;
  /// What may be left out to make it smaller.
  std::vector<std::uint64_t> statements;
};

enum class Purpose : std::uint8_t {
  Values,            ///< Every device must give the same bits.
  Derivatives,       ///< Mostly smooth, and free to round.
  ExactDerivatives,  ///< The same, but small and all in FP64.
};

/// What a device can be asked for.
struct Abilities {
  bool has_fp64 = true;
  Int largest_tile = 1 << 14;
  Purpose purpose = Purpose::Values;
};

/// Leaving a statement out changes the others only where they used its result.
Sketch sketch_kernel(std::uint64_t seed, const Abilities& abilities,
                     const std::set<std::uint64_t>& left_out);

}  // namespace pto::fuzz
