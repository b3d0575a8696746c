// Scans and reductions with the user's own combiner.
#include <tuple>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

/// The maps h -> a h + b, composed. That is associative and not commutative, and exact as it wraps.
const auto then = [](auto a1, auto b1, auto a2, auto b2) {
  return std::tuple{a1 * a2, a2 * b1 + b2};
};

struct Recurrence {
  Int rows, cols;
  Values a = tabulate(rows, cols, [](Int i, Int j) { return (2 * ((i + (j * j)) % 5)) - 3; });
  Values b = small_integers(rows * cols, 1);

  /// Over the first `count` elements of each line. The others are zero.
  [[nodiscard]] Values solved(bool along_rows, bool reversed, Int count) const {
    Values h(a.size());
    for (Int line = 0; line < (along_rows ? rows : cols); ++line) {
      std::uint32_t state = 0;
      for (Int step = 0; step < count; ++step) {
        const Int k = reversed ? count - 1 - step : step;
        const Int at = along_rows ? (line * cols) + k : (k * cols) + line;
        state = (state * static_cast<std::uint32_t>(static_cast<Int>(a[at]))) +
                static_cast<std::uint32_t>(static_cast<Int>(b[at]));
        h[at] = static_cast<std::int32_t>(state);
      }
    }
    return h;
  }
};

template <int Rows>
void recur_along_rows(In<INT32, N, V> a, In<INT32, N, V> b, Index count, Out<INT32, N, V> forward,
                      Out<INT32, N, V> backward) {
  for (Index i : grid(range(0, size(N), Rows))) {
    const std::tuple maps{load<Rows, V>(a, {i, 0}, {.valid_cols = count}),
                          load<Rows, V>(b, {i, 0}, {.valid_cols = count})};
    store(std::get<1>(row_scan(maps, then)), {i, 0}, forward);
    store(std::get<1>(row_scan(maps, then, {.reversed = true})), {i, 0}, backward);
  }
}

template <int Cols>
void recur_down_columns(In<INT32, N, V> a, In<INT32, N, V> b, Index count, Out<INT32, N, V> forward,
                        Out<INT32, N, V> backward) {
  for (Index j : grid(range(0, size(V), Cols))) {
    const std::tuple maps{load<N, Cols>(a, {0, j}, {.valid_rows = count}),
                          load<N, Cols>(b, {0, j}, {.valid_rows = count})};
    store(std::get<1>(col_scan(maps, then)), {0, j}, forward);
    store(std::get<1>(col_scan(maps, then, {.reversed = true})), {0, j}, backward);
  }
}

template <class Kernel>
void check_recurrence(const Device& device, const Kernel& k, Int rows, Int cols, bool along_rows) {
  const Recurrence given{rows, cols};
  const Int length = along_rows ? cols : rows;
  for (const Int count : {length, length * 2 / 3}) {
    CAPTURE(rows, cols, count);
    const Tensor<INT32> forward{device, {rows, cols}}, backward{device, {rows, cols}};
    k(device, tensor_of<INT32>(device, {rows, cols}, given.a),
      tensor_of<INT32>(device, {rows, cols}, given.b), count, forward, backward);
    CHECK(is_equal(forward, given.solved(along_rows, false, count)));
    CHECK(is_equal(backward, given.solved(along_rows, true, count)));
  }
}

DEVICE_TEST("a scan along rows keeps the order, both ways, over the valid elements", "[lang]") {
  const auto one = kernel("recur", recur_along_rows<1>);
  for (const Int width : {7, 100, 781, 6144, 20000}) check_recurrence(device, one, 2, width, true);
  const auto several = kernel("recur", recur_along_rows<4>);
  for (const Int width : {24, 3000}) check_recurrence(device, several, 6, width, true);
}

DEVICE_TEST("a scan down columns keeps the order, both ways, over the valid elements", "[lang]") {
  const auto wide = kernel("recur", recur_down_columns<64>);
  for (const Int height : {5, 300}) check_recurrence(device, wide, height, 72, false);
  const auto thin = kernel("recur", recur_down_columns<1>);
  for (const Int height : {20, 1000}) check_recurrence(device, thin, height, 2, false);
}

