// Plain FP64 loops on the host, which each example checks its kernel against.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include <pto/host/tensor.hpp>

namespace host {

/// A container of its elements in row-major order, so `assert_close` takes it.
class Matrix {
 public:
  Matrix(int rows, int cols, const std::function<double(int row, int col)>& element);

  /// Every axis but the last counts towards the rows.
  template <class T>
  Matrix(const pto::TensorView<T>& tensor) : cols_(static_cast<int>(tensor.shape().back())) {
    const auto elements = tensor.to_vector();
    values_.assign(elements.begin(), elements.end());
  }

  [[nodiscard]] int rows() const { return static_cast<int>(size()) / cols_; }
  [[nodiscard]] int cols() const { return cols_; }
  double operator()(int row, int col) const { return values_.at((row * cols_) + col); }

  [[nodiscard]] std::size_t size() const { return values_.size(); }
  [[nodiscard]] auto begin() const { return values_.begin(); }
  [[nodiscard]] auto end() const { return values_.end(); }

 private:
  int cols_;
  std::vector<double> values_;
};

Matrix each(const Matrix& x, const std::function<double(double)>& function);
/// A `b` of one row serves every row of `a`.
Matrix each(const Matrix& a, const Matrix& b,
            const std::function<double(double, double)>& function);

Matrix product(const Matrix& a, const Matrix& b);
Matrix softmax(const Matrix& x);
/// Each row divided by the root of its mean square plus `epsilon`.
Matrix rms_norm(const Matrix& x, double epsilon);
/// Each row less its mean.
Matrix centred(const Matrix& x);
/// silu(gate) * up.
Matrix swiglu(const Matrix& gate, const Matrix& up);

enum class Mask : bool { none, causal };

/// softmax(q * transpose(k) / sqrt(columns)) * v.
Matrix attention(const Matrix& q, const Matrix& k, const Matrix& v, Mask mask);

}  // namespace host
