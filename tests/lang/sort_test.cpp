// Sorts and selections of rows of every length, which devices do in several ways.
#include <numeric>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

template <class T, Extent Kept, int Rows = 1>
void sort_kept(In<T, N, V> x, Index count, Out<T, N, Kept> values, Out<INT32, N, Kept> indices) {
  for (Index i : grid(range(0, size(N), Rows))) {
    const auto tile = load<Rows, V>(x, {i, 0}, {.valid_cols = count});
    const auto sorted = [&] {
      if constexpr (Kept.is_named())
        return row_sort(-(-tile));
      else
        return row_topk<Kept>(tile);
    }();
    store(sorted.values, {i, 0}, values);
    store(sorted.indices, {i, 0}, indices);
  }
}

/// Random with specials among it, all equal, rising, and with its best evenly spaced.
Values awkward_rows(Int width, DType dtype) {
  const Values random = normal(width, 3, 40);
  const double specials[] = {kNaN, -0.0, kInf, 0.0, -kInf};
  return tabulate(4, width, [&](Int i, Int j) -> double {
    if (i == 0 && detail::is_float(dtype))
      return j % 13 == 2 && j < 130 ? specials[j / 13 % 5] : random[j];
    if (i == 0) return std::round(random[j] * 1e6);
    return i == 1 ? 3 : static_cast<double>(i == 2 || j % 512 < 40 ? j : -j);
  });
}

template <class T, Extent Kept, int Rows = 1>
void check_sorted(const Device& device, Int width, Int count) {
  CAPTURE(Kept.size, Rows, width, count);
  const Int kept = Kept.is_named() ? width : Kept.size;
  const Tensor<T> x = tensor_of<T>(device, {4, width}, awkward_rows(width, T::dtype));
  const Tensor<T> values{device, {4, kept}};
  const Tensor<INT32> indices{device, {4, kept}};
  kernel("sort", sort_kept<T, Kept, Rows>)(device, x, count, values, indices);

  const Values given = values_of(x);
  Values want_values(4 * kept), want_indices(4 * kept);
  for (Int row = 0; row < 4; ++row) {
    std::vector<Int> cols(count);
    std::iota(cols.begin(), cols.end(), 0);
    std::ranges::sort(cols, {}, [&](Int col) {
      const double value = given[(row * width) + col];
      return std::tuple{!std::isnan(value), std::isnan(value) ? 0 : -value, col};
    });
    for (Int rank = 0; rank < std::min(count, kept); ++rank) {
      want_values[(row * kept) + rank] = given[(row * width) + cols[rank]];
      want_indices[(row * kept) + rank] = static_cast<double>(cols[rank]);
    }
  }
  CHECK(is_equal(indices, want_indices));
  CHECK(is_identical(values, want_values));
}

DEVICE_TEST("rows of every length are sorted", "[lang]") {
  check_sorted<FP32, V>(device, 50, 50);
  check_sorted<INT32, V, 3>(device, 700, 601);
  if (is_simulated(device)) return;
  check_sorted<FP32, V>(device, 4096, 4096);
  check_sorted<BF16, V>(device, 9001, 8500);
  check_sorted<FP32, V>(device, 70000, 70000);
  check_sorted<INT32, V, 2>(device, 5000, 0);
}

DEVICE_TEST("the first few of rows of every length are found", "[lang]") {
  check_sorted<FP32, 12>(device, 300, 5);
  check_sorted<FP16, 3>(device, 3000, 3000);
  if (is_simulated(device)) return;
  check_sorted<FP32, 50>(device, 60000, 60000);
  check_sorted<BF16, 50, 2>(device, 5000, 30);
  check_sorted<INT32, 1024>(device, 30000, 29000);
  check_sorted<FP32, 3000>(device, 9000, 9000);
  check_sorted<FP64, 40>(device, 200, 200);
}

}  // namespace
}  // namespace pto::test
