// Shortcuts for the usual tile must not change the unusual one.
#include "tests/support/gemm.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("an index mask is right on, beside and far from its edge, and when it wraps",
            "[matrix]") {
  const auto banded =
      kernel("banded", [](In<FP16, 16, 16> x, In<INT32, N> shifts, Out<FP32, N, 3, 16, 16> out) {
        for (const Index n : grid(size(N))) {
          const Tile product = matmul(load<16, 16>(x, {0, 0}), load<16, 16>(x, {0, 0}));
          const Tile row = row_index<16, 16>() + read(shifts, {n});
          const Tile col = col_index<16, 16>();
          const auto store_if = [&](int which, const Tile<16, 16, FP32>& masked) {
            // Apart, so that each mask alone decides which form its sweep takes.
            when(size(N) > which, [&] { store(masked, {n, which, 0, 0}, out); });
          };
          store_if(0, where(col <= row, product, -1));
          store_if(1, where(col > row, -1, product));
          store_if(2, where(col < row, product, -1));
        }
      });
  const Values shifts = {-16, -1,         0,          14,         15,           16,
                         17,  2147483632, 2147483633, 2147483647, -2147483648.0};
  const Int count = std::ssize(shifts);
  const Tensor<FP32> out{device, {count, 3, 16, 16}};
  banded(device, filled<FP16>(device, {16, 16}, 1), tensor_of<INT32>(device, {count}, shifts), out);
  CHECK(is_equal(out, tabulate(3 * count, 256, [&](Int tile, Int k) {
                   const auto row =
                       static_cast<std::int32_t>((k / 16) + static_cast<Int>(shifts[tile / 3]));
                   return (tile % 3 == 2 ? k % 16 < row : k % 16 <= row) ? 16 : -1;
                 })));
}

DEVICE_TEST("a grid walked in bands visits every tile once", "[matrix]") {
  const auto count =
      kernel("count", [](In<FP16, M, 16> a, In<FP16, 16, N> b, InOut<FP32, 2, M, N> c) {
        for (const auto [n, i, j] : grid(2, range(0, size(M), 16), range(0, size(N), 16)))
          atomic_add(matmul(load<16, 16>(a, {i, 0}), load<16, 16>(b, {0, j})), {n, i, j}, c);
      });
  for (const Int bands : {1, 15, 16, 17, 35}) {
    const Tensor<FP32> c{device, {2, 16 * bands, 48}};
    count(device, filled<FP16>(device, {16 * bands, 16}, 1), filled<FP16>(device, {16, 48}, 1), c);
    CHECK(is_equal(c, 16));
  }
}

DEVICE_TEST("the largest tiles get the most warps, and fewer registers", "[matrix]") {
  if (is_simulated(device)) skip("these sums are larger than the cube's buffer");
  CHECK(multiplies<BF16>(device, tiled<BF16, 192, 256, 32>(), {200, 260, 70}));
  CHECK(multiplies<BF16>(device, tiled<BF16, 256, 192, 32>(), {260, 200, 96}));
  CHECK(multiplies<BF16>(device, tiled<BF16, 512, 64, 32>(), {520, 64, 96}));
}

DEVICE_TEST("gathered rows may be transposed into a product", "[matrix]") {
  const auto score = kernel("score", [](In<FP16, 16, 16> x, In<INT32, 16> rows,
                                        Out<FP32, 16, 16> out) {
    store(matmul(load<16, 16>(x, {0, 0}), transpose(gather_rows<16>(x, load<16, 1>(rows, {0})))),
          {0, 0}, out);
  });
  const Matrix x = exact_matrix(16, 16, 1);
  const Values rows = tabulate(1, 16, [](Int, Int k) { return k * 5 % 16; });
  const Tensor<FP32> out{device, {16, 16}};
  score(device, tensor_of<FP16>(device, x), tensor_of<INT32>(device, {16}, rows), out);
  CHECK(is_equal(out, x * Matrix{16, 16, [&](Int k, Int j) { return x(j * 5 % 16, k); }}));
}

DEVICE_TEST("a sum from zeros is whole until a trip gives it a valid region", "[passes]") {
  const auto sums =
      kernel("sums", [](In<FP32, 8> x, Index start, Index stop, Index step, Out<FP32, 2, 8> out) {
        Tile<1, 8, FP32> sum = zeros<1, 8, FP32>();
        for (const Index k : range(start, stop, step)) {
          when(k == start, [&] { store(sum, {0, 0}, out); });
          sum += load<1, 8>(x, {0}, {.valid_cols = 3});
        }
        store(sum, {1, 0}, out);
      });
  const auto after = [&](Int start, Int stop, Int step) {
    const auto out = filled<FP32>(device, {2, 8}, 7);
    sums(device, filled<FP32>(device, {8}, 1), start, stop, step, out);
    return values_of(out);
  };
  const Values untouched = {7, 7, 7, 7, 7, 7, 7, 7, 0, 0, 0, 0, 0, 0, 0, 0};
  const Values twice = {0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 2, 7, 7, 7, 7, 7};
  CHECK(is_equal(after(3, 3, 1), untouched));
  CHECK(is_equal(after(3, 5, -1), untouched));
  CHECK(is_equal(after(3, 5, 1), twice));
  CHECK(is_equal(after(5, 3, -1), twice));
}

DEVICE_TEST("an output keeps its unit stride when it aliases a parameter that is never used",
            "[runtime]") {
  if (!is_stand_in(device) && device.uses_host_memory()) skip("this reads generated CUDA");
  const auto copy = kernel("copy", [](In<FP32, V> in, Out<FP32, V> /*unused*/, Out<FP32, V> out) {
    store(load<1, V>(in, {0}), {0}, out);
  });
  const Tensor<FP32> in{device, {64}};
  const Tensor<FP32> out{device, {64}};
  CHECK(copy.source(device, in, out, out).find("Access<float, Alignment::Strided") ==
        std::string::npos);
}

}  // namespace
}  // namespace pto::test
