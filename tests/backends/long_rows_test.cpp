// Rows that several threads of a CPU, or blocks from all over a GPU, take together.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

/// Within a cluster, on a team's chip and streamed; aligned and not.
constexpr Int kLongWidths[] = {70001, 400000, 1000003, 4200001};

void for_long_rows(const Device& device, const std::function<void(Int, Int)>& body) {
  if (is_simulated(device)) skip("the simulated core takes a long row as it does any other");
  const bool is_slow = is_stand_in(device) || device.name() == "ref";
  for (const Int width : kLongWidths) {
    // Alone, and more than a GPU has room for at once.
    for (const Int rows : {Int{1}, 12'000'000 / width}) {
      CAPTURE(rows, width);
      if (!is_slow || (rows == 1 && width < 1'000'000)) body(rows, width);
    }
  }
}

void add_column_numbers(InOut<INT32, N, V> x) {
  for (const Index i : grid(size(N))) store(load<1, V>(x, {i, 0}) + col_index<1, V>(), {i, 0}, x);
}

DEVICE_TEST("every element of a long row is updated once", "[runtime]") {
  const auto add = kernel("add_column_numbers", add_column_numbers);
  for_long_rows(device, [&](Int rows, Int width) {
    const auto x = tensor_of<INT32>(device, {rows, width}, counting(rows * width));
    add(device, x);
    CHECK(is_equal(x, tabulate(rows, width, [&](Int i, Int j) { return (i * width) + (2 * j); })));
  });
}

void subtract_twice(In<INT32, N, V> x, Out<INT32, N, V> out) {
  for (const Index i : grid(size(N))) {
    const auto row = load<1, V>(x, {i, 0});
    const auto centred = row_expand_sub(row, row_sum(row));
    store(row_expand_sub(centred, row_max(centred * 2)), {i, 0}, out);
  }
}

DEVICE_TEST("one reduction of a long row feeds the next", "[runtime]") {
  const auto subtract = kernel("subtract_twice", subtract_twice);
  for_long_rows(device, [&](Int rows, Int width) {
    Values x = small_integers(rows * width, 1);
    Values sums(rows);
    for (Int i = 0; i < rows; ++i) x[((i + 1) * width) - 1 - (i * 331)] = 100 + i;
    for (Int k = 0; k < rows * width; ++k) sums[k / width] += x[k];
    const Tensor<INT32> out{device, {rows, width}};
    subtract(device, tensor_of<INT32>(device, out.shape(), x), out);
    CHECK(is_equal(out, tabulate(rows, width, [&](Int i, Int j) {
                     return x[(i * width) + j] + sums[i] - (2 * (100 + i));
                   })));
  });
}

void shift_left(InOut<INT32, N, V> x) {
  for (const Index i : grid(size(N))) store(load<1, V>(x, {i, 5001}, {.fill = -1}), {i, 0}, x);
}

DEVICE_TEST("a long row is read whole before it is overwritten", "[runtime]") {
  const auto shift = kernel("shift_left", shift_left);
  for_long_rows(device, [&](Int rows, Int width) {
    const auto x = tensor_of<INT32>(device, {rows, width}, counting(rows * width));
    shift(device, x);
    CHECK(is_equal(x, tabulate(rows, width, [&](Int i, Int j) {
                     return j + 5001 < width ? (i * width) + j + 5001 : -1;
                   })));
  });
}

DEVICE_TEST("a long row has the same bits alone as among others", "[runtime]") {
  require_compiler(device);
  constexpr Int kRows = 9, kWidth = 400000;
  const auto x = testing::randn<FP32>(device, {kRows, kWidth}, 1);
  const Tensor<FP32> together{device, x.shape()}, alone{device, {1, kWidth}};
  kernels::softmax(device, x, together);
  kernels::softmax(device, x.slice(0, kRows - 1, kRows), alone);
  CHECK(is_identical(alone, together.slice(0, kRows - 1, kRows)));
}

}  // namespace
}  // namespace pto::test