DEVICE_TEST("a combiner may use the kernel's scalars, and tiles of several types", "[lang]") {
  const auto k = kernel("segments", [](In<BF16, V> x, In<Bool, V> starts, Scalar<FP32> cap,
                                       Out<FP32, V> out, Out<BF16, V> peaks) {
    const auto restart = [&](auto sum1, auto flag1, auto sum2, auto flag2) {
      return std::tuple{where(flag2, sum2, minimum(sum1 + sum2, cap)), flag1 | flag2};
    };
    const auto [sums, seen] =
        row_scan(std::tuple{cast<FP32>(load<1, V>(x, {0})), load<1, V>(starts, {0})}, restart);
    store(where(seen, sums, -1), {0}, out);
    store(row_scan(load<1, V>(x, {0}), [](auto a, auto b) { return maximum(a, b); }), {0}, peaks);
  });
  const Tensor<FP32> out{device, {8}};
  const Tensor<BF16> peaks{device, {8}};
  k(device, Tensor<BF16>{device, {8}, {1, 2, 3, 1, 5, 6, 0, 1}},
    Tensor<Bool>{device, {8}, {false, true, false, false, true, false, true, false}}, 10, out,
    peaks);
  CHECK(is_equal(out, {-1, 2, 5, 6, 5, 10, 0, 1}));
  CHECK(is_equal(peaks, {1, 2, 3, 3, 5, 6, 6, 6}));
}

DEVICE_TEST("a reduction with a combiner keeps the order, and gives its identity for nothing",
            "[lang]") {
  const auto k = kernel("fold", [](In<INT32, N, V> a, In<INT32, N, V> b, Index count,
                                   Out<INT32, N> out, Out<FP32, V> last) {
    const std::tuple maps{load<N, V>(a, {0, 0}, {.valid_cols = count}),
                          load<N, V>(b, {0, 0}, {.valid_cols = count})};
    store(std::get<1>(row_reduce(maps, std::tuple{1, 0}, then)), {0}, out);
    store(col_reduce(-cast<FP32>(load<N, V>(b, {0, 0})), 9,
                     [](auto /*earlier*/, auto later) { return later; }),
          {0}, last);
  });
  const Recurrence given{3, 300};
  for (const Int count : {300, 17, 0}) {
    const auto out = filled<INT32>(device, {3}, 7);
    const Tensor<FP32> last{device, {300}};
    k(device, tensor_of<INT32>(device, {3, 300}, given.a),
      tensor_of<INT32>(device, {3, 300}, given.b), count, out, last);
    const Values h = given.solved(true, false, count);
    CHECK(is_equal(
        out, tabulate(3, 1, [&](Int i, Int) { return count > 0 ? h[(i * 300) + count - 1] : 0; })));
    CHECK(is_identical(last, tabulate(1, 300, [&](Int, Int j) { return -given.b[600 + j]; })));
  }
}

DEVICE_TEST("a long running sum keeps its digits, and may be done in place", "[lang]") {
  const auto k = kernel("cumsum", [](In<FP32, N, V> x, Out<FP32, N, V> out) {
    for (Index i : grid(size(N)))
      store(row_cumsum(load<1, V>(x, {i, 0}), {.reversed = true}), {i, 0}, out);
  });
  constexpr Int kWidth = 100000;
  const auto x = filled<FP32>(device, {1, kWidth}, 0.1F);
  k(device, x, x);
  CHECK(
      is_close(x,
               tabulate(1, kWidth,
                        [](Int, Int j) { return double{0.1F} * static_cast<double>(kWidth - j); }),
               0, 1e-6));
}

DEVICE_TEST("a scan may follow a product", "[lang]") {
  const auto k = kernel("after_product", [](In<FP16, 16, 16> x, Out<FP32, 16, 16> out) {
    const auto tile = load<16, 16>(x, {0, 0});
    store(col_cumsum(matmul(tile, tile)), {0, 0}, out);
  });
  const Tensor<FP32> out{device, {16, 16}};
  k(device, filled<FP16>(device, {16, 16}, 1), out);
  CHECK(is_equal(out, tabulate(16, 16, [](Int i, Int) { return 16 * (i + 1); })));
}

TEST_CASE("a combiner that does more than compute is refused", "[lang]") {
  const auto reading = kernel("reading", [](InOut<FP32, 8> x) {
    store(row_scan(load<1, 8>(x, {0}), [&](auto a, auto b) { return a + b * read(x, {0}); }), {0},
          x);
  });
  CHECK(throws([&] { std::ignore = reading.ir(); },
               {"row_scan", "arithmetic on scalars", "has read at", line(-3)}));
  const auto leaking = kernel("leaking", [](InOut<FP32, 8> x) {
    Scalar<FP32> outer = 0;
    store(row_scan(load<1, 8>(x, {0}), [&](auto a, auto b) { return outer = a + b; }), {0}, x);
  });
  CHECK(throws([&] { std::ignore = leaking.ir(); },
               {"assigns to the variable declared at", line(-3)}));
}

}  // namespace
}  // namespace pto::test
