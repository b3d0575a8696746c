// The plain tiled product: its element types, tile sizes, options and accuracy.
#include "tests/support/gemm.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("a tiled product of every type, whole and ragged", "[matrix]") {
  for_types<FP64, FP32, FP16, BF16, INT8, UINT8, INT32, INT64>(device, [&]<class T>(T) {
    const Gemm<T>& multiply = tiled<T, 32, 32, 32>();
    CHECK(multiplies(device, multiply, {64, 32, 96}));
    // Gaps keep every row aligned, so that one compilation serves all of these.
    CHECK(multiplies(device, multiply, {45, 70, 37, {.gap = 11}, {.gap = 10}, {.gap = 10}}));
    CHECK(multiplies(device, multiply, {1, 1, 1, {.gap = 15}, {.gap = 15}, {.gap = 15}}));
  });
}

DEVICE_TEST("a product of large tiles of every narrow type", "[matrix]") {
  for_types<FP16, BF16, INT8, UINT8>(device, [&]<class T>(T) {
    const Gemm<T>& multiply = tiled<T, 64, 64, 64>();
    CHECK(multiplies(device, multiply, {128, 64, 448}));
    CHECK(multiplies(device, multiply, {75, 70, 133, {.gap = 11}, {.gap = 10}, {.gap = 10}}));
    CHECK(multiplies(device, multiply, {75, 80, 144, {}, {.by_columns = true}}));
  });
}

DEVICE_TEST("one-byte factors may take their extreme values", "[matrix]") {
  const auto extreme = [&]<class T>(T, double left, double right) {
    const Tensor<INT32> c{device, {64, 64}};
    tiled<T, 64, 64, 64>()(device, filled<T>(device, {64, 128}, left),
                           filled<T>(device, {128, 64}, right), c);
    return is_equal(c, 128 * left * right);
  };
  CHECK(extreme(INT8{}, -128, -128));
  CHECK(extreme(INT8{}, 127, -128));
  CHECK(extreme(UINT8{}, 255, 255));
}

DEVICE_TEST("a sum of bytes is exact past what FP32 can count", "[matrix]") {
  const Tensor<INT32> c{device, {16, 16}};
  tiled<INT8, 16, 16, 1088>()(device, filled<INT8>(device, {16, 1088}, 127),
                              filled<INT8>(device, {1088, 16}, -127), c);
  CHECK(is_equal(c, -1088 * 127 * 127));
  tiled<UINT8, 16, 16, 288>()(device, filled<UINT8>(device, {16, 288}, 255),
                              filled<UINT8>(device, {288, 16}, 255), c);
  CHECK(is_equal(c, 288 * 255 * 255));
}

DEVICE_TEST("a product's code does not grow with its tiles", "[matrix]") {
  require_compiler(device);
  require_host_memory(device);
  const Tensor<FP32> x{device, {8, 8}};
  const Tensor<FP32> out{device, {8, 8}};
  const auto length = [&](const Gemm<FP32>& multiply) {
    return multiply.source(device, x, x, out).size();
  };
  CHECK(length(tiled<FP32, 2048, 2048, 1024>()) < length(tiled<FP32, 128, 128, 64>()) * 5 / 4);
}

DEVICE_TEST("a product is right for every count of rows and columns in its last tile", "[matrix]") {
  require_host_memory(device);
  for (Int rows = 1; rows <= 20; ++rows) {
    const Problem ragged{rows, 81 - (3 * rows), rows + 3};
    CAPTURE(rows);
    CHECK(multiplies(device, tiled<FP32, 40, 80, 24>(), ragged));
    CHECK(multiplies(
        device, tiled<FP16, 80, 24, 40>(),
        {ragged.rows, ragged.cols, ragged.depth, {.by_columns = true}, {.by_columns = true}}));
  }
}

DEVICE_TEST("a product over no inner extent is zero", "[matrix]") {
  CHECK(multiplies(device, tiled<FP32, 32, 32, 32>(), {2, 3, 0}));
  CHECK(multiplies(device, tiled<BF16, 64, 64, 64>(), {70, 72, 0}));
}

template <class T, int Rows, int Cols, int Depth>
void check_tile(const Device& device) {
  CAPTURE(Rows, Cols, Depth);
  const auto aligned = [](Int count) { return (count + 15) / 16 * 16; };
  const Problem ragged{Rows + 5, aligned(Cols + 1), aligned((2 * Depth) + 1)};
  CHECK(multiplies(device, tiled<T, Rows, Cols, Depth>(), ragged));
}

DEVICE_TEST("tiles from 16 x 16 x 16 to 128 x 256 x 64", "[matrix]") {
  check_tile<BF16, 16, 16, 16>(device);
  check_tile<FP16, 16, 128, 64>(device);
  check_tile<BF16, 64, 16, 128>(device);
  check_tile<BF16, 128, 128, 64>(device);
  check_tile<FP16, 128, 256, 64>(device);
  check_tile<BF16, 256, 64, 32>(device);
  check_tile<INT8, 128, 128, 128>(device);
  check_tile<FP32, 128, 128, 64>(device);
}

DEVICE_TEST("tiles that are no power of two", "[matrix]") {
  check_tile<BF16, 24, 40, 24>(device);
  check_tile<FP16, 80, 24, 40>(device);
  check_tile<BF16, 192, 80, 80>(device);
  check_tile<INT8, 40, 24, 80>(device);
  check_tile<FP32, 40, 80, 24>(device);
  check_tile<BF16, 65, 33, 17>(device);
  check_tile<INT8, 7, 9, 11>(device);
}

