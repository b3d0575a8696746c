// The manual's three slow kernels, each before and after it is mended.
#include <pto/testing.hpp>

#include "bench/advice/rig.hpp"

namespace advice {
namespace {

const auto softmax_of_one_column =
    kernel("column_softmax", [](In<FP32, M, N> in, Out<FP32, M, N> out) {
      for (Index j : grid(size(N))) {
        const auto x = load<M, 1>(in, {0, j});
        const auto e = col_expand_expdif(x, col_max(x));
        store(col_expand_div(e, col_sum(e)), {0, j}, out);
      }
    });

const auto softmax_of_64_columns =
    kernel("column_softmax", [](In<FP32, M, N> in, Out<FP32, M, N> out) {
      for (Index j : grid(range(0, size(N), 64))) {
        const auto x = load<M, 64>(in, {0, j});
        const auto e = col_expand_expdif(x, col_max(x));
        store(col_expand_div(e, col_sum(e)), {0, j}, out);
      }
    });

const auto bias_by_atomics = kernel("bias_gradient", [](In<FP32, M, N> dy, InOut<FP32, N> db) {
  for (Index i : grid(size(M))) atomic_add(load<1, N>(dy, {i, 0}), {0}, db);
});

const auto bias_by_grid_sum = kernel("bias_gradient", [](In<FP32, M, N> dy, Out<FP32, N> db) {
  for (Index i : grid(size(M))) grid_sum(load<1, N>(dy, {i, 0}), {0}, db);
});

const auto smooth_by_slices = kernel("smooth", [](In<FP32, N> in, Out<FP32, N> out) {
  for (Index i : grid(range(0, size(N), 1024))) {
    const auto window = load<1, 1028>(in, {i - 2}, {.fill = 0});
    Tile<1, 1024, FP32> sum = zeros<1, 1024, FP32>();
    for (int k = 0; k < 5; ++k) sum += slice<1, 1024>(window, {0, k});
    store(sum * 0.2, {i}, out);
  }
});

const auto smooth_by_loads = kernel("smooth", [](In<FP32, N> in, Out<FP32, N> out) {
  for (Index i : grid(range(0, size(N), 1024))) {
    Tile<1, 1024, FP32> sum = zeros<1, 1024, FP32>();
    for (int k = 0; k < 5; ++k) sum += load<1, 1024>(in, {i + k - 2}, {.fill = 0});
    store(sum * 0.2, {i}, out);
  }
});

/// Requires the two kernels to agree. A copy of their bytes comes last.
Contest before_and_after(const Rig& rig, const auto& before, const auto& after,
                         const TensorView<FP32>& in, const TensorView<FP32>& out, double atol) {
  before(rig.device, in, out);
  const Tensor<FP32> expected{rig.device, out};
  after(rig.device, in, out);
  testing::assert_close(out, expected, {.rtol = 1e-4, .atol = atol});
  return {rig.run("before", before, in, out), rig.run("after", after, in, out),
          rig.copy_of((in.size() + out.size()) * Int{sizeof(float)})};
}

}  // namespace

void time_cases(const Rig& rig) {
  const Int rows = rig.pick(16384, 4096), elements = rows * 4096;
  const auto columns = [&] {
    const auto x = rig.randn<FP32>({256, elements / 256});
    return before_and_after(rig, softmax_of_one_column, softmax_of_64_columns, x,
                            rig.blank<FP32>(x.shape()), 1e-6);
  };
  const auto bias = [&] {
    return before_and_after(rig, bias_by_atomics, bias_by_grid_sum, rig.randn<FP32>({rows, 4096}),
                            rig.blank<FP32>({4096}), 1e-2);
  };
  const auto smooth = [&] {
    return before_and_after(rig, smooth_by_slices, smooth_by_loads, rig.randn<FP32>({elements}),
                            rig.blank<FP32>({elements}), 1e-6);
  };
  rig.time("cases/a tile that lies across memory", columns, CpuTime::median_used);
  rig.time("cases/iterations that add to one place", bias, CpuTime::median_used);
  rig.time("cases/a tile that goes through scratch memory", smooth, CpuTime::median_used);
}

}  // namespace advice
