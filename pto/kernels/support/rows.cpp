#include <pto/kernels/support/rows.hpp>

namespace pto::detail::rows {

std::optional<std::int64_t> row_stride(const Layout& layout) {
  std::optional<std::int64_t> stride;
  std::int64_t rows_within = 1;
  for (int axis = static_cast<int>(layout.shape.size()) - 2; axis >= 0; --axis) {
    if (layout.shape[axis] == 1) continue;
    if (!stride) stride = layout.strides[axis];
    if (layout.strides[axis] != *stride * rows_within) return std::nullopt;
    rows_within *= layout.shape[axis];
  }
  return stride.value_or(0);
}

std::int64_t count_rows(const Dimensions& shape) {
  std::int64_t rows = 1;
  for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis) rows *= shape[axis];
  return rows;
}

Layout Folding::as_matrix(const Layout& layout) {
  Layout matrix = layout;
  matrix.shape = {count_rows(layout.shape), layout.shape.back()};
  matrix.strides = {row_stride(layout).value(), layout.strides.back()};
  return matrix;
}

Index Row::count(bool is_flat) {
  return is_flat ? size(N) : Index{size(A) * size(B) * size(C) * size(N)};
}

Row::Row(const Index& number, bool is_flat) : at_{0, 0, 0, number} {
  if (is_flat) return;
  constexpr std::array<Extent, kMaxRank - 1> kExtents = {A, B, C, N};
  for (std::size_t axis = kExtents.size() - 1; axis > 0; --axis) {
    at_[axis - 1] = at_[axis] / size(kExtents[axis]);
    at_[axis] -= at_[axis - 1] * size(kExtents[axis]);
  }
}

}  // namespace pto::detail::rows
