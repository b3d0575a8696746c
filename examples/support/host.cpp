#include "examples/support/host.hpp"

#include <algorithm>
#include <cmath>

namespace host {
namespace {

double sum(int count, const std::function<double(int)>& term) {
  double total = 0;
  for (int k = 0; k < count; ++k) total += term(k);
  return total;
}

/// `combine(x(i, j), statistic(i))`, with each row's statistic found once.
Matrix with_row_statistic(const Matrix& x, const std::function<double(int row)>& statistic,
                          const std::function<double(double, double)>& combine) {
  const Matrix column{x.rows(), 1, [&](int i, int /*j*/) { return statistic(i); }};
  return {x.rows(), x.cols(), [&](int i, int j) { return combine(x(i, j), column(i, 0)); }};
}

double row_mean(const Matrix& x, int row) {
  return sum(x.cols(), [&](int j) { return x(row, j); }) / x.cols();
}

}  // namespace

Matrix::Matrix(int rows, int cols, const std::function<double(int row, int col)>& element)
    : cols_(cols) {
  for (int i = 0; i < rows; ++i)
    for (int j = 0; j < cols; ++j) values_.push_back(element(i, j));
}

Matrix each(const Matrix& x, const std::function<double(double)>& function) {
  return {x.rows(), x.cols(), [&](int i, int j) { return function(x(i, j)); }};
}

Matrix each(const Matrix& a, const Matrix& b,
            const std::function<double(double, double)>& function) {
  return {a.rows(), a.cols(),
          [&](int i, int j) { return function(a(i, j), b(b.rows() == 1 ? 0 : i, j)); }};
}

Matrix product(const Matrix& a, const Matrix& b) {
  return {a.rows(), b.cols(),
          [&](int i, int j) { return sum(a.cols(), [&](int k) { return a(i, k) * b(k, j); }); }};
}

Matrix softmax(const Matrix& x) {
  const auto row_max = [&](int i) {
    double top = x(i, 0);
    for (int j = 1; j < x.cols(); ++j) top = std::max(top, x(i, j));
    return top;
  };
  const Matrix e = with_row_statistic(
      x, row_max, [](double value, double top) { return std::exp(value - top); });
  return with_row_statistic(e, [&](int i) { return row_mean(e, i) * e.cols(); }, std::divides{});
}

Matrix rms_norm(const Matrix& x, double epsilon) {
  const Matrix squares = each(x, x, std::multiplies{});
  return with_row_statistic(
      x, [&](int i) { return std::sqrt(row_mean(squares, i) + epsilon); }, std::divides{});
}

Matrix centred(const Matrix& x) {
  return with_row_statistic(x, [&](int i) { return row_mean(x, i); }, std::minus{});
}

Matrix swiglu(const Matrix& gate, const Matrix& up) {
  return each(gate, up, [](double g, double u) { return g / (1 + std::exp(-g)) * u; });
}

Matrix attention(const Matrix& q, const Matrix& k, const Matrix& v, Mask mask) {
  const auto score = [&](int i, int j) {
    if (mask == Mask::causal && j > i) return -HUGE_VAL;
    return sum(q.cols(), [&](int d) { return q(i, d) * k(j, d); }) / std::sqrt(q.cols());
  };
  return product(softmax({q.rows(), k.rows(), score}), v);
}

}  // namespace host
