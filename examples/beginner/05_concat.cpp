// Joining tiles, and cutting one out of another.
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

const auto join = kernel("join", [](In<FP32, 32, 16> a, In<FP32, 32, 16> b, Out<FP32, 32, 32> both,
                                    Out<FP32, 8, 16> seam) {
  Tile<32, 32, FP32> joined = concat(load<32, 16>(a, {0, 0}), load<32, 16>(b, {0, 0}));
  store(joined, {0, 0}, both);
  // `slice` takes from a tile as `load` takes from a tensor.
  store(slice<8, 16>(joined, {4, 8}), {0, 0}, seam);
});

void show_join(const Device& device) {
  const Tensor<FP32> a = testing::randn<FP32>(device, {32, 16}, 1);
  const Tensor<FP32> b = testing::randn<FP32>(device, {32, 16}, 2);
  const Tensor<FP32> both{device, {32, 32}};
  const Tensor<FP32> seam{device, {8, 16}};
  join(device, a, b, both, seam);

  const host::Matrix left{a}, right{b};
  const host::Matrix joined{32, 32,
                            [&](int i, int j) { return j < 16 ? left(i, j) : right(i, j - 16); }};
  const host::Matrix window{8, 16, [&](int i, int j) { return joined(4 + i, 8 + j); }};
  testing::assert_close(both, joined, {.atol = 0});
  testing::assert_close(seam, window, {.atol = 0});
  std::puts("The joined tile, and the window across its seam, are exact.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "Concatenating and slicing tiles", show_join);
}
