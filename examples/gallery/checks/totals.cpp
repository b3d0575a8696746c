#include "examples/gallery/totals.hpp"

#include <cmath>
#include <numeric>

#include "examples/gallery/checks/checks.hpp"

namespace gallery {
namespace {

double total_of(const Matrix& x) { return std::accumulate(x.begin(), x.end(), 0.0); }

Matrix column_sums(const Matrix& x) {
  return {1, x.cols(),
          [&](int /*i*/, int j) { return sum_of(x.rows(), [&](int i) { return x(i, j); }); }};
}

void check_sum_of_squares(const Device& device) {
  const auto x = randn<BF16>(device, {37, 301}, 1);
  const Tensor<FP32> total{device, {1}};
  sum_of_squares(device, x, total);
  assert_close(total, {total_of(host::each(x, x, std::multiplies{}))}, kLongSum);
}

void check_bias_gradient(const Device& device) {
  const auto dy = randn<BF16>(device, {150, 201}, 1);
  const auto db = randn<FP32>(device, {201}, 2);
  bias_gradient(device, dy, db);
  assert_close(db, column_sums(dy), kLongSum);
}

void check_distillation_loss(const Device& device) {
  const auto student = randn<BF16>(device, {7, 301}, 1);
  const auto teacher = randn<BF16>(device, student.shape(), 2);
  const auto loss = randn<FP32>(device, {1}, 3);
  distillation_loss(device, student, teacher, loss);
  const Matrix terms = host::each(host::softmax(teacher), host::softmax(student),
                                  [](double p, double q) { return p * std::log(p / q); });
  assert_close(loss, {total_of(terms) / 7});
}

void check_rms_norm_backward(const Device& device) {
  constexpr int kWidth = 201;
  const auto in = randn<BF16>(device, {9, kWidth}, 1);
  const auto weight = randn<BF16>(device, {kWidth}, 2);
  const auto dy = randn<BF16>(device, in.shape(), 3);
  const Tensor<BF16> dx{device, in.shape()};
  const auto dweight = randn<FP32>(device, {kWidth}, 4);
  rms_norm_backward(device, in, weight, dy, dx, dweight);
  const Matrix x = in;
  const Matrix g = host::each(dy, weight, std::multiplies{});
  const auto expected = [&](int i, int j) {
    const double square =
        (sum_of(kWidth, [&](int k) { return x(i, k) * x(i, k); }) / kWidth) + kEpsilon;
    const double dot = sum_of(kWidth, [&](int k) { return g(i, k) * x(i, k); }) / kWidth;
    return (g(i, j) - (x(i, j) * dot / square)) / std::sqrt(square);
  };
  assert_close(dx, Matrix{9, kWidth, expected});
  assert_close(dweight,
               column_sums(host::each(host::rms_norm(x, kEpsilon), dy, std::multiplies{})));
}

void check_embedding_gradient(const Device& device) {
  const auto upstream = randn<FP32>(device, {21, 101}, 1);
  const auto tokens = randint<INT64>(device, {21}, 0, 13, 2);
  const auto dtable = randn<FP32>(device, {13, 101}, 3);
  const Matrix before = dtable;
  embedding_gradient(device, upstream, tokens, dtable);
  const Matrix dy = upstream;
  const auto chosen = tokens.to_vector();
  const auto expected = [&](int i, int j) {
    return before(i, j) + sum_of(21, [&](int t) { return chosen[t] == i ? dy(t, j) : 0; });
  };
  assert_close(dtable, Matrix{13, 101, expected});
}

}  // namespace

std::vector<Check> total_checks() {
  return {{"sum_of_squares", check_sum_of_squares},
          {"bias_gradient", check_bias_gradient},
          {"distillation_loss", check_distillation_loss},
          {"rms_norm_backward", check_rms_norm_backward},
          {"embedding_gradient", check_embedding_gradient}};
}

}  // namespace gallery
