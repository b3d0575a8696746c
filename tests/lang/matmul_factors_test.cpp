// Where the factors of a product come from: transposes, strides, and partly valid tiles.
#include "tests/support/gemm.hpp"

namespace pto::test {
namespace {

constexpr Storage kByColumns{.by_columns = true};

template <class T, int Side>
void check_views(const Device& device) {
  const Gemm<T>& multiply = tiled<T, Side, Side, Side>();
  CHECK(multiplies(device, multiply, {80, 112, 144, kByColumns}));
  CHECK(multiplies(device, multiply, {80, 112, 144, {}, kByColumns}));
  CHECK(multiplies(device, multiply, {80, 112, 144, kByColumns, kByColumns, kByColumns}));
}

DEVICE_TEST("either factor may be a transposed view", "[matrix]") {
  check_views<BF16, 64>(device);
  check_views<FP16, 32>(device);
  check_views<INT8, 64>(device);
  check_views<FP32, 32>(device);
}

DEVICE_TEST("factors may be misaligned, and have odd strides or no unit stride", "[matrix]") {
  constexpr Storage kOdd{.lead = 1, .gap = 2};
  constexpr Storage kOddColumns{.by_columns = true, .lead = 3};
  constexpr Storage kSpread{.lead = 1, .step = 3};
  for_types<FP64, BF16, INT8>(device, [&]<class T>(T) {
    constexpr int kSide = T::dtype == DType::FP64 ? 32 : 64;
    const Gemm<T>& multiply = tiled<T, kSide, kSide, kSide>();
    CHECK(multiplies(device, multiply, {69, 75, 131, kOdd, kOdd, kOdd}));
    CHECK(multiplies(device, multiply, {69, 75, 131, kOddColumns, kOddColumns}));
    CHECK(multiplies(device, multiply, {69, 75, 131, kSpread, kSpread, kSpread}));
  });
  CHECK(multiplies(device, tiled<FP16, 32, 32, 32>(), {69, 72, 131, kOdd}));
}

DEVICE_TEST("either factor may be computed in the loop, from tiles that lie either way",
            "[matrix]") {
  const auto dequantised = kernel("dequantised", [](In<FP32, M, K> a, In<INT8, N, K> b,
                                                    In<FP32, N> scales, Out<FP32, M, N> c) {
    for (const auto [i, j] : grid(range(0, size(M), 16), range(0, size(N), 64))) {
      Tile<16, 64, FP32> sum = zeros<16, 64, FP32>();
      for (const Index k : range(0, size(K), 64)) {
        const auto weights =
            row_expand_mul(cast<FP32>(load<64, 64>(b, {j, k})) + 1, load<64, 1>(scales, {j}));
        sum = matmul_acc(sum, cast<BF16>(load<16, 64>(a, {i, k})), transpose(cast<BF16>(weights)));
      }
      store(sum, {i, j}, c);
    }
  });
  const Matrix a = exact_matrix(19, 400, 1);
  const Matrix b = exact_matrix(80, 400, 2);
  const Matrix weights{400, 80,
                       [&](Int k, Int j) { return (b(j, k) + 1) * static_cast<double>(j % 4); }};
  const Tensor<FP32> scales =
      tensor_of<FP32>(device, {80}, tabulate(1, 80, [](Int, Int j) { return j % 4; }));
  for (const Storage& storage : {Storage{}, kByColumns, Storage{.lead = 1, .gap = 2}}) {
    CAPTURE(storage);
    const Tensor<FP32> c{device, {19, 80}};
    dequantised(device, Stored<FP32>{device, a, storage}.view(),
                Stored<INT8>{device, b, storage}.view(), scales, c);
    CHECK(is_equal(c, a * weights));
  }
}

DEVICE_TEST("a factor may be a broadcast, or run backwards", "[matrix]") {
  const Matrix row = exact_matrix(1, 72, 1);
  const Matrix right = exact_matrix(72, 80, 2);
  const Tensor<BF16> a = tensor_of<BF16>(device, row);
  const Tensor<BF16> b = tensor_of<BF16>(device, right);
  const Tensor<FP32> c{device, {70, 80}};
  tiled<BF16, 64, 64, 64>()(device, TensorView<BF16>{device, a.data(), {70, 72}, {0, 1}},
                            TensorView<BF16>{device, b.data() + Int{71 * 80}, {72, 80}, {-80, 1}},
                            c);
  const Matrix flipped{72, 80, [&](Int k, Int j) { return right(71 - k, j); }};
  CHECK(is_equal(c, row.repeated(70, 72) * flipped));
}

DEVICE_TEST("a product never reads past the end of a factor", "[matrix]") {
  require_host_memory(device);
  const GuardedPages pages{1 << 16};
  const auto at_end = [&](Int rows, Int cols) {
    return TensorView<FP32>{device, static_cast<float*>(pages.end()) - (rows * cols), {rows, cols}};
  };
  at_end(37, 37).fill(1);
  const Tensor<FP32> c{device, {37, 37}};
  for (const TensorView<FP32>& x : {at_end(37, 37), at_end(37, 37).permute({1, 0})}) {
    tiled<FP32, 32, 32, 32>()(device, x, x, c);
    CHECK(is_equal(c, 37));
    c.fill(0);
    tiled<FP32, 3, 32, 32>()(device, x, x, c);
    CHECK(is_equal(c, 37));
  }
}

template <class T, int Rows, int Cols, int Depth>
void check_shifted(const Device& device, const Storage& storage) {
  const auto shifted = kernel("shifted", [](In<T, M, K> a, In<T, K, N> b, Index i, Index j, Index k,
                                            Out<accum_t<T>, Rows, Cols> c) {
    store(matmul(load<Rows, Depth>(a, {i, k}, {.fill = 0}),
                 load<Depth, Cols>(b, {k, j}, {.fill = 0})),
          {0, 0}, c);
  });
  const Matrix a = exact_matrix(Rows, Depth, 1);
  const Matrix b = exact_matrix(Depth, Cols, 2);
  const Stored<T> left{device, a, storage};
  const Stored<T> right{device, b, {.lead = 1, .gap = 2}};
  for (const auto& [i, j, k] : {std::array{0, 0, 0}, {-1, -19, -3}, {2, 5, 9}, {0, Cols, 0}}) {
    CAPTURE(Rows, i, j, k);
    const auto c = filled<accum_t<T>>(device, {Rows, Cols}, 7);
    shifted(device, left.view(), right.view(), i, j, k, c);
    CHECK(is_equal(c, a.block(i, k, Rows, Depth) * b.block(k, j, Depth, Cols)));
  }
}

DEVICE_TEST("very flat and very tall products may start anywhere around their factors",
            "[matrix]") {
  require_host_memory(device);
  for_types<FP64, FP32, BF16, INT8>(
      device, [&]<class T>(T) { check_shifted<T, 3, 75, 21>(device, kByColumns); });
  check_shifted<FP32, 203, 24, 21>(device, kByColumns);
  check_shifted<FP16, 203, 24, 21>(device, {});
}

template <class T, int Rows, int Cols, int Depth>
void check_transposes(const Device& device) {
  const auto both = kernel("both", [](In<T, K, M> a, In<T, N, K> b, Out<accum_t<T>, N, M> c) {
    for (const auto [i, j] : grid(range(0, size(M), Rows), range(0, size(N), Cols))) {
      Tile<Rows, Cols, accum_t<T>> acc = zeros<Rows, Cols, accum_t<T>>();
      for (const Index k : range(0, size(K), Depth))
        acc = matmul_acc(acc, transpose(load<Depth, Rows>(a, {k, i})),
                         transpose(load<Cols, Depth>(b, {j, k})));
      store(transpose(acc), {j, i}, c);
    }
  });
  const Matrix a = exact_matrix(80, 112, 1);
  const Matrix b = exact_matrix(48, 80, 2);
  const Tensor<accum_t<T>> c{device, {48, 112}};
  both(device, tensor_of<T>(device, a), tensor_of<T>(device, b), c);
  CHECK(is_equal(c, b * a));
}

DEVICE_TEST("factors and their product may be transposed in the kernel", "[matrix]") {
  check_transposes<BF16, 64, 32, 64>(device);
  check_transposes<FP16, 24, 40, 16>(device);
  check_transposes<INT8, 64, 32, 32>(device);
  check_transposes<FP32, 20, 36, 12>(device);
}

DEVICE_TEST("one tile may be both factors, and be used outside the product too", "[matrix]") {
  const auto gram = kernel("gram", [](In<BF16, M, N> in, Out<FP32, 3, 64, 64> out) {
    const auto x = load<64, 64>(in, {0, 0}, {.fill = 0});
    const auto flipped = transpose(x);
    store(matmul(x, x), {0, 0, 0}, out);
    store(matmul(x, transpose(x)), {1, 0, 0}, out);
    store(matmul(flipped, x) + cast<FP32>(flipped), {2, 0, 0}, out);
  });
  const Matrix given = exact_matrix(50, 56, 1);
  const Matrix x = given.block(0, 0, 64, 64);
  const Tensor<FP32> out{device, {3, 64, 64}};
  gram(device, tensor_of<BF16>(device, given), out);
  CHECK(is_equal(out.slice(0, 0, 1), x * x));
  CHECK(is_equal(out.slice(0, 1, 2), x * x.transposed()));
  CHECK(is_equal(out.slice(0, 2, 3), (x.transposed() * x) + x.transposed()));
}

DEVICE_TEST("a factor may span any two axes of its tensor", "[matrix]") {
  const auto heads = kernel("heads", [](In<FP16, M, 3, 64> x, In<FP16, 3, 64, 32> w,
                                        Out<FP32, 3, M, 32> out) {
    for (const auto [head, i] : grid(3, range(0, size(M), 64)))
      store(matmul(load<64, 64>(permute<1, 0, 2>(x), {head, i, 0}), load<64, 32>(w, {head, 0, 0})),
            {head, i, 0}, out);
  });
  const Matrix x = exact_matrix(70, 192, 1);
  const Matrix w = exact_matrix(192, 32, 2);
  const Tensor<FP32> out{device, {3, 70, 32}};
  heads(device, tensor_of<FP16>(device, {70, 3, 64}, x.values),
        tensor_of<FP16>(device, {3, 64, 32}, w.values), out);
  for (Int head = 0; head < 3; ++head)
    CHECK(is_equal(out.slice(0, head, head + 1),
                   x.block(0, 64 * head, 70, 64) * w.block(64 * head, 0, 64, 32)));
}

template <class T, int Side>
void check_limits(const Device& device) {
  const auto limited =
      kernel("limited", [](In<T, Side, K> a, In<T, K, Side> b, Index rows, Index cols,
                           Index left_depth, Index right_depth, Out<FP32, Side, Side> c) {
        Tile<Side, Side, FP32> acc = zeros<Side, Side, FP32>();
        for (const Index k : range(0, size(K), Side))
          acc = matmul_acc(
              acc, load<Side, Side>(a, {0, k}, {.valid_rows = rows, .valid_cols = left_depth - k}),
              load<Side, Side>(b, {k, 0}, {.valid_rows = right_depth - k, .valid_cols = cols}));
        store(acc, {0, 0}, c);
      });
  constexpr Int kDepth = Int{3} * Side;
  for (const auto& [rows, cols, left_depth, right_depth] :
       {std::array<Int, 4>{Side, Side, kDepth, kDepth},
        {Side - 3, 9, Side + 5, kDepth},
        {1, Side - 1, kDepth, (2 * Side) - 1},
        {7, 17, 3, 2},
        {Side, Side, 0, 5},
        {0, 4, 9, 9}}) {
    CAPTURE(Side, rows, cols, left_depth, right_depth);
    const Int depth = std::min(left_depth, right_depth);
    const Matrix a = exact_matrix(rows, depth, 1);
    const Matrix b = exact_matrix(depth, cols, 2);
    const Tensor<FP32> c = filled<FP32>(device, {Side, Side}, 7);
    limited(device, tensor_of<T>(device, a.block(0, 0, Side, kDepth, kNaN)),
            tensor_of<T>(device, b.block(0, 0, kDepth, Side, kNaN)), rows, cols, left_depth,
            right_depth, c);
    CHECK(is_equal(c, (a * b).block(0, 0, Side, Side, 7)));
  }
}

DEVICE_TEST("NaN beyond either factor's valid region never enters a product", "[matrix]") {
  check_limits<BF16, 64>(device);
  check_limits<FP16, 32>(device);
  check_limits<FP32, 40>(device);
}

DEVICE_TEST("a factor is filled on every side of its tensor", "[matrix]") {
  const auto shifted =
      kernel("shifted", [](In<BF16, M, N> x, Index row, Index col, Out<FP32, 2, 64, 64> out) {
        const auto right = load<64, 64>(x, {col, row}, {.fill = 0});
        store(matmul(load<64, 64>(x, {row, col}, {.fill = 0}), right), {0, 0, 0}, out);
        store(matmul(load<64, 64>(x, {row, col}, {.fill = 2}), right), {1, 0, 0}, out);
      });
  const Matrix x = exact_matrix(50, 56, 1);
  const Stored<BF16> stored{device, x, {.lead = 8, .gap = 8}};
  for (const auto& [row, col] :
       {std::pair{0, 0}, {-3, -17}, {-20, 9}, {1, -8}, {70, 0}, {-90, 0}}) {
    CAPTURE(row, col);
    const Tensor<FP32> out = filled<FP32>(device, {2, 64, 64}, 7);
    shifted(device, stored.view(), row, col, out);
    const Matrix right = x.block(col, row, 64, 64);
    CHECK(is_equal(out.slice(0, 0, 1), x.block(row, col, 64, 64) * right));
    CHECK(is_equal(out.slice(0, 1, 2), x.block(row, col, 64, 64, 2) * right));
  }
}

DEVICE_TEST("a product may overwrite its own factor, and read what it stored", "[matrix]") {
  const auto twice = kernel("twice", [](InOut<FP16, M, 64> x, In<FP16, 64, 64> w) {
    for (const Index i : grid(range(0, size(M), 64)))
      for ([[maybe_unused]] const Index step : range(2))
        store(cast<FP16>(matmul(load<64, 64>(x, {i, 0}), load<64, 64>(w, {0, 0}))), {i, 0}, x);
  });
  const Matrix start = exact_matrix(100, 64, 1);
  const Matrix w{64, 64,
                 [](Int i, Int j) { return (i + 1) % 64 == j || i == (5 * j) % 64 ? 1 : 0; }};
  const Tensor<FP16> x = tensor_of<FP16>(device, start);
  twice(device, x, tensor_of<FP16>(device, w));
  CHECK(is_equal(x, start * w * w));
}

DEVICE_TEST("garbage past the valid inner extent never enters a product", "[matrix]") {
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

DEVICE_TEST("an accumulator must agree with the product's valid region", "[matrix]") {
  const auto ragged = kernel("ragged", [](InOut<FP32, 8, 8> x, Index rows) {
    const auto whole = load<8, 8>(x, {0, 0});
    store(matmul_acc(whole, load<8, 8>(x, {0, 0}, {.valid_rows = rows}), whole), {0, 0}, x);
  });
  const std::string product = line(-2);
  const Tensor<FP32> x{device, {8, 8}};
  CHECK(faults(device, [&] { ragged(device, x, 5); },
               {"matmul_acc", "[8, 8] and [5, 8]", "fillpad", product}));
}

DEVICE_TEST("a field of bits beside a product converts exactly", "[matrix]") {
  const auto fields =
      kernel("fields", [](In<BF16, 16, 16> a, In<INT32, 16, 16> bits, Out<FP32, 16, 16> out) {
        const auto word = load<16, 16>(bits, {0, 0});
        const auto zero = matmul(load<16, 16>(a, {0, 0}), load<16, 16>(a, {0, 0}));
        store(zero + cast<FP32>((word & 0x7fffff) - 0x7ffffe) + cast<FP32>((word >> 28 & 15) + 3),
              {0, 0}, out);
      });
  const auto word = [](Int i, Int j) { return ((i - 8) << 28) + (j % 2 == 0 ? j : 0x800000 - j); };
  const Tensor<FP32> out{device, {16, 16}};
  fields(device, filled<BF16>(device, {16, 16}, 0),
         tensor_of<INT32>(device, {16, 16}, tabulate(16, 16, word)), out);
  CHECK(is_equal(out, tabulate(16, 16, [&](Int i, Int j) {
                   return (word(i, j) & 0x7fffff) - 0x7ffffe + (word(i, j) >> 28 & 15) + 3;
                 })));
}

DEVICE_TEST("a loop reads rows and columns of scales, and one tile both ways round", "[matrix]") {
  const auto scaled = kernel("scaled", [](In<BF16, 64, 32> a, In<BF16, N, 32> b, In<FP32, N> by_col,
                                          In<FP32, 60, N> by_row, Out<FP32, 64, 32> out) {
    Tile<64, 32, FP32> sum = zeros<64, 32, FP32>();
    Tile<1, 48, FP32> last = zeros<1, 48, FP32>();
    for (Index j : range(0, size(N), 48)) {
      const auto tile = load<48, 32>(b, {j, 0}, {.fill = 0});
      const auto dots = matmul(load<64, 32>(a, {0, 0}), transpose(tile));
      const auto weights =
          col_expand_add(row_expand_mul(dots, load<64, 1>(by_row, {0, j}, {.fill = 0})), last);
      last = load<1, 48>(by_col, {j}, {.fill = 0});
      sum = matmul_acc(sum, cast<BF16>(clamp(col_expand_mul(weights, last), -9, 9)), tile);
    }
    store(sum, {0, 0}, out);
  });
  const Int n = 400;
  const auto run = [&](const Device& on) {
    const Tensor<FP32> out{on, {64, 32}};
    scaled(on, tensor_of<BF16>(on, {64, 32}, small_integers(64 * 32L, 1)),
           tensor_of<BF16>(on, {n, 32}, small_integers(n * 32, 2)),
           tensor_of<FP32>(on, {n}, small_integers(n, 3)),
           tensor_of<FP32>(on, {60, n}, small_integers(60 * n, 4)), out);
    return values_of(out);
  };
  CHECK(is_equal(run(device), run(Device{"ref"})));
}

}  // namespace
}  // namespace pto::test
