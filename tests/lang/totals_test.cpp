// Totals over the grid, and kernels that have no grid.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

/// The total by `combine` of each row of `x`, or of each column.
Values totals_of(const Values& x, Int cols, bool of_rows, double start,
                 const std::function<double(double, double)>& combine) {
  Values totals(of_rows ? x.size() / cols : cols, start);
  for (Int k = 0; k < std::ssize(x); ++k)
    totals[of_rows ? k / cols : k % cols] = combine(totals[of_rows ? k / cols : k % cols], x[k]);
  return totals;
}

const auto larger = [](double a, double b) { return std::max(a, b); };

DEVICE_TEST("a total over the grid overwrites its place, however many iterations there are",
            "[lang]") {
  const auto k = kernel(
      "columns", [](In<FP32, N, V> x, Out<FP32, V> sums, Out<FP32, V> peaks, Out<INT64, 2> count) {
        for (Index i : grid(size(N))) {
          grid_sum(load<1, V>(x, {i, 0}), {0}, sums);
          grid_max(load<1, V>(x, {i, 0}), {0}, peaks);
          when(i % 2 == 0, [&] { grid_sum(i, {1}, count); });
          grid_sum(1, {0}, count);
        }
      });
  for (const auto& [rows, cols] :
       {std::pair<Int, Int>{0, 5}, {1, 300}, {7, 300}, {200, 40}, {3000, 3}}) {
    CAPTURE(rows, cols);
    const Values x = small_integers(rows * cols, 1);
    const auto sums = filled<FP32>(device, {cols}, kNaN),
               peaks = filled<FP32>(device, {cols}, kNaN);
    const auto count = filled<INT64>(device, {2}, 77);
    k(device, tensor_of<FP32>(device, {rows, cols}, x), sums, peaks, count);
    CHECK(is_equal(sums, totals_of(x, cols, false, 0, std::plus{})));
    CHECK(is_equal(peaks, totals_of(x, cols, false, -kInf, larger)));
    const Int evens = (rows + 1) / 2;
    CHECK(is_equal(count, {static_cast<double>(rows), static_cast<double>(evens * (evens - 1))}));
  }
}

DEVICE_TEST("a kernel with no grid may use each row's sum before it sums its columns", "[lang]") {
  const auto k = kernel("shares", [](In<FP32, N, V> in, Out<FP32, V> sums, Out<FP32, N, V> out) {
    const auto x = load<N, V>(in, {0, 0});
    const auto shares = row_expand_div(x, row_sum(x));
    store(col_sum(shares), {0}, sums);
    store(col_expand_mul(shares, col_max(x)), {0, 0}, out);
  });
  for (const auto& [rows, cols] : {std::pair<Int, Int>{19, 32}, {300, 1024}}) {
    const Tensor<FP32> sums{device, {cols}}, out{device, {rows, cols}};
    k(device, filled<FP32>(device, {rows, cols}, 2), sums, out);
    CHECK(is_equal(sums, static_cast<double>(rows) / static_cast<double>(cols)));
    CHECK(is_equal(out, 2 / static_cast<double>(cols)));
  }
}

DEVICE_TEST("a failed check before a total leaves its tensor alone", "[lang]") {
  const auto whole = kernel("whole", [](In<FP32, N, V> x, Out<FP32, V> sums, Index ok) {
    check(ok > 0, "not ok");
    store(col_sum(load<N, V>(x, {0, 0})), {0}, sums);
  });
  const auto by_row = kernel("by_row", [](In<FP32, N, V> x, Out<FP32, V> sums, Index ok) {
    check(ok > 0, "not ok");
    for (Index i : grid(size(N))) grid_sum(load<1, V>(x, {i, 0}), {0}, sums);
  });
  const auto x = filled<FP32>(device, {700, 300}, 1), sums = filled<FP32>(device, {300}, 5);
  CHECK(faults(device, [&] { whole(device, x, sums, 0); }, {"not ok"}));
  CHECK(faults(device, [&] { by_row(device, x, sums, 0); }, {"not ok"}));
  CHECK(is_equal(sums, 5));
}

