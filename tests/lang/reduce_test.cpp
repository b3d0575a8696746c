// Reductions, broadcasts and transposes, on fixed and named extents.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

/// The sum, maximum and minimum of each of `count` lines, as three rows.
Values reductions_of(Int count, Int length, const std::function<double(Int, Int)>& element) {
  return tabulate(3, count, [&](Int kind, Int which) {
    double result = element(which, 0);
    for (Int k = 1; k < length; ++k) {
      const double next = element(which, k);
      result = std::array{result + next, std::max(result, next), std::min(result, next)}[kind];
    }
    return result;
  });
}

template <Extent R, Extent C, class T>
void reduce_both_ways(In<T, N, V> in, Out<accum_t<T>, N, 3> by_row, Out<accum_t<T>, 3, V> by_col) {
  const auto x = load<R, C>(in, {0, 0});
  store(row_sum(x), {0, 0}, by_row);
  store(cast<accum_t<T>>(row_max(x)), {0, 1}, by_row);
  store(cast<accum_t<T>>(row_min(x)), {0, 2}, by_row);
  store(col_sum(x), {0, 0}, by_col);
  store(cast<accum_t<T>>(col_max(x)), {1, 0}, by_col);
  store(cast<accum_t<T>>(col_min(x)), {2, 0}, by_col);
}

/// `offset` keeps every element on one side of zero, so that counting a padded zero shows.
template <Extent R, Extent C, class T = FP32>
void check_reductions(const Device& device, Int rows, Int cols, double offset) {
  CAPTURE(rows, cols, offset);
  static const auto reduce = kernel("reduce_both_ways", reduce_both_ways<R, C, T>);
  Values x = small_integers(rows * cols, 1);
  for (double& element : x) element += offset;
  const Tensor<accum_t<T>> by_row{device, {rows, 3}};
  const Tensor<accum_t<T>> by_col{device, {3, cols}};
  reduce(device, tensor_of<T>(device, {rows, cols}, x), by_row, by_col);
  CHECK(is_equal(by_row.permute({1, 0}),
                 reductions_of(rows, cols, [&](Int i, Int j) { return x[(i * cols) + j]; })));
  CHECK(
      is_equal(by_col, reductions_of(cols, rows, [&](Int j, Int i) { return x[(i * cols) + j]; })));
}

DEVICE_TEST("reductions of every type accumulate in the wide type", "[lang]") {
  for_types<FP64, FP32, FP16, BF16, INT8, UINT8, INT32, INT64>(device, [&]<class T>(T) {
    check_reductions<13, 70, T>(device, 13, 70, 119);
    check_reductions<13, 70, T>(device, 9, 41, T::dtype == DType::UINT8 ? 240 : -119);
  });
}

DEVICE_TEST("reductions of fixed tiles of any shape", "[lang]") {
  check_reductions<1, 1>(device, 1, 1, 9);
  check_reductions<3, 5>(device, 3, 5, -9);
  check_reductions<64, 64>(device, 64, 40, -9);
  check_reductions<300, 1>(device, 299, 1, 9);
  check_reductions<130, 3>(device, 130, 3, 9);
  check_reductions<2, 2500>(device, 2, 2499, -9);
}

DEVICE_TEST("reductions along and across named extents", "[lang]") {
  for (const Int length : kSomeWidths) {
    check_reductions<4, V>(device, 3, length, -9);
    check_reductions<N, 5>(device, length, 5, 9);
    check_reductions<N, 1>(device, length, 1, -9);
  }
  check_reductions<N, V>(device, 5, 7, 9);
  check_reductions<N, V>(device, 301, 517, -9);
}

DEVICE_TEST("one NaN at any position makes the maximum and minimum NaN", "[lang]") {
  const auto extremes = kernel("extremes", [](In<FP32, N, V> in, Out<FP32, N, 2> out) {
    for (const Index i : grid(size(N))) {
      store(row_max(load<1, V>(in, {i, 0})), {i, 0}, out);
      store(row_min(load<1, V>(in, {i, 0})), {i, 1}, out);
    }
  });
  for (const Int width : {33, 781, 50257}) {
    CAPTURE(width);
    const Values x = tabulate(
        33, width, [&](Int row, Int col) { return col == row * (width - 1) / 32 ? kNaN : 1; });
    const Tensor<FP32> out{device, {33, 2}};
    extremes(device, tensor_of<FP32>(device, {33, width}, x), out);
    CHECK(is_equal(out, kNaN));
  }

  const Values diagonal = tabulate(33, 33, [](Int row, Int col) { return row == col ? kNaN : 1; });
  const Tensor<FP32> by_row{device, {33, 3}};
  const Tensor<FP32> by_col{device, {3, 33}};
  kernel("fixed", reduce_both_ways<33, 33, FP32>)(
      device, tensor_of<FP32>(device, {33, 33}, diagonal), by_row, by_col);
  CHECK(is_equal(by_row, kNaN));
  CHECK(is_equal(by_col, kNaN));
}

DEVICE_TEST("a long sum keeps its small terms", "[lang]") {
  const auto total = kernel("total", [](In<FP32, V> x, Out<FP32, 1> out) {
    store(row_sum(load<1, V>(x, {0})), {0}, out);
  });
  constexpr Int kCount = 3000000;
  const Tensor<FP32> out{device, {1}};
  total(device, filled<FP32>(device, {kCount}, 0.1), out);
  CHECK(is_close(out, kCount * rounded(0.1, DType::FP32), 0, 1e-5));
}

