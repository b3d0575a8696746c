// Causal attention that never stores its scores. Keys come a block at a time, and each query keeps
// a running maximum, by which it rescales what it has summed so far.
#include <cmath>
#include <cstdio>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr Dim<"H"> H;
constexpr Dim<"S"> S;

using Column = Tile<64, 1, FP32>;
using Block = Tile<64, 64, FP32>;

void flash_attention(In<FP16, H, S, 64> q, In<FP16, H, S, 64> k, In<FP16, H, S, 64> v,
                     Out<FP16, H, S, 64> out) {
  for (auto [h, i] : grid(size(H), range(0, size(S), 64))) {
    auto queries = load<64, 64>(q, {h, i, 0}, {.fill = 0});
    Column top = full<64, 1, FP32>(-INFINITY);
    Column total = zeros<64, 1, FP32>();
    Block sum = zeros<64, 64, FP32>();
    // Later keys are all masked, and so is whatever fills a block past the sequence's end.
    for (Index j : range(0, i + 1, 64)) {
      Block scores = matmul(queries, transpose(load<64, 64>(k, {h, j, 0}, {.fill = 0})));
      scores = where(tri<64, 64, Bool>(i - j), scores / 8, -INFINITY);
      Column new_top = maximum(top, row_max(scores));
      Column decay = exp(top - new_top);
      Block weights = row_expand_expdif(scores, new_top);
      total = total * decay + row_sum(weights);
      sum = matmul_acc(row_expand_mul(sum, decay), cast<FP16>(weights),
                       load<64, 64>(v, {h, j, 0}, {.fill = 0}));
      top = new_top;
    }
    store(cast<FP16>(row_expand_div(sum, total)), {h, i, 0}, out);
  }
}

void show_attention(const Device& device) {
  const Dimensions shape{2, 150, 64};
  const Tensor<FP16> q = testing::randn<FP16>(device, shape, 1);
  const Tensor<FP16> k = testing::randn<FP16>(device, shape, 2);
  const Tensor<FP16> v = testing::randn<FP16>(device, shape, 3);
  const Tensor<FP16> out{device, shape};
  kernel("flash_attention", flash_attention)(device, q, k, v, out);

  for (int h = 0; h < shape[0]; ++h) {
    const auto head = [h](const Tensor<FP16>& heads) { return heads.slice(0, h, h + 1); };
    testing::assert_close(head(out), host::attention(head(q), head(k), head(v), host::Mask::causal),
                          {.rtol = 1e-3, .atol = 1e-3});
  }
  std::puts("Two heads over 150 tokens are within 1e-3 of FP64.");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "Causal flash attention", show_attention);
}
