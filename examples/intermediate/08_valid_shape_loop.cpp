// A loop whose length comes from the data. Each sequence has its own number of tokens, so the last
// tile of each is only partly valid, and no kernel is compiled for any particular length.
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
constexpr Dim<"T"> T;

const auto mean_pool = kernel(
    "mean_pool", [](In<FP32, B, T, 64> tokens, In<INT64, B> lengths, Out<FP32, B, 64> means) {
      for (Index b : grid(size(B))) {
        Index length = read(lengths, {b});
        check((length > 0) & (length <= size(T)), "sequence {} has the length {}", b, length);
        Tile<1, 64, FP32> sum = zeros<1, 64, FP32>();
        // A reduction uses valid elements only. Adding the ragged tiles themselves would fail the
        // launch, because their valid regions differ; `.fill = 0` is the cure for that.
        for (Index t : range(0, length, 16))
          sum += col_sum(load<16, 64>(tokens, {b, t, 0}, {.valid_rows = length - t}));
        store(sum / cast<FP32>(length), {b, 0}, means);
      }
    });

void show_pooling(const Device& device) {
  constexpr int kLongest = 50;
  constexpr std::array kLengths = {kLongest, 1, 16, 37};
  const Tensor<FP32> tokens = testing::randn<FP32>(device, {4, kLongest, 64});
  // One NaN that was read would spoil its column.
  for (int b = 0; b < 4; ++b) tokens.slice(0, b, b + 1).slice(1, kLengths[b], kLongest).fill(NAN);
  const Tensor<FP32> means{device, {4, 64}};
  mean_pool(device, tokens, Tensor<INT64>{device, {4}, kLengths}, means);

  const host::Matrix rows{tokens};
  const auto mean = [&](int b, int j) {
    double sum = 0;
    for (int t = 0; t < kLengths[b]; ++t) sum += rows((b * kLongest) + t, j);
    return sum / kLengths[b];
  };
  testing::assert_close(means, host::Matrix{4, 64, mean});
  std::puts("The means of 50, 1, 16 and 37 tokens are within 1e-5 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "The mean of sequences of different lengths", show_pooling);
}
