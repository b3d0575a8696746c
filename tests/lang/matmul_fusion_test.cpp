// Products among other operations: computed factors, starting values and epilogues.
#include "tests/support/gemm.hpp"

namespace pto::test {
namespace {

template <class T, int Rows, int Cols, int Depth>
void check_computed(const Device& device) {
  const auto computed = kernel("computed", [](In<T, M, K> a, In<INT8, K, N> b, In<T, N> scales,
                                              In<T, K, N> plain, Out<FP32, 2, M, N> c) {
    for (const auto [i, j] : grid(range(0, size(M), Rows), range(0, size(N), Cols))) {
      Tile<Rows, Cols, FP32> both = zeros<Rows, Cols, FP32>();
      Tile<Rows, Cols, FP32> left_only = both;
      for (const Index k : range(0, size(K), Depth)) {
        // Adding one turns padding into numbers, which must still stay out of the sum.
        const Tile left = load<Rows, Depth>(a, {i, k}) + 1;
        const Tile right =
            col_expand_mul(cast<T>(load<Depth, Cols>(b, {k, j})) + 1, load<1, Cols>(scales, {j}));
        both = matmul_acc(both, left, right);
        left_only = matmul_acc(left_only, left, load<Depth, Cols>(plain, {k, j}));
      }
      store(both, {0, i, j}, c);
      store(left_only, {1, i, j}, c);
    }
  });
  const Matrix a = exact_matrix(75, 136, 1);
  const Matrix b = exact_matrix(136, 80, 2);
  const Matrix scales = exact_matrix(1, 80, 3);
  const Tensor<FP32> c{device, {2, 75, 80}};
  computed(device, tensor_of<T>(device, a), tensor_of<INT8>(device, b),
           tensor_of<T>(device, {80}, scales.values), tensor_of<T>(device, b), c);
  const Matrix left = a.map([](double x) { return x + 1; });
  const Matrix right{136, 80, [&](Int k, Int j) { return (b(k, j) + 1) * scales(0, j); }};
  CHECK(is_equal(c.slice(0, 0, 1), left * right));
  CHECK(is_equal(c.slice(0, 1, 2), left * b));
}

DEVICE_TEST("factors may be computed in the kernel", "[matrix]") {
  check_computed<BF16, 64, 64, 64>(device);
  check_computed<FP16, 32, 24, 48>(device);
  check_computed<FP32, 20, 36, 28>(device);
}

DEVICE_TEST("factors may be constants, broadcasts and masks of indices", "[matrix]") {
  const auto made = kernel("made", [](In<BF16, 64, 64> in, Out<FP32, 3, 64, 64> out) {
    const auto x = load<64, 64>(in, {0, 0});
    store(matmul(x, full<64, 64, BF16>(2)), {0, 0, 0}, out);
    store(matmul(cast<BF16>(col_index<64, 64>() <= row_index<64, 64>()), x), {1, 0, 0}, out);
    store(matmul(row_expand<64>(load<64, 1>(in, {0, 0})), transpose(-x)), {2, 0, 0}, out);
  });
  const Matrix x = exact_matrix(64, 64, 1);
  const Tensor<FP32> out{device, {3, 64, 64}};
  made(device, tensor_of<BF16>(device, x), out);
  CHECK(is_equal(out.slice(0, 0, 1), x * Matrix(64, 64, [](Int, Int) { return 2; })));
  CHECK(is_equal(out.slice(0, 1, 2),
                 Matrix(64, 64, [](Int i, Int j) { return j <= i ? 1 : 0; }) * x));
  CHECK(
      is_equal(out.slice(0, 2, 3), x.block(0, 0, 64, 1).repeated(64, 64) * (-1 * x.transposed())));
}

template <class T, int Side>
void check_chain(const Device& device) {
  const auto chain = kernel("chain", [](In<T, M, N> in, Out<accum_t<T>, 2, Side, Side> out) {
    const auto x = load<Side, Side>(in, {0, 0}, {.fill = 0});
    const Tile square = cast<T>(minimum(relu(matmul(x, x)), 100));
    store(matmul(square, x), {0, 0, 0}, out);
    store(matmul(x, square), {1, 0, 0}, out);
  });
  const Matrix given = exact_matrix(Side - 3, Side, 1);
  const Matrix x = given.block(0, 0, Side, Side);
  const Matrix square = (x * x).map([](double sum) { return std::clamp(sum, 0.0, 100.0); });
  const Tensor<accum_t<T>> out{device, {2, Side, Side}};
  chain(device, tensor_of<T>(device, given), out);
  CHECK(is_equal(out.slice(0, 0, 1), square * x));
  CHECK(is_equal(out.slice(0, 1, 2), x * square));
}

DEVICE_TEST("a product may be either factor of the next", "[matrix]") {
  check_chain<BF16, 64>(device);
  check_chain<FP16, 48>(device);
  check_chain<INT8, 64>(device);
  check_chain<FP32, 24>(device);
}

template <class T, int Rows, int Cols>
void check_epilogues(const Device& device) {
  const auto fused =
      kernel("fused", [](In<T, M, K> a, In<T, K, N> b, In<FP32, N> bias, In<T, M, N> residual,
                         Out<T, M, N> c, Out<FP32, 2, M> by_row, InOut<FP32, N> by_col,
                         InOut<FP32, 1> total) {
        for (const Index i : grid(range(0, size(M), Rows))) {
          Tile<Rows, Cols, FP32> acc = zeros<Rows, Cols, FP32>();
          for (const Index k : range(0, size(K), 32))
            acc = matmul_acc(acc, load<Rows, 32>(a, {i, k}), load<32, Cols>(b, {k, 0}));
          const Tile biased = relu(col_expand_add(acc, load<1, Cols>(bias, {0})));
          const Tile centred = row_expand_sub(biased, row_max(acc));
          store(cast<T>(centred + cast<FP32>(load<Rows, Cols>(residual, {i, 0}))), {i, 0}, c);
          store(transpose(row_sum(acc)), {0, i}, by_row);
          store(row_max(acc), {i, 1}, permute<1, 0>(by_row));
          atomic_add(col_sum(acc), {0}, by_col);
          atomic_add(col_sum(row_sum(biased)), {0}, total);
        }
      });
  constexpr Int kRows = Rows + 11;
  constexpr Int kCols = Cols - 8;
  const Matrix a = exact_matrix(kRows, 72, 1);
  const Matrix b = exact_matrix(72, kCols, 2);
  const Matrix bias = exact_matrix(1, kCols, 3);
  const Matrix residual = exact_matrix(kRows, kCols, 4);
  const Tensor<T> c{device, {kRows, kCols}};
  const Tensor<FP32> by_row{device, {2, kRows}};
  const Tensor<FP32> by_col{device, {kCols}};
  const Tensor<FP32> total{device, {1}};
  fused(device, tensor_of<T>(device, a), tensor_of<T>(device, b),
        tensor_of<FP32>(device, {kCols}, bias.values), tensor_of<T>(device, residual), c, by_row,
        by_col, total);

  const Matrix product = a * b;
  const Values maxima = product.row_maxima();
  const Matrix biased =
      (product + bias.repeated(kRows, kCols)).map([](double x) { return std::max(x, 0.0); });
  CHECK(is_equal(c, tabulate(kRows, kCols, [&](Int i, Int j) {
                   return rounded(biased(i, j) - maxima[i] + residual(i, j), T::dtype);
                 })));
  CHECK(is_equal(by_row.slice(0, 0, 1), product.row_sums()));
  CHECK(is_equal(by_row.slice(0, 1, 2), maxima));
  CHECK(is_equal(by_col, product.transposed().row_sums()));
  CHECK(is_equal(total, Matrix(1, kRows, biased.row_sums()).row_sums()));
}

DEVICE_TEST("a product may end in element-wise work, and in sums of rows and columns", "[matrix]") {
  check_epilogues<BF16, 128, 64>(device);
  check_epilogues<FP16, 32, 40>(device);
  check_epilogues<FP32, 24, 48>(device);
}

DEVICE_TEST("grid iterations may share the inner extent, and add their products", "[matrix]") {
  const auto split = kernel("split", [](In<BF16, 64, K> a, In<BF16, K, N> b, InOut<FP32, 64, N> c) {
    for (const Index k : grid(range(0, size(K), 64)))
      atomic_add(matmul(load<64, 64>(a, {0, k}), load<64, 64>(b, {k, 0})), {0, 0}, c);
  });
  const Matrix a = exact_matrix(64, 328, 1);
  const Matrix b = exact_matrix(328, 56, 2);
  const Tensor<FP32> c{device, {64, 56}};
  split(device, tensor_of<BF16>(device, a), tensor_of<BF16>(device, b), c);
  CHECK(is_equal(c, a * b));
}

DEVICE_TEST("a product starts from a bias, another product or a computed tile", "[matrix]") {
  const auto starts =
      kernel("starts", [](In<FP16, 16, 16> in, In<FP32, 16> bias, Out<FP32, 4, 16, 16> out) {
        const auto x = load<16, 16>(in, {0, 0});
        const auto biased = matmul_bias(x, x, load<1, 16>(bias, {0}));
        store(matmul_acc(biased, x, x), {1, 0, 0}, out);
        store(biased, {0, 0, 0}, out);
        store(matmul_acc(biased * 2, x, x), {2, 0, 0}, out);
        store(matmul_acc(matmul(x, x), x, -x), {3, 0, 0}, out);
      });
  const Matrix x = exact_matrix(16, 16, 1);
  const Values square = (x * x).values;
  const Tensor<FP32> out{device, {4, 16, 16}};
  starts(device, tensor_of<FP16>(device, x), tensor_of<FP32>(device, {16}, counting(16)), out);
  CHECK(is_equal(out, tabulate(4, 256, [&](Int which, Int k) {
                   const auto bias = static_cast<double>(k % 16);
                   return std::array{square[k] + bias, (2 * square[k]) + bias,
                                     (3 * square[k]) + (2 * bias), 0.0}[which];
                 })));
}

DEVICE_TEST("a product shares a kernel with a named extent", "[matrix]") {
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

DEVICE_TEST("flash attention over ragged queries and keys matches ref", "[matrix]") {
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

}  // namespace
}  // namespace pto::test
