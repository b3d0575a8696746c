// Decoding over a paged cache. Each sequence's keys lie in pages scattered through one pool, so
// the offset of each load is itself read from a table. Here 16 query heads share one head of keys.
#include <array>
#include <cmath>
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"B"> B;
constexpr Dim<"pages"> P;
constexpr Dim<"table width"> W;
constexpr int kHeads = 16;
constexpr int kPage = 32;

using Column = Tile<kHeads, 1, FP32>;
using Pool = In<BF16, P, kPage, 64>;

void decode(In<BF16, B, kHeads, 64> q, Pool keys, Pool values, In<INT64, B, W> table,
            In<INT64, B> lengths, Out<FP32, B, kHeads, 64> out) {
  for (Index b : grid(size(B))) {
    auto queries = load<kHeads, 64>(q, {b, 0, 0});
    Index length = read(lengths, {b});
    Column top = full<kHeads, 1, FP32>(-INFINITY);
    Column total = zeros<kHeads, 1, FP32>();
    Tile<kHeads, 64, FP32> sum = zeros<kHeads, 64, FP32>();
    for (Index t : range(0, length, kPage)) {
      Index page = read(table, {b, t / kPage});
      // The unused slots of the last page are outside the valid region. No mask is needed: the
      // scores inherit that region, and reductions and products keep to it.
      auto k = load<kPage, 64>(keys, {page, 0, 0}, {.valid_rows = length - t});
      auto v = load<kPage, 64>(values, {page, 0, 0}, {.valid_rows = length - t});
      Tile<kHeads, kPage, FP32> scores = matmul(queries, transpose(k)) / 8;
      Column new_top = maximum(top, row_max(scores));
      Column decay = exp(top - new_top);
      auto weights = cast<BF16>(row_expand_expdif(scores, new_top));
      total = total * decay + row_sum(weights);
      sum = matmul_acc(row_expand_mul(sum, decay), weights, v);
      top = new_top;
    }
    store(row_expand_div(sum, total), {b, 0, 0}, out);
  }
}

void show_decoding(const Device& device) {
  constexpr std::array kLengths = {70, 33};
  constexpr std::array kTable = {4, 0, 2, 3, 1, -1};
  const Tensor<BF16> q = testing::randn<BF16>(device, {2, kHeads, 64}, 1);
  const Tensor<BF16> keys = testing::randn<BF16>(device, {5, kPage, 64}, 2);
  const Tensor<BF16> values = testing::randn<BF16>(device, {5, kPage, 64}, 3);
  const Tensor<FP32> out{device, q.shape()};
  kernel("decode", decode)(device, q, keys, values, Tensor<INT64>{device, {2, 3}, kTable},
                           Tensor<INT64>{device, {2}, kLengths}, out);

  for (int b = 0; b < 2; ++b) {
    const auto gathered = [&](const host::Matrix& pool) {
      const auto element = [&](int t, int d) {
        return pool((kTable[(3 * b) + (t / kPage)] * kPage) + (t % kPage), d);
      };
      return host::Matrix{kLengths[b], 64, element};
    };
    const host::Matrix want =
        host::attention(q.slice(0, b, b + 1), gathered(keys), gathered(values), host::Mask::none);
    testing::assert_close(out.slice(0, b, b + 1), want, {.atol = 5e-3});
  }
  std::puts("Sequences of 70 and 33 tokens are within 5e-3 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "Paged attention for decoding", show_decoding);
}
