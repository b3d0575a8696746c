#include "examples/gallery/movement.hpp"

#include "examples/gallery/checks/checks.hpp"

namespace gallery {
namespace {

double zero_outside(const Matrix& x, int i, int j) {
  return i >= 0 && i < x.rows() && j >= 0 && j < x.cols() ? x(i, j) : 0;
}

void check_transpose(const Device& device) {
  const auto in = randn<BF16>(device, {130, 201}, 1);
  const Tensor<BF16> out{device, {201, 130}};
  transpose_matrix(device, in, out);
  const Matrix x = in;
  assert_close(out, Matrix{201, 130, [&](int i, int j) { return x(j, i); }}, {.atol = 0});
}

template <class E>
void check_stencil_1d(const Device& device) {
  const auto in = randn<E>(device, {3100}, 1);
  const Tensor<E> out{device, in.shape()};
  stencil_1d<E>(device, in, out);
  const Matrix x = in;
  const auto expected = [&](int i, int j) {
    return sum_of(5, [&](int k) { return kStencil.at(k) * zero_outside(x, i, j + k - 2); });
  };
  assert_close(out, Matrix{1, 3100, expected});
}

void check_stencil_2d(const Device& device) {
  const auto in = randn<FP32>(device, {35, 261}, 1);
  const auto weights = randn<FP32>(device, {3, 3}, 2);
  const Tensor<FP32> out{device, in.shape()};
  stencil_2d(device, in, weights, out);
  const Matrix x = in;
  const Matrix w = weights;
  const auto expected = [&](int i, int j) {
    return sum_of(9, [&](int k) {
      return w(k / 3, k % 3) * zero_outside(x, i + (k / 3) - 1, j + (k % 3) - 1);
    });
  };
  assert_close(out, Matrix{35, 261, expected});
}

void check_embedding(const Device& device) {
  const auto table = randn<BF16>(device, {13, 100}, 1);
  const auto tokens = randint<INT64>(device, {21}, 0, 13, 2);
  const Tensor<BF16> out{device, {21, 100}};
  embedding(device, table, tokens, out);
  const Matrix rows = table;
  const auto chosen = tokens.to_vector();
  const auto expected = [&](int t, int j) { return rows(static_cast<int>(chosen[t]), j); };
  assert_close(out, Matrix{21, 100, expected}, {.atol = 0});
}

}  // namespace

std::vector<Check> movement_checks() {
  return {{"transpose_matrix", check_transpose},
          {"stencil_1d<FP32>", check_stencil_1d<FP32>},
          {"stencil_1d<BF16>", check_stencil_1d<BF16>},
          {"stencil_2d", check_stencil_2d},
          {"embedding", check_embedding}};
}

}  // namespace gallery