DEVICE_TEST("a kernel with no grid loads what it has stored after a total", "[lang]") {
  const auto k =
      kernel("reload", [](InOut<FP32, N, V> y, Out<FP32, N, V> twice, Out<FP32, V> sums) {
        const auto x = load<N, V>(y, {0, 0});
        store(col_expand_sub(x, col_max(x)), {0, 0}, y);
        store(load<N, V>(y, {0, 0}) * 2, {0, 0}, twice);
        store(col_sum(load<N, V>(y, {0, 0})), {0}, sums);
      });
  const auto y = filled<FP32>(device, {700, 300}, 3), twice = y;
  const auto sums = filled<FP32>(device, {300}, 5);
  k(device, y, twice, sums);
  CHECK(is_equal(twice, 0));
  CHECK(is_equal(sums, 0));
}

DEVICE_TEST("the place of a total may move with some axes of the grid", "[lang]") {
  const auto k = kernel("margins", [](In<INT8, M, N> x, Out<INT32, M> of_rows, Out<INT8, N> of_cols,
                                      Out<INT32, 8, 32> folded) {
    for (auto [i, j] : grid(range(0, size(M), 8), range(0, size(N), 32))) {
      const auto tile = load<8, 32>(x, {i, j});
      grid_sum(row_sum(tile), {i}, of_rows);
      grid_max(col_max(tile), {j}, of_cols);
      for (Index twice : range(2)) grid_sum(cast<INT32>(tile) * twice, {0, 0}, folded);
    }
  });
  for (const auto& [rows, cols] : {std::pair<Int, Int>{5, 20}, {131, 70}}) {
    const Values x = small_integers(rows * cols, 2);
    const auto of_rows = filled<INT32>(device, {rows}, 99),
               folded = filled<INT32>(device, {8, 32}, 99);
    const auto of_cols = filled<INT8>(device, {cols}, 99);
    k(device, tensor_of<INT8>(device, {rows, cols}, x), of_rows, of_cols, folded);
    CHECK(is_equal(of_rows, totals_of(x, cols, true, 0, std::plus{})));
    CHECK(is_equal(of_cols, totals_of(x, cols, false, -128, larger)));
    Values want(std::size_t{8} * 32);
    for (Int at = 0; at < rows * cols; ++at) want[(at / cols % 8 * 32) + (at % cols % 32)] += x[at];
    CHECK(is_equal(folded, want));
  }
}

DEVICE_TEST("a total of sums leaves out what lies past a ragged tile", "[lang]") {
  const auto k = kernel("sums", [](In<BF16, M, N> in, Out<FP32, N> shifted, Out<FP32, 1> squares) {
    for (auto [i, j] : grid(range(0, size(M), 16), range(0, size(N), 32))) {
      const auto x = load<16, 32>(in, {i, j});
      const auto y = cast<FP32>(x) + 1;
      grid_sum(col_sum(x + 1), {j}, shifted);
      grid_sum(col_sum(row_sum(y * y)), {0}, squares);
    }
  });
  constexpr Int kRows = 1003, kCols = 45;
  const Values x = small_integers(kRows * kCols, 3);
  const Tensor<FP32> shifted{device, {kCols}}, squares{device, {1}};
  k(device, tensor_of<BF16>(device, {kRows, kCols}, x), shifted, squares);
  CHECK(is_equal(shifted, totals_of(x, kCols, false, kRows, std::plus{})));
  double want = 0;
  for (const double each : x) want += (each + 1) * (each + 1);
  CHECK(is_equal(squares, want));
}

DEVICE_TEST("a total is rounded once, has the same bits every time, and may be absent", "[lang]") {
  const auto k =
      kernel("bias", [](In<FP32, M, N, 64> x, Optional<Out<BF16, 64>> narrow, Out<FP32, 64> wide) {
        for (auto [b, t] : grid(size(M), range(size(N) - 1, -1, -1))) {
          when(present(narrow), [&] { grid_sum(load<1, 64>(x, {b, t, 0}), {0}, narrow); });
          grid_sum(load<1, 64>(x, {b, t, 0}), {0}, wide);
        }
      });
  const Values values = normal(Int{3} * 500 * 64, 3);
  const auto x = tensor_of<FP32>(device, {3, 500, 64}, values);
  const Tensor<BF16> narrow{device, {64}};
  const Tensor<FP32> wide{device, {64}}, again{device, {64}};
  k(device, x, std::nullopt, wide);
  CHECK(is_close(wide, totals_of(values, 64, false, 0, std::plus{}), 2e-4));
  k(device, x, narrow, wide);
  k(device, x, narrow, again);
  CHECK(is_identical(again, wide));
  CHECK(is_within_ulps(narrow, values_of(wide), DType::BF16, 0.5));
}

