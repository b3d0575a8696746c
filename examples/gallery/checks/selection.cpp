#include "examples/gallery/selection.hpp"

#include <algorithm>
#include <numeric>

#include "examples/gallery/checks/checks.hpp"

namespace gallery {
namespace {

/// The columns of the `count` largest of each row, in order.
Matrix ranking(const Matrix& x, int count) {
  std::vector<std::vector<int>> orders(x.rows(), std::vector<int>(x.cols()));
  for (int i = 0; i < x.rows(); ++i) {
    std::iota(orders[i].begin(), orders[i].end(), 0);
    std::ranges::sort(orders[i], {}, [&](int col) { return std::pair{-x(i, col), col}; });
  }
  return {x.rows(), count, [&](int i, int j) { return orders[i][j]; }};
}

Matrix picked(const Matrix& x, const Matrix& columns) {
  return {x.rows(), columns.cols(),
          [&](int i, int j) { return x(i, static_cast<int>(columns(i, j))); }};
}

void check_ranking(const auto& rank, const Device& device, int width, int count) {
  const auto in = randn<FP32>(device, {3, width}, 1);
  const Tensor<FP32> values{device, {3, count}};
  const Tensor<INT32> columns{device, {3, count}};
  rank(device, in, values, columns);
  const Matrix expected = ranking(in, count);
  assert_close(columns, expected, {.atol = 0});
  assert_close(values, picked(in, expected), {.atol = 0});
}

template <int K>
void check_top_k(const Device& device) {
  check_ranking(top_k<K>, device, K + 301, K);
}

void check_sort_rows(const Device& device) { check_ranking(sort_rows, device, 301, 301); }

void check_top_p(const Device& device) {
  constexpr double kMass = 0.875;
  const std::vector draws{0.0, 0.3, 0.6, 0.8, 0.999};
  const auto logits = randn<FP32>(device, {5, 301}, 1);
  const Tensor<INT32> tokens{device, {5}};
  top_p(device, logits, Tensor<FP32>{device, {5}, draws}, kMass, tokens);
  const Matrix order = ranking(logits, 301);
  const Matrix p = picked(host::softmax(logits), order);
  const auto expected = [&](int i, int /*j*/) {
    double kept = 0;
    for (int j = 0; kept < kMass; ++j) kept += p(i, j);
    int rank = 0;
    for (double running = p(i, 0); running < draws[i] * kept;) running += p(i, ++rank);
    return order(i, rank);
  };
  assert_close(tokens, Matrix{5, 1, expected}, {.atol = 0});
}

void check_route(const Device& device) {
  const auto logits = randn<FP32>(device, {21, kExperts}, 1);
  const Tensor<FP32> weights{device, {21, kChosenExperts}};
  const Tensor<INT32> experts{device, weights.shape()};
  route(device, logits, weights, experts);
  const Matrix expected = ranking(logits, kChosenExperts);
  assert_close(experts, expected, {.atol = 0});
  assert_close(weights, host::softmax(picked(logits, expected)));
}

void check_middle_argmax(const Device& device) {
  const auto in = randn<FP32>(device, {2, 37, 150}, 1);
  const Tensor<INT32> positions{device, {2, 150}};
  middle_argmax(device, in, positions);
  assert_close(positions, ranking(in.permute({0, 2, 1}), 1), {.atol = 0});
}

}  // namespace

std::vector<Check> selection_checks() {
  return {{"top_k<1>", check_top_k<1>},   {"top_k<8>", check_top_k<8>},
          {"top_k<50>", check_top_k<50>}, {"top_k<1024>", check_top_k<1024>},
          {"top_p", check_top_p},         {"sort_rows", check_sort_rows},
          {"route", check_route},         {"middle_argmax", check_middle_argmax}};
}

}  // namespace gallery
