#include "tests/support/matrices.hpp"

#include <algorithm>
#include <ostream>

namespace pto::test {

Matrix Matrix::transposed() const {
  return {cols, rows, [&](Int i, Int j) { return (*this)(j, i); }};
}

Matrix Matrix::block(Int row, Int col, Int row_count, Int col_count, double fill) const {
  return {row_count, col_count, [&](Int i, Int j) {
            const bool is_inside = row + i >= 0 && row + i < rows && col + j >= 0 && col + j < cols;
            return is_inside ? (*this)(row + i, col + j) : fill;
          }};
}

Matrix Matrix::repeated(Int row_count, Int col_count) const {
  return {row_count, col_count, [&](Int i, Int j) { return (*this)(i % rows, j % cols); }};
}

Matrix Matrix::map(const std::function<double(double)>& function) const {
  return {rows, cols, [&](Int i, Int j) { return function((*this)(i, j)); }};
}

Values Matrix::row_sums() const { return (*this * Matrix{cols, 1, Values(cols, 1)}).values; }

Values Matrix::row_maxima() const {
  Values maxima(rows, -kInf);
  for (Int i = 0; i < rows; ++i)
    for (Int j = 0; j < cols; ++j) maxima[i] = std::max(maxima[i], (*this)(i, j));
  return maxima;
}

Matrix operator*(const Matrix& a, const Matrix& b) {
  Values sums(a.rows * b.cols);
  for (Int i = 0; i < a.rows; ++i)
    for (Int k = 0; k < a.cols; ++k)
      for (Int j = 0; j < b.cols; ++j) sums[(i * b.cols) + j] += a(i, k) * b(k, j);
  return {a.rows, b.cols, std::move(sums)};
}

Matrix operator*(double factor, const Matrix& a) {
  return a.map([&](double element) { return factor * element; });
}

Matrix operator+(const Matrix& a, const Matrix& b) {
  return {a.rows, a.cols, [&](Int i, Int j) { return a(i, j) + b(i, j); }};
}

Matrix exact_matrix(Int rows, Int cols, unsigned seed, DType dtype) {
  Matrix small{rows, cols, small_integers(rows * cols, seed)};
  if (dtype != DType::UINT8) return small;
  return small.map([](double element) { return element < 0 ? element + 256 : element; });
}

Matrix normal_matrix(Int rows, Int cols, unsigned seed, DType dtype) {
  return Matrix{rows, cols, normal(rows * cols, seed)}.map(
      [&](double element) { return rounded(element, dtype); });
}

Dimensions Storage::strides(const Matrix& matrix) const {
  if (by_columns) return {step, (matrix.rows * step) + gap};
  return {(matrix.cols * step) + gap, step};
}

Values Storage::buffer(const Matrix& matrix, double filler) const {
  const Dimensions apart = strides(matrix);
  Values all(lead + std::max(matrix.rows * apart[0], matrix.cols * apart[1]) + 1, filler);
  for (Int i = 0; i < matrix.rows; ++i)
    for (Int j = 0; j < matrix.cols; ++j)
      all[lead + (i * apart[0]) + (j * apart[1])] = matrix(i, j);
  return all;
}

std::ostream& operator<<(std::ostream& stream, const Storage& storage) {
  return stream << (storage.by_columns ? "columns" : "rows") << ", lead " << storage.lead
                << ", gap " << storage.gap << ", step " << storage.step;
}

}  // namespace pto::test
