// Work that the compiler gives a launch of its own: summaries before a grid, and copies of inputs.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("a grid may use summaries of whole tensors", "[jit]") {
  const auto k =
      kernel("centre", [](In<FP32, N, V> x, Optional<In<FP32, V>> extra, Out<FP32, N, V> out) {
        const auto all = load<N, V>(x, {0, 0});
        const auto peaks = col_max(all);
        Scalar<FP32> total = item(col_sum(row_sum(all)));
        when(present(extra), [&] { total += item(row_sum(load<1, V>(extra, {0}))); });
        for (Index k : range(0, size(V), 64)) total += item(row_sum(load<1, 64>(x, {0, k})));
        for (Index i : grid(size(N))) store(load<1, V>(x, {i, 0}) - peaks + total, {i, 0}, out);
      });
  for (const auto& [rows, cols] : {std::pair<Int, Int>{1, 5}, {37, 130}, {700, 300}}) {
    CAPTURE(rows, cols);
    const Values x = small_integers(rows * cols, 1);
    Values peaks(cols, -kInf), want = x;
    double total = 2.0 * cols;
    for (Int at = 0; at < rows * cols; ++at) {
      peaks[at % cols] = std::max(peaks[at % cols], x[at]);
      total += x[at] * (at < cols ? 2 : 1);
    }
    for (Int at = 0; at < rows * cols; ++at) want[at] += total - peaks[at % cols];
    const auto out = filled<FP32>(device, {rows, cols}, kNaN);
    k(device, tensor_of<FP32>(device, {rows, cols}, x), filled<FP32>(device, {cols}, 2), out);
    CHECK(is_equal(out, want));
  }
}

DEVICE_TEST("a grid may index a column of sums, a scan and a tile from before it", "[jit]") {
  const auto k = kernel("indexed", [](In<INT32, N, V> x, Out<INT32, N> out) {
    const auto sums = row_sum(load<N, V>(x, {0, 0}));
    const auto first = load<1, N>(permute<1, 0>(x), {0, 0});
    const auto running = row_cumsum(first);
    const auto doubled = first * 2;
    for (Index i : grid(size(N)))
      write(
          read(sums, {i, 0}) + read(running, {0, i}) + read(doubled, {0, i}) + read(first, {0, i}),
          {i}, out);
  });
  for (const auto& [rows, cols] : {std::pair<Int, Int>{3, 5}, {300, 500}}) {
    const Values x = small_integers(rows * cols, 4);
    Values want(rows);
    double running = 0;
    for (Int row = 0; row < rows; ++row) {
      running += x[row * cols];
      want[row] = running + (3 * x[row * cols]);
      for (Int col = 0; col < cols; ++col) want[row] += x[(row * cols) + col];
    }
    const auto out = filled<INT32>(device, {rows}, 0);
    k(device, tensor_of<INT32>(device, {rows, cols}, x), out);
    CHECK(is_equal(out, want));
  }
}

DEVICE_TEST("a check before the grid fails with nothing written", "[jit]") {
  const auto k = kernel("positive", [](In<INT32, N, V> x, Out<INT32, N> out, Index row) {
    check(load<N, V>(x, {0, 0}) > 0, "x must be positive");
    const Scalar<INT32> total = item(row_sum(load<1, V>(x, {row, 0})));
    for (Index i : grid(size(N))) write(total, {i}, out);
  });
  const auto x = filled<INT32>(device, {600, 300}, 1), out = filled<INT32>(device, {600}, 7);
  CHECK(faults(device, [&] { k(device, x, out, 600); }, {"outside its valid region"}));
  x.slice(0, 599, 600).slice(1, 299, 300).fill(0);
  CHECK(faults(device, [&] { k(device, x, out, 0); }, {"x must be positive"}));
  CHECK(is_equal(out, Values(600, 7)));
  x.fill(2);
  k(device, x, out, 599);
  CHECK(is_equal(out, Values(600, 600)));
}

const auto less_peak = kernel("less_peak", [](In<FP32, N, V> x, Out<FP32, N, V> out, Index rows) {
  for (Index i : grid(rows)) {
    const auto row = load<1, V>(x, {i, 0});
    store(row_expand_sub(row, row_max(row)), {i, 0}, out);
  }
});

/// What `less_peak` gives for the transpose of `x`.
Values less_column_peaks(const Values& x, Int rows, Int cols) {
  Values want(x.size());
  for (Int row = 0; row < rows; ++row) {
    double peak = -kInf;
    for (Int col = 0; col < cols; ++col) peak = std::max(peak, x[(col * rows) + row]);
    for (Int col = 0; col < cols; ++col) want[(row * cols) + col] = x[(col * rows) + row] - peak;
  }
  return want;
}

