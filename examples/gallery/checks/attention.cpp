#include "examples/gallery/attention.hpp"

#include <cmath>

#include "examples/gallery/checks/checks.hpp"

namespace gallery {
namespace {

/// For BF16 results of weights that are rounded to BF16.
constexpr testing::Tolerance kRoundedWeights{.rtol = 8e-3, .atol = 8e-3};

/// `weight` takes a scaled score, how far its key is behind its query, and the number of keys.
template <class Attention>
void check_attention(const Device& device, const Attention& attend, bool normalises,
                     const std::function<double(double, int, int)>& weight) {
  constexpr int kQueries = 700, kKeys = 650;
  const auto q = randn<BF16>(device, {1, kQueries, kHead}, 1);
  const auto k = randn<BF16>(device, {1, kKeys, kHead}, 2);
  const auto v = randn<BF16>(device, {1, kKeys, kHead}, 3);
  const Tensor<BF16> out{device, {1, kQueries, kHead}};
  attend(device, q, k, v, out);
  const Matrix queries = q;
  const Matrix keys = k;
  const Matrix weights{
      kQueries, kKeys, [&](int i, int j) {
        return weight(kScale * sum_of(kHead, [&](int d) { return queries(i, d) * keys(j, d); }),
                      i - j, kKeys);
      }};
  const Matrix totals{kQueries, 1, [&](int i, int) {
                        return normalises ? sum_of(kKeys, [&](int j) { return weights(i, j); }) : 1;
                      }};
  const Matrix sums = host::product(weights, v);
  assert_close(out,
               Matrix{kQueries, kHead, [&](int i, int d) { return sums(i, d) / totals(i, 0); }},
               kRoundedWeights);
}

void check_plain(const Device& device) {
  check_attention(device, plain_attention, true, [](double s, int, int) { return std::exp(s); });
}

void check_causal(const Device& device) {
  check_attention(device, causal_attention, true,
                  [](double s, int behind, int) { return behind >= 0 ? std::exp(s) : 0; });
}

void check_window(const Device& device) {
  check_attention(device, window_attention, true, [](double s, int behind, int) {
    return behind >= 0 && behind < kWindow ? std::exp(s) : 0;
  });
}

void check_alibi(const Device& device) {
  check_attention(device, alibi_attention, true, [](double s, int behind, int) {
    return behind >= 0 ? std::exp(s - (behind / 256.0)) : 0;
  });
}

void check_capped(const Device& device) {
  check_attention(device, capped_attention, true,
                  [](double s, int, int) { return std::exp(kCap * std::tanh(s / kCap)); });
}

void check_sigmoid(const Device& device) {
  check_attention(device, sigmoid_attention, false,
                  [](double s, int, int keys) { return 1 / (1 + (keys * std::exp(-s))); });
}

void check_vocabulary_loss(const Device& device) {
  const auto hidden = randn<BF16>(device, {150, 72}, 1);
  const auto weight = randn<BF16>(device, {700, 72}, 2);
  const auto labels = randint<INT64>(device, {150}, 0, 700, 3);
  const Tensor<FP32> losses{device, {150}};
  vocabulary_loss(device, hidden, weight, labels, losses);
  const Matrix logits = host::product(hidden, weight.permute({1, 0}));
  const Matrix label = labels;
  const auto expected = [&](int, int i) {
    return std::log(sum_of(700, [&](int j) { return std::exp(logits(i, j)); })) -
           logits(i, static_cast<int>(label(0, i)));
  };
  assert_close(losses, Matrix{1, 150, expected}, kLongSum);
}

}  // namespace

std::vector<Check> attention_checks() {
  return {{"plain_attention", check_plain, kNeedsLargeTiles},
          {"causal_attention", check_causal, kNeedsLargeTiles},
          {"window_attention", check_window, kNeedsLargeTiles},
          {"alibi_attention", check_alibi, kNeedsLargeTiles},
          {"capped_attention", check_capped, kNeedsLargeTiles},
          {"sigmoid_attention", check_sigmoid, kNeedsLargeTiles},
          {"vocabulary_loss", check_vocabulary_loss}};
}

}  // namespace gallery
