// The types of IR values. A scalar is a [1, 1] tile, and an axis of extent 1 broadcasts.
#pragma once

#include <cstdint>

#include "jit/support.hpp"

namespace pto::jit {

/// An extent: a number, or one of the kernel's named extents.
struct Size {
  std::int64_t number = 1;
  int dim = -1;

  static Size named(int index) { return {0, index}; }
  [[nodiscard]] bool is_named() const { return dim >= 0; }
  [[nodiscard]] bool is_one() const { return number == 1; }
  friend auto operator<=>(const Size&, const Size&) = default;
};

using Shape = PerAxis<Size>;

inline bool is_scalar(const Shape& shape) { return shape.rows.is_one() && shape.cols.is_one(); }

inline bool is_fixed(const Shape& shape) {
  return !shape.rows.is_named() && !shape.cols.is_named();
}

inline Shape with_extent(Shape shape, Axis axis, Size size) {
  shape[axis] = size;
  return shape;
}

/// The shape that both broadcast to.
inline Shape joined(const Shape& a, const Shape& b) {
  return {a.rows.is_one() ? b.rows : a.rows, a.cols.is_one() ? b.cols : a.cols};
}

struct Type {
  DType dtype = DType::INT64;
  Shape shape = {};

  friend auto operator<=>(const Type&, const Type&) = default;
};

}  // namespace pto::jit