DEVICE_TEST("a large transposed input is right, even if an output overlaps it", "[jit]") {
  for (const auto& [rows, cols] : {std::pair<Int, Int>{530, 501}, {8195, 67}, {8192, 64}}) {
    CAPTURE(rows, cols);
    const Values x = small_integers(rows * cols, 2);
    const auto stored = tensor_of<FP32>(device, {cols, rows}, x);
    const auto out = filled<FP32>(device, {rows, cols}, kNaN);
    less_peak(device, stored.permute({1, 0}), out, rows);
    CHECK(is_equal(out, less_column_peaks(x, rows, cols)));
    less_peak(device, stored.permute({1, 0}), stored.reshape({rows, cols}), rows);
    CHECK(is_equal(stored, less_column_peaks(x, rows, cols)));
  }
}

/// What may keep a kernel from storing all of its output.
enum class Gap : std::uint8_t { kNone, kRow, kColumn, kBranch, kFailure, kLateFailure };

auto doubler(Gap gap) {
  return kernel("twice", [=](In<FP32, M, N> from, Out<FP32, M, N> to, Index allowed) {
    check(allowed > 0, "not allowed");
    for (Index i : grid(gap == Gap::kRow ? size(M) - 1 : size(M))) {
      const auto row =
          2 * load<1, N>(from, {i, 0}, {.valid_cols = gap == Gap::kColumn ? size(N) - 1 : size(N)});
      if (gap == Gap::kFailure) check(i < size(M) + 1 - allowed, "row {} is the last", i);
      if (gap == Gap::kBranch)
        when(i < size(M) - 1, [&] { store(row, {i, 0}, to); });
      else
        store(row, {i, 0}, to);
    }
    if (gap == Gap::kLateFailure) check(allowed < 2, "too late");
  });
}

DEVICE_TEST("a large transposed output is right, and keeps what is not stored", "[jit]") {
  constexpr Int kRows = 530, kCols = 501;
  const Values x = small_integers(kRows * kCols, 2);
  const auto in = tensor_of<FP32>(device, {kRows, kCols}, x);
  for (const Gap gap :
       {Gap::kNone, Gap::kRow, Gap::kColumn, Gap::kBranch, Gap::kFailure, Gap::kLateFailure}) {
    CAPTURE(gap);
    const auto twice = doubler(gap);
    const auto stored = filled<FP32>(device, {kCols, kRows}, 7);
    const TensorView<FP32> out = stored.permute({1, 0});
    CHECK(static_cast<bool>(contains(twice.explain(device, in, out, 1),
                                     {"copies the result to argument 2"})) == (gap == Gap::kNone));
    CHECK(faults(device, [&] { twice(device, in, out, 0); }, {"not allowed"}));
    CHECK(is_equal(stored, 7));
    twice(device, in, out, 1);
    const Int rows = gap == Gap::kRow || gap == Gap::kBranch ? kRows - 1 : kRows;
    const Int cols = gap == Gap::kColumn ? kCols - 1 : kCols;
    CHECK(is_equal(stored, tabulate(kCols, kRows, [&](Int j, Int i) {
                     return i < rows && j < cols ? 2 * x[(i * kCols) + j] : 7;
                   })));
    CHECK(throws([&] { twice(device, stored.reshape({kRows, kCols}), out, 1); },
                 {"partly overlaps"}));
  }
}

DEVICE_TEST("whole columns of a large tensor are right", "[jit]") {
  const auto k = kernel("column_sums", [](In<INT32, M, N, V> x, Out<INT32, M, V> out) {
    for (auto [m, v] : grid(size(M), size(V)))
      store(col_sum(load<N, 1>(x, {m, 0, v})), {m, v}, out);
  });
  const Values x = small_integers(Int{3} * 901 * 99, 3);
  Values want(Int{3} * 99);
  for (Int at = 0; at < std::ssize(x); ++at) want[(at / 901 / 99 * 99) + (at % 99)] += x[at];
  const auto out = filled<INT32>(device, {3, 99}, 0);
  k(device, tensor_of<INT32>(device, {3, 901, 99}, x), out);
  CHECK(is_equal(out, want));
}

TEST_CASE("an input is copied only if much of it is read across its cache lines", "[jit]") {
  const Device ref{"ref"};
  const Tensor<FP32> x{ref, {1024, 1024}}, out{ref, {1024, 1024}};
  const Words copies = {"copies argument 1"};
  CHECK(contains(less_peak.explain(ref, x.permute({1, 0}), out, 1024), copies));
  CHECK_FALSE(contains(less_peak.explain(ref, x.permute({1, 0}), out, 10), copies));
  CHECK_FALSE(contains(less_peak.explain(ref, x, out, 1024), copies));
}

}  // namespace
}  // namespace pto::test