template <Extent R, Extent C>
void expand_both_ways(In<FP32, N, V> in, In<FP32, N> per_row, In<FP32, V> per_col,
                      Out<FP32, 16, N, V> out) {
  const auto x = load<R, C>(in, {0, 0});
  const auto r = load<R, 1>(per_row, {0});
  const auto c = load<1, C>(per_col, {0});
  const Tile<R, C, FP32> results[] = {
      row_expand_add(x, r), row_expand_sub(x, r), row_expand_mul(x, r),    row_expand_div(x, r),
      row_expand_max(x, r), row_expand_min(x, r), row_expand_expdif(x, r), row_expand<C>(r),
      col_expand_add(x, c), col_expand_sub(x, c), col_expand_mul(x, c),    col_expand_div(x, c),
      col_expand_max(x, c), col_expand_min(x, c), col_expand_expdif(x, c), col_expand<R>(c)};
  for (int k = 0; k < 16; ++k) store(results[k], {k, 0, 0}, out);
}

DEVICE_TEST("every row and column broadcast", "[lang]") {
  constexpr Int kRows = 5;
  constexpr Int kCols = 37;
  const Values x = normal(kRows * kCols, 1);
  const Values r = normal(kRows, 2);
  const Values c = normal(kCols, 3);
  const Values want = tabulate(16, kRows * kCols, [&](Int operation, Int k) {
    const double a = x[k];
    const double b = operation < 8 ? r[k / kCols] : c[k % kCols];
    return std::array{a + b,          a - b,          a * b,           a / b,
                      std::max(a, b), std::min(a, b), std::exp(a - b), b}[operation % 8];
  });
  for (const auto& expand :
       {kernel("whole", expand_both_ways<kRows, kCols>), kernel("ragged", expand_both_ways<8, 64>),
        kernel("named", expand_both_ways<N, V>)}) {
    const Tensor<FP32> out{device, {16, kRows, kCols}};
    expand(device, tensor_of<FP32>(device, {kRows, kCols}, x), tensor_of<FP32>(device, {kRows}, r),
           tensor_of<FP32>(device, {kCols}, c), out);
    CHECK(is_close(out, want, 0, 2e-6));
  }
}

template <Extent R, Extent C>
void transpose_and_index(In<INT32, N, V> in, Out<INT32, V, N> out) {
  const auto x = load<R, C>(in, {0, 0}) + row_index<R, C>() * 100;
  store(transpose(x) + row_index<C, R>() * 10000, {0, 0}, out);
}

DEVICE_TEST("transpose and the index tiles", "[lang]") {
  const auto check_shape = [&](const auto& flip, Int rows, Int cols) {
    CAPTURE(rows, cols);
    const Values x = small_integers(rows * cols, 1);
    const Tensor<INT32> out{device, {cols, rows}};
    flip(device, tensor_of<INT32>(device, {rows, cols}, x), out);
    CHECK(is_equal(out, tabulate(cols, rows, [&](Int j, Int i) {
                     return x[(i * cols) + j] + static_cast<double>((i * 100) + (j * 10000));
                   })));
  };
  check_shape(kernel("square", transpose_and_index<32, 32>), 32, 32);
  check_shape(kernel("ragged", transpose_and_index<7, 40>), 5, 33);
  check_shape(kernel("row", transpose_and_index<1, V>), 1, 781);
  check_shape(kernel("named", transpose_and_index<N, V>), 45, 130);
}

template <class T>
void transpose_shifted(In<T, M, N> in, Out<T, N, M> out) {
  for (auto [i, j] : grid(range(0, size(M), 40), range(0, size(N), 72)))
    store(transpose(load<40, 72>(in, {i - 1, j - 3}, {.fill = 5})), {j, i}, out);
}

DEVICE_TEST("tiles of every element size transpose, whole and ragged", "[lang]") {
  for_types<INT8, BF16, FP32, FP64>(device, [&]<class T>(T) {
    const Int rows = 99, cols = 150;
    const Values x = small_integers(rows * cols, 1);
    const Tensor<T> out{device, {cols, rows}};
    kernel("transpose_shifted", transpose_shifted<T>)(device, tensor_of<T>(device, {rows, cols}, x),
                                                      out);
    CHECK(is_equal(out, tabulate(cols, rows, [&](Int j, Int i) {
                     return i < 1 || j < 3 ? 5 : x[((i - 1) * cols) + j - 3];
                   })));
  });
}

DEVICE_TEST("index tiles and Bool sums find and count in a row", "[lang]") {
  const auto argmax = kernel("argmax", [](In<FP32, N, V> in, Out<INT32, N, 2> out) {
    for (const Index i : grid(size(N))) {
      const auto x = load<1, V>(in, {i, 0});
      const auto is_top = x == row_expand<V>(row_max(x));
      store(row_min(where(is_top, col_index<1, V>(), size(V))), {i, 0}, out);
      store(row_sum(is_top), {i, 1}, out);
    }
  });
  for (const Int width : kRowWidths) {
    CAPTURE(width);
    Values x = small_integers(2 * width, 1);
    const Int middle = width / 2;
    x[middle] = x[width - 1] = x[(2 * width) - 1] = 9;
    const Tensor<INT32> out{device, {2, 2}};
    argmax(device, tensor_of<FP32>(device, {2, width}, x), out);
    CHECK(is_equal(out, {static_cast<double>(middle), 2, static_cast<double>(width - 1), 1}));
  }
}

}  // namespace
}  // namespace pto::test