DEVICE_TEST("products of vectors and of odd shapes", "[matrix]") {
  CHECK(multiplies(device, tiled<FP32, 1, 24, 8>(), {2, 30, 19}));
  CHECK(multiplies(device, tiled<FP32, 24, 1, 8>(), {30, 2, 19}));
  CHECK(multiplies(device, tiled<FP32, 1, 1, 8>(), {2, 3, 19}));
  CHECK(multiplies(device, tiled<FP32, 5, 7, 1>(), {6, 8, 3}));
  CHECK(multiplies(device, tiled<FP32, 3, 7, 5>(), {4, 9, 11}));
  CHECK(multiplies(device, tiled<BF16, 1, 64, 64>(), {2, 72, 136}));
}

DEVICE_TEST("a long inner extent, and more tiles than a GPU has multiprocessors", "[matrix]") {
  require_compiler(device);
  CHECK(multiplies(device, tiled<BF16, 128, 128, 64>(), {2200, 2312, 712}));
  CHECK(multiplies(device, tiled<BF16, 128, 128, 64>(), {130, 136, 16392}));
  CHECK(multiplies(device, tiled<FP16, 128, 256, 64>(), {2304, 2304, 320}));
  CHECK(multiplies(device, tiled<FP16, 64, 64, 64>(), {2000, 2000, 64}));
  CHECK(multiplies(device, tiled<BF16, 32, 32, 32>(), {1000, 1000, 1000}));
  CHECK(multiplies(device, tiled<INT8, 64, 64, 64>(), {1500, 1504, 528, {}, {.by_columns = true}}));
  CHECK(multiplies(device, tiled<FP32, 128, 128, 64>(), {1500, 1600, 200}));
}

DEVICE_TEST("warps and stages never change a product", "[matrix]") {
  for (const auto& [warps, stages] : {std::pair{1, 1}, {2, 8}, {4, 2}, {8, 3}, {12, 0}, {16, 5}}) {
    CAPTURE(warps, stages);
    const Gemm<BF16> multiply{"gemm", gemm<BF16, 128, 64, 32>, {.warps = warps, .stages = stages}};
    CHECK(multiplies(device, multiply, {140, 72, 328}));
  }
}

DEVICE_TEST("an FP32 product keeps every bit of its factors, unless TF32 is allowed", "[matrix]") {
  const Matrix identity{16, 16, [](Int i, Int j) { return i == j ? 1 : 0; }};
  const Tensor<FP32> c{device, {16, 16}};
  for (const bool tf32 : {false, true}) {
    const Gemm<FP32> multiply{"gemm", gemm<FP32, 16, 16, 16>, {.tf32 = tf32}};
    multiply(device, filled<FP32>(device, {16, 16}, 1 + 0x1p-12), tensor_of<FP32>(device, identity),
             c);
    CHECK(is_close(c, 1.000244140625, tf32 ? 0x1p-12 : 0));
  }
  const Gemm<FP32> rounding{"gemm", gemm<FP32, 64, 64, 32>, {.tf32 = true}};
  CHECK(multiplies(device, rounding, {70, 72, 100}));
  CHECK(multiplies(device, rounding, {70, 72, 100, {}, {.by_columns = true}}));
}

DEVICE_TEST("a product of random numbers is accurate, and has the same bits each time",
            "[matrix]") {
  for_float_types(device, [&]<class T>(T) {
    const Matrix left = normal_matrix(70, 520, 1, T::dtype);
    const Matrix right = normal_matrix(520, 72, 2, T::dtype);
    const Tensor<T> a = tensor_of<T>(device, left);
    const Tensor<T> b = tensor_of<T>(device, right);
    const auto product = [&] {
      const Tensor<accum_t<T>> c{device, {70, 72}};
      constexpr int kSide = sizeof(typename T::storage) == 2 ? 64 : 32;
      tiled<T, kSide, kSide, kSide>()(device, a, b, c);
      return values_of(c);
    };
    const Values first = product();
    CHECK(
        is_close_in_norm(first, (left * right).values, 72, T::dtype == DType::FP64 ? 1e-14 : 1e-5));
    for (int run = 0; run < 4; ++run) CHECK(is_identical(product(), first));
  });
}

DEVICE_TEST("an infinity or NaN in a factor reaches its own row or column only", "[matrix]") {
  Matrix left = exact_matrix(70, 72, 1);
  Matrix right = exact_matrix(72, 72, 2);
  left.values[(69 * 72) + 71] = kInf;
  right.values[(3 * 72) + 65] = kNaN;
  const Tensor<FP32> c{device, {70, 72}};
  tiled<BF16, 64, 64, 64>()(device, tensor_of<BF16>(device, left), tensor_of<BF16>(device, right),
                            c);
  CHECK(is_equal(c, left * right));
}

DEVICE_TEST("a product placed by hand gives the same result", "[matrix]") {
  const auto placed = kernel("placed", [](In<BF16, M, K> a, In<BF16, K, N> b, Out<FP32, M, N> c) {
    Tile<32, 32, FP32> acc = create_tile<32, 32, FP32>(MemorySpace::Acc);
    for (const Index k : range(0, size(K), 16)) {
      const auto left = load<32, 16>(a, {0, k}, {.memory = MemorySpace::Mat});
      const auto right = load<16, 32>(b, {k, 0}, {.memory = MemorySpace::Mat});
      acc = matmul_acc(acc, move(left, MemorySpace::Left), move(right, MemorySpace::Right));
    }
    store(-move(acc, MemorySpace::Vec), {0, 0}, c);
  });
  const Matrix a = exact_matrix(30, 41, 1);
  const Matrix b = exact_matrix(41, 20, 2);
  const Tensor<FP32> c{device, {30, 20}};
  placed(device, tensor_of<BF16>(device, a), tensor_of<BF16>(device, b), c);
  CHECK(is_equal(c, -1 * (a * b)));
}

}  // namespace
}  // namespace pto::test
