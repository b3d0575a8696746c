// The softmax of one 64 x 64 tile: reduce each row to a column, then expand it back.
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

const auto softmax = kernel("softmax", [](In<FP32, 64, 64> a, Out<FP32, 64, 64> out) {
  Tile<64, 64, FP32> x = load<64, 64>(a, {0, 0});

  // A reduction may be handed its working space. Leave that out and the compiler supplies it.
  auto max_scratch = create_tile<64, 64, FP32>(MemorySpace::Vec);
  Tile<64, 1, FP32> top = row_max(x, max_scratch);

  // Nothing broadcasts by itself: `x - top` does not compile, and the error names this operation.
  Tile<64, 64, FP32> e = exp(row_expand_sub(x, top));

  auto sum_scratch = create_tile<64, 64, FP32>(MemorySpace::Vec);
  Tile<64, 1, FP32> total = row_sum(e, sum_scratch);
  store(row_expand_div(e, total), {0, 0}, out);
});

void show_softmax(const Device& device) {
  const Tensor<FP32> a = testing::randn<FP32>(device, {64, 64});
  const Tensor<FP32> out{device, {64, 64}};
  softmax(device, a, out);

  testing::assert_close(out, host::softmax(a), {.rtol = 1e-5});
  std::puts("The 64 x 64 softmax is within 1e-5 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "The softmax of a 64 x 64 tile", show_softmax);
}
