// Matrices for tests of products: host arithmetic in FP64, and the ways that a matrix can be
// stored.
#pragma once

#include "tests/support/numbers.hpp"

namespace pto::test {

struct Matrix {
  Int rows = 0;
  Int cols = 0;
  Values values;

  Matrix(Int row_count, Int col_count, const std::function<double(Int, Int)>& element)
      : rows(row_count), cols(col_count), values(tabulate(rows, cols, element)) {}
  Matrix(Int row_count, Int col_count, Values elements)
      : rows(row_count), cols(col_count), values(std::move(elements)) {}

  double operator()(Int row, Int col) const { return values[(row * cols) + col]; }
  operator Numbers() const { return values; }

  [[nodiscard]] Matrix transposed() const;
  /// `row_count` by `col_count` elements from (`row`, `col`) on, with `fill` outside the matrix.
  [[nodiscard]] Matrix block(Int row, Int col, Int row_count, Int col_count, double fill = 0) const;
  /// Copies of the matrix side by side and one below another, cut to size.
  [[nodiscard]] Matrix repeated(Int row_count, Int col_count) const;
  [[nodiscard]] Matrix map(const std::function<double(double)>& function) const;
  [[nodiscard]] Values row_sums() const;
  [[nodiscard]] Values row_maxima() const;
};

Matrix operator*(const Matrix& a, const Matrix& b);
Matrix operator*(double factor, const Matrix& a);
Matrix operator+(const Matrix& a, const Matrix& b);

/// Small integers, whose products sum exactly in any order. For UINT8 half of them exceed 127.
Matrix exact_matrix(Int rows, Int cols, unsigned seed, DType dtype = DType::FP32);
/// Normally distributed, and exact in `dtype`.
Matrix normal_matrix(Int rows, Int cols, unsigned seed, DType dtype);

template <Element T>
Tensor<T> tensor_of(const Device& device, const Matrix& matrix) {
  return tensor_of<T>(device, {matrix.rows, matrix.cols}, matrix.values);
}

/// Where a matrix lies in a larger buffer. A line is a row, or a column if `by_columns`.
struct Storage {
  bool by_columns = false;
  Int lead = 0;  ///< Elements before the first line.
  Int gap = 0;   ///< Elements after each line.
  Int step = 1;  ///< Between the elements of a line.

  [[nodiscard]] Dimensions strides(const Matrix& matrix) const;
  /// The whole buffer, with `filler` wherever the matrix is not.
  [[nodiscard]] Values buffer(const Matrix& matrix, double filler) const;
};

std::ostream& operator<<(std::ostream& stream, const Storage& storage);

/// A matrix on a device, among elements that spoil any product that reads them.
template <Element T>
class Stored {
 public:
  Stored(const Device& device, const Matrix& matrix, const Storage& storage)
      : storage_(storage),
        memory_(flat(device, storage.buffer(matrix, kFiller))),
        view_(device, memory_.data() + storage.lead, {matrix.rows, matrix.cols},
              storage.strides(matrix)) {}

  [[nodiscard]] const TensorView<T>& view() const { return view_; }
  /// Also checks that nothing around the matrix was written.
  [[nodiscard]] Verdict holds(const Matrix& want) const {
    return is_equal(memory_, storage_.buffer(want, kFiller));
  }

 private:
  static constexpr double kFiller = detail::is_float(T::dtype) ? kNaN : 99;

  static Tensor<T> flat(const Device& device, const Values& values) {
    return tensor_of<T>(device, {std::ssize(values)}, values);
  }

  Storage storage_;
  Tensor<T> memory_;
  TensorView<T> view_;
};

}  // namespace pto::test
