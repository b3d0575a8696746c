// Matrix products, and placement by hand, which must not change a result on any device.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

constexpr Dim<"K"> K;

Values product_of(const Values& a, const Values& b, Int rows, Int depth, Int cols) {
  return tabulate(rows, cols, [&](Int i, Int j) {
    double sum = 0;
    for (Int k = 0; k < depth; ++k) sum += a[(i * depth) + k] * b[(k * cols) + j];
    return sum;
  });
}

template <class T, int Rows, int Depth, int Cols>
void gemm(In<T, M, K> a, In<T, K, N> b, Out<accum_t<T>, M, N> c) {
  for (const auto [i, j] : grid(range(0, size(M), Rows), range(0, size(N), Cols))) {
    Tile<Rows, Cols, accum_t<T>> acc = zeros<Rows, Cols, accum_t<T>>();
    for (const Index k : range(0, size(K), Depth))
      acc = matmul_acc(acc, load<Rows, Depth>(a, {i, k}), load<Depth, Cols>(b, {k, j}));
    store(acc, {i, j}, c);
  }
}

template <class T, int Rows, int Depth, int Cols>
void check_gemm(const Device& device, Int rows, Int depth, Int cols) {
  CAPTURE(Rows, Depth, Cols, rows, depth, cols);
  static const auto multiply = kernel("gemm", gemm<T, Rows, Depth, Cols>);
  const Values a = small_integers(rows * depth, 1);
  const Values b = small_integers(depth * cols, 2);
  const auto c = filled<accum_t<T>>(device, {rows, cols}, 7);
  multiply(device, tensor_of<T>(device, {rows, depth}, a), tensor_of<T>(device, {depth, cols}, b),
           c);
  CHECK(is_equal(c, product_of(a, b, rows, depth, cols)));
}

DEVICE_TEST("a tiled product of every type, whole and ragged", "[lang]") {
  for_types<FP64, FP32, FP16, BF16, INT8, INT32>(device, [&]<class T>(T) {
    check_gemm<T, 32, 16, 32>(device, 64, 64, 32);
    check_gemm<T, 32, 16, 32>(device, 45, 37, 70);
    check_gemm<T, 32, 16, 32>(device, 3, 0, 5);
  });
}

DEVICE_TEST("products of vectors and of odd shapes", "[lang]") {
  check_gemm<FP32, 1, 8, 24>(device, 2, 19, 30);
  check_gemm<FP32, 24, 8, 1>(device, 30, 19, 2);
  check_gemm<FP32, 1, 8, 1>(device, 2, 19, 3);
  check_gemm<FP32, 5, 1, 7>(device, 6, 3, 8);
  check_gemm<FP32, 3, 5, 7>(device, 4, 11, 9);
}

DEVICE_TEST("garbage past the valid inner extent never enters a product", "[lang]") {
  const auto attend = kernel("attend", [](In<FP32, 4, 16> q, In<FP32, 8, 16> k, In<FP32, 8, 16> v,
                                          Index keys, Out<FP32, 4, 16> out) {
    const auto scores =
        matmul(load<4, 16>(q, {0, 0}), transpose(load<8, 16>(k, {0, 0}, {.valid_rows = keys})));
    const auto weights = row_expand_expdif(scores, row_max(scores));
    // All of v is loaded, so only the left factor says where the sum ends.
    store(row_expand_div(matmul(weights, load<8, 16>(v, {0, 0})), row_sum(weights)), {0, 0}, out);
  });
  const Values k = tabulate(8, 16, [](Int key, Int) { return key < 3 ? 0 : kNaN; });
  const Values v =
      tabulate(8, 16, [](Int key, Int) { return key < 3 ? static_cast<double>(key + 1) : kNaN; });
  const Tensor<FP32> out{device, {4, 16}};
  attend(device, filled<FP32>(device, {4, 16}, 1), tensor_of<FP32>(device, {8, 16}, k),
         tensor_of<FP32>(device, {8, 16}, v), 3, out);
  CHECK(is_close(out, 2, 1e-6));
}

DEVICE_TEST("flash attention over ragged queries and keys matches ref", "[lang]") {
  const auto attend = kernel("attend", [](In<BF16, M, 32> q, In<BF16, N, 32> k, In<BF16, N, 32> v,
                                          Out<FP32, M, 32> out) {
    for (const Index i : grid(range(0, size(M), 16))) {
      const auto queries = load<16, 32>(q, {i, 0});
      Tile<16, 1, FP32> top = full<16, 1, FP32>(-kInf);
      Tile<16, 1, FP32> total = zeros<16, 1, FP32>();
      Tile<16, 32, FP32> acc = zeros<16, 32, FP32>();
      for (const Index j : range(0, size(N), 16)) {
        const Tile scores = matmul(queries, transpose(load<16, 32>(k, {j, 0}))) * 0.125;
        const Tile new_top = maximum(top, row_max(scores));
        const Tile weights = row_expand_expdif(scores, new_top);
        const Tile decay = exp(top - new_top);
        total = total * decay + row_sum(weights);
        acc = matmul_acc(row_expand_mul(acc, decay), weights, cast<FP32>(load<16, 32>(v, {j, 0})));
        top = new_top;
      }
      store(row_expand_div(acc, total), {i, 0}, out);
    }
  });
  const auto result_on = [&](const Device& where) {
    const Tensor<FP32> out{where, {21, 32}};
    attend(where, tensor_of<BF16>(where, {21, 32}, small_integers(Int{21} * 32, 1)),
           tensor_of<BF16>(where, {75, 32}, small_integers(Int{75} * 32, 2)),
           tensor_of<BF16>(where, {75, 32}, small_integers(Int{75} * 32, 3)), out);
    return values_of(out);
  };
  CHECK(is_close(result_on(device), result_on(Device{"ref"}), 1e-4));
}

