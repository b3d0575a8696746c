// Building a tile from pieces. `assemble` gives a copy of its target with the source put in it, at
// a position that need not be known until the kernel runs.
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"blocks"> B;

const auto block_diagonal =
    kernel("block_diagonal", [](In<FP32, B, 8, 8> blocks, Out<FP32, 32, 32> out) {
      Tile<32, 32, FP32> matrix = zeros<32, 32, FP32>();
      // A `range` is a loop in the kernel, and carries what it assigns to an outer tile.
      for (Index k : range(size(B)))
        matrix = assemble(matrix, load<8, 8>(blocks, {k, 0, 0}), {8 * k, 8 * k});
      store(matrix, {0, 0}, out);
    });

void show_assembly(const Device& device) {
  for (const int count : {4, 3}) {
    const Tensor<FP32> blocks = testing::randn<FP32>(device, {count, 8, 8});
    const Tensor<FP32> out{device, {32, 32}};
    block_diagonal(device, blocks, out);

    const host::Matrix stacked{blocks};
    const auto element = [&](int i, int j) {
      return i / 8 == j / 8 && i / 8 < count ? stacked(i, j % 8) : 0;
    };
    testing::assert_close(out, host::Matrix{32, 32, element}, {.atol = 0});
    std::printf("The matrix of %d diagonal blocks is exact.\n", count);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "A block-diagonal matrix, assembled in a loop", show_assembly);
}