DEVICE_TEST("a total whose places could meet is refused", "[lang]") {
  const Tensor<FP32> t{device, {64}};
  const auto launch = [&](auto body) {
    return [&, body] {
      kernel("total", [body](InOut<FP32, N> out) {
        for (Index i : grid(8)) body(zeros<1, 4, FP32>(), i, out);
      })(device, t);
    };
  };
  CHECK(throws(launch([](auto x, auto i, auto out) { grid_sum(x, {i / 2 * 4}, out); }),
               {"grid_sum", "a multiple of one", "atomic_add", line()}));
  CHECK(faults(device, launch([](auto x, auto i, auto out) { grid_sum(x, {i * 3}, out); }),
               {"its places overlap"}));
  CHECK(faults(device, launch([](auto x, auto /*i*/, auto out) {
                 grid_sum(x, {0}, out);
                 grid_max(x, {3}, out);
               }),
               {"grid_max", "may overlap that of line"}));
  CHECK(throws(launch([](auto x, auto /*i*/, auto out) { grid_sum(x + read(out, {9}), {0}, out); }),
               {"cannot also be used by the read"}));
  CHECK(throws(
      [&] {
        kernel("total", [](Out<FP32, N> out) { grid_sum(zeros<1, 4, FP32>(), {0}, out); })(device,
                                                                                           t);
      },
      {"is not inside one"}));
}

DEVICE_TEST("a kernel with no grid may take a whole tensor as one tile", "[lang]") {
  const auto k = kernel("whole", [](In<FP32, M, N> x, Out<FP32, M, N> centred, Out<FP32, 1> squares,
                                    Out<INT32, N> first_peaks) {
    const auto v = load<M, N>(x, {0, 0});
    const auto rows = cast<FP32>(row_index<M, N>());
    store(col_expand_sub(v, col_max(v)) + rows, {0, 0}, centred);
    store(col_sum(row_sum(v * v)), {0}, squares);
    store(col_argmax(v), {0}, first_peaks);
  });
  for (const auto& [rows, cols] : {std::pair<Int, Int>{70, 2100}, {20000, 6}}) {
    CAPTURE(rows, cols);
    const Values x = small_integers(rows * cols, 4);
    const Tensor<FP32> centred{device, {rows, cols}}, squares{device, {1}};
    const Tensor<INT32> first_peaks{device, {cols}};
    k(device, tensor_of<FP32>(device, {rows, cols}, x), centred, squares, first_peaks);
    const Values peaks = totals_of(x, cols, false, -kInf, larger);
    CHECK(is_equal(centred, tabulate(rows, cols, [&, width = cols](Int i, Int j) {
                     return x[(i * width) + j] - peaks[j] + static_cast<double>(i);
                   })));
    CHECK(is_equal(squares, totals_of(x, rows * cols, true, 0,
                                      [](double sum, double v) { return sum + (v * v); })));
    CHECK(is_equal(first_peaks, tabulate(1, cols, [&, width = cols](Int, Int j) {
                     Int i = 0;
                     while (x[(i * width) + j] != peaks[j]) ++i;
                     return i;
                   })));
  }
}

DEVICE_TEST("a whole tensor may be scaled in place by its own total", "[lang]") {
  const auto k = kernel("scale", [](InOut<FP32, M, N> x) {
    const auto v = load<M, N>(x, {0, 0});
    const Scalar<FP32> peak = item(col_max(row_max(v)));
    check(peak > 0, "there is no positive element");
    store(v / peak, {0, 0}, x);
  });
  const Values values = small_integers(Int{300} * 300, 5);
  const auto x = tensor_of<FP32>(device, {300, 300}, values);
  k(device, x);
  CHECK(is_equal(x, tabulate(300, 300, [&](Int i, Int j) { return values[(i * 300) + j] / 8; })));
  x.fill(-1);
  CHECK(faults(device, [&] { k(device, x); }, {"no positive element"}));
  CHECK(is_equal(x, -1));
}

}  // namespace
}  // namespace pto::test