DEVICE_TEST("an FP32 product keeps every bit of its factors", "[lang]") {
  const Values identity = tabulate(16, 16, [](Int i, Int j) { return i == j ? 1 : 0; });
  const Tensor<FP32> c{device, {16, 16}};
  kernel("gemm", gemm<FP32, 16, 16, 16>)(device, filled<FP32>(device, {16, 16}, 1 + 0x1p-12),
                                         tensor_of<FP32>(device, {16, 16}, identity), c);
  CHECK(is_equal(c, 1.000244140625));
}

DEVICE_TEST("a product starts from a bias, another product or a computed tile", "[lang]") {
  const auto starts =
      kernel("starts", [](In<FP16, 16, 16> in, In<FP32, 16> bias, Out<FP32, 4, 16, 16> out) {
        const auto x = load<16, 16>(in, {0, 0});
        const auto biased = matmul_bias(x, x, load<1, 16>(bias, {0}));
        store(matmul_acc(biased, x, x), {1, 0, 0}, out);
        store(biased, {0, 0, 0}, out);
        store(matmul_acc(biased * 2, x, x), {2, 0, 0}, out);
        store(matmul_acc(matmul(x, x), x, -x), {3, 0, 0}, out);
      });
  const Values x = small_integers(256, 1);
  const Values square = product_of(x, x, 16, 16, 16);
  const Tensor<FP32> out{device, {4, 16, 16}};
  starts(device, tensor_of<FP16>(device, {16, 16}, x), tensor_of<FP32>(device, {16}, counting(16)),
         out);
  CHECK(is_equal(out, tabulate(4, 256, [&](Int which, Int k) {
                   const auto bias = static_cast<double>(k % 16);
                   return std::array{square[k] + bias, (2 * square[k]) + bias,
                                     (3 * square[k]) + (2 * bias), 0.0}[which];
                 })));
}

DEVICE_TEST("a loop may read the sum that it is accumulating", "[lang]") {
  const auto prefixes = kernel("prefixes", [](In<FP32, 8, 8> in, Out<BF16, 3, 8, 8> out) {
    const auto x = load<8, 8>(in, {0, 0});
    Tile<8, 8, FP32> acc = matmul(x, x);
    for (const Index step : range(3)) {
      const Tile<8, 8, FP32> before = acc;
      acc = matmul_acc(acc, x, x);
      store(cast<BF16>(before), {step, 0, 0}, out);
    }
  });
  const Tensor<BF16> out{device, {3, 8, 8}};
  prefixes(device, filled<FP32>(device, {8, 8}, 1), out);
  CHECK(is_equal(out, tabulate(3, 64, [](Int step, Int) { return 8.0 * (step + 1); })));
}

DEVICE_TEST("a product shares a kernel with a named extent", "[lang]") {
  const auto scaled = kernel("scaled", [](In<FP32, 8, V> rows, Out<FP32, 8, 8> out) {
    const auto corner = load<8, 8>(rows, {0, 0});
    Tile<8, 8, FP32> acc = zeros<8, 8, FP32>();
    for ([[maybe_unused]] const Index step : range(2)) acc = matmul_acc(acc, corner, corner);
    store(row_expand_add(acc, row_sum(load<8, V>(rows, {0, 0}))), {0, 0}, out);
  });
  const Tensor<FP32> out{device, {8, 8}};
  scaled(device, filled<FP32>(device, {8, 5000}, 1), out);
  CHECK(is_equal(out, 5016));
}

DEVICE_TEST("an accumulator must agree with the product's valid region", "[lang]") {
  const auto ragged = kernel("ragged", [](InOut<FP32, 8, 8> x, Index rows) {
    const auto whole = load<8, 8>(x, {0, 0});
    store(matmul_acc(whole, load<8, 8>(x, {0, 0}, {.valid_rows = rows}), whole), {0, 0}, x);
  });
  const Tensor<FP32> x{device, {8, 8}};
  CHECK(faults(device, [&] { ragged(device, x, 5); },
               {"matmul_acc", "[8, 8] and [5, 8]", "fillpad", line(-3)}));
}

DEVICE_TEST("a product placed by hand gives the same result", "[lang]") {
  const auto placed = kernel("placed", [](In<BF16, M, K> a, In<BF16, K, N> b, Out<FP32, M, N> c) {
    Tile<32, 32, FP32> acc = create_tile<32, 32, FP32>(MemorySpace::Acc);
    for (const Index k : range(0, size(K), 16)) {
      const auto left = load<32, 16>(a, {0, k}, {.memory = MemorySpace::Mat});
      const auto right = load<16, 32>(b, {k, 0}, {.memory = MemorySpace::Mat});
      acc = matmul_acc(acc, move(left, MemorySpace::Left), move(right, MemorySpace::Right));
    }
    store(-move(acc, MemorySpace::Vec), {0, 0}, c);
  });
  const Values a = small_integers(30 * 41, 1);
  const Values b = small_integers(41 * 20, 2);
  const Tensor<FP32> c{device, {30, 20}};
  placed(device, tensor_of<BF16>(device, {30, 41}, a), tensor_of<BF16>(device, {41, 20}, b), c);
  Values want = product_of(a, b, 30, 41, 20);
  for (double& element : want) element = -element;
  CHECK(is_equal(c, want));
}

}  // namespace
}  // namespace pto::test
