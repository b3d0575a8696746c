// The softmax of rows of any length. A number in a tile's shape is the author's schedule; a name
// leaves it to the compiler whether a row is packed with others, held whole, split or streamed.
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

// Bound from the arguments at each launch.
constexpr Dim<"N"> N;
constexpr Dim<"V"> V;

const auto softmax = kernel("row_softmax", [](In<FP32, N, V> a, Out<FP32, N, V> out) {
  for (Index i : grid(size(N))) {
    Tile<1, V, FP32> x = load<1, V>(a, {i, 0});
    auto e = row_expand_expdif(x, row_max(x));
    store(row_expand_div(e, row_sum(e)), {i, 0}, out);
  }
});

void show_widths(const Device& device) {
  constexpr int kRows = 3;
  for (const int width : {1, 7, 1000, 50257}) {
    const Tensor<FP32> a = testing::randn<FP32>(device, {kRows, width});
    const Tensor<FP32> out{device, {kRows, width}};
    softmax(device, a, out);

    testing::assert_close(out, host::softmax(a), {.rtol = 1e-5});
    std::printf("The %d x %d softmax is within 1e-5 of FP64.\n", kRows, width);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "One softmax kernel for rows of any length", show_widths);
}
