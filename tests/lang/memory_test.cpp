// Loads, stores, single elements and atomic additions.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

constexpr double kUnwritten = 77;

DEVICE_TEST("tiles cover a ragged tensor of any type and write nothing beside it", "[lang]") {
  for_types<FP64, FP32, BF16, INT8, INT64, Bool>(device, [&]<class T>(T) {
    const auto copy = kernel("copy", [](In<T, N, V> in, Out<T, N, V> out) {
      for (auto [i, j] : grid(range(0, size(N), 6), range(0, size(V), 48)))
        store(load<6, 48>(in, {i, j}), {i, j}, out);
    });
    const auto in = tensor_of<T>(device, {13, 101}, small_integers(1313, 1));
    const auto frame = filled<T>(device, {15, 103}, 1);
    copy(device, in, frame.slice(0, 1, 14).slice(1, 1, 102));
    const Values inside = values_of(in);
    CHECK(is_equal(frame, tabulate(15, 103, [&](Int i, Int j) {
                     return i % 14 == 0 || j % 102 == 0 ? 1 : inside[((i - 1) * 101) + j - 1];
                   })));
  });
}

DEVICE_TEST("a filled load may start before or after the tensor", "[lang]") {
  const auto window =
      kernel("window", [](In<FP32, 3, 21> in, Index i, Index j, Out<FP32, 4, 32> out) {
        store(load<4, 32>(in, {i, j}, {.fill = -1}), {0, 0}, out);
      });
  const auto in = tensor_of<FP32>(device, {3, 21}, counting(63));
  const Tensor<FP32> out{device, {4, 32}};
  constexpr Int kFar = Int{1} << 32;
  constexpr Int kLowest = std::numeric_limits<Int>::min();
  for (const auto& at : std::vector<std::array<Int, 2>>{{0, 0},
                                                        {-1, -3},
                                                        {2, 19},
                                                        {-3, -31},
                                                        {3, 0},
                                                        {0, -32},
                                                        {0, kFar},
                                                        {-kFar, 0},
                                                        {0, kLowest},
                                                        {0, kLowest + 1}}) {
    CAPTURE(at[0], at[1]);
    window(device, in, at[0], at[1], out);
    CHECK(is_equal(out, tabulate(4, 32, [&](Int i, Int j) {
                     const Int row = at[0] + i;
                     const Int col = at[1] + j;
                     const bool inside = row >= 0 && row < 3 && col >= 0 && col < 21;
                     return inside ? static_cast<double>((row * 21) + col) : -1;
                   })));
  }
}

DEVICE_TEST("a filled load of a whole row makes a stencil", "[lang]") {
  const auto stencil = kernel("stencil", [](In<FP32, N, V> in, Out<FP32, N, V> out) {
    for (const Index i : grid(size(N)))
      store(load<1, V>(in, {i, -1}, {.fill = 100}) - load<1, V>(in, {i, 1}, {.fill = 0}), {i, 0},
            out);
  });
  for (const Int width : {1, 100, 4096, 50257}) {
    CAPTURE(width);
    const Values x = small_integers(2 * width, 1);
    const Tensor<FP32> out{device, {2, width}};
    stencil(device, tensor_of<FP32>(device, {2, width}, x), out);
    CHECK(is_equal(out, tabulate(2, width, [&](Int i, Int j) {
                     const Int k = (i * width) + j;
                     return (j > 0 ? x[k - 1] : 100) - (j + 1 < width ? x[k + 1] : 0);
                   })));
  }
}

DEVICE_TEST("a negative offset or a leading one out of range fails the launch", "[lang]") {
  const Words places = {line(4), line(5)};
  const auto move =
      kernel("move", [](In<FP32, 2, 2, 4> in, In<INT64, 4> at, Out<FP32, 2, 2, 4> out) {
        const auto offset = [&](int k) { return read(at, {k}); };
        const auto x = load<2, 4>(in, {offset(0), 0, offset(1)});
        store(x, {offset(2), 0, offset(3)}, out);
      });
  const auto in = filled<FP32>(device, {2, 2, 4}, 1);
  const auto out = filled<FP32>(device, {2, 2, 4}, kUnwritten);
  const auto fails = [&](const Values& offsets, const Words& words) {
    const auto at = tensor_of<INT64>(device, {4}, offsets);
    return faults(device, [&] { move(device, in, at, out); }, words);
  };
  CHECK(fails({2, 0, 0, 0}, {"load", "offset 2", "size is 2", "argument 1", places[0]}));
  CHECK(fails({-1, 0, 0, 0}, {"load", "offset -1", places[0]}));
  CHECK(fails({0, -3, 0, 0}, {"load", "offset -3", "negative", ".fill", places[0]}));
  CHECK(fails({0, 0, 0x1p32, 0}, {"store", "offset 4294967296", "argument 3", places[1]}));
  CHECK(fails({0, 0, 0, -1}, {"store", "negative", places[1]}));
  move(device, in, Tensor<INT64>{device, {4}, {0, 0, 0, 4}}, out);
  move(device, in, Tensor<INT64>{device, {4}, {0, 9, 0, 0}}, out);
  CHECK(is_equal(out, kUnwritten));
}

DEVICE_TEST("read and write gather and scatter, and fail outside the tensor", "[lang]") {
  const auto scatter =
      kernel("scatter", [](In<FP32, 3> in, In<INT32, N, 2> pairs, Out<FP32, 4> out) {
        for (const Index i : grid(size(N)))
          write(read(in, {read(pairs, {i, 0})}, -1), {read(pairs, {i, 1})}, out);
      });
  const Tensor<FP32> in{device, {3}, {4, 5, 6}};
  const auto frame = filled<FP32>(device, {6}, kUnwritten);
  const auto run = [&](const Values& pairs) {
    scatter(device, in, tensor_of<INT32>(device, {pairs.size() / 2, 2}, pairs),
            frame.slice(0, 1, 5));
    device.synchronize();
  };
  run({2, 0, 3, 1, -1, 3});
  CHECK(throws([&] { run({0, 4}); }, {"write", "offset 4", "size is 4"}));
  CHECK(throws([&] { run({0, -1}); }, {"write", "offset -1"}));
  CHECK(is_equal(frame, {kUnwritten, 6, -1, kUnwritten, -1, kUnwritten}));
}

DEVICE_TEST("integers that were read serve as offsets and bounds", "[lang]") {
  const auto segments = kernel("segments", [](In<FP32, V> in, In<INT32, M> ends, Out<FP32, M> out) {
    for (const Index i : grid(size(M))) {
      const Index end = read(ends, {i});
      Scalar<FP32> sum = 0;
      for (const Index k : range(read(ends, {i - 1}, 0), end, 16))
        sum += item(row_sum(load<1, 16>(in, {k}, {.valid_cols = end - k})));
      write(sum, {i}, out);
    }
  });
  const auto out = filled<FP32>(device, {4}, kUnwritten);
  segments(device, tensor_of<FP32>(device, {100}, counting(100, 1)),
           Tensor<INT32>{device, {4}, {3, 3, 50, 100}}, out);
  CHECK(is_equal(out, {6, 0, 1269, 3775}));
}

DEVICE_TEST("permute reorders the axes of inputs and outputs", "[lang]") {
  const auto rotate = kernel(
      "rotate", [](In<FP32, M, N, V> in, Out<FP32, V, M, N> first, Out<FP32, V, M, N> second) {
        for (const Index i : grid(size(M))) {
          store(load<N, V>(in, {i, 0, 0}), {i, 0, 0}, permute<1, 2, 0>(first));
          store(load<V, N>(permute<0, 2, 1>(in), {i, 0, 0}), {i, 0, 0}, permute<1, 0, 2>(second));
        }
      });
  const Tensor<FP32> first{device, {19, 3, 5}};
  const Tensor<FP32> second{device, {19, 3, 5}};
  rotate(device, tensor_of<FP32>(device, {3, 5, 19}, counting(285)), first, second);
  const Values want =
      tabulate(19, 15, [](Int v, Int mn) { return static_cast<double>((mn * 19) + v); });
  CHECK(is_equal(first, want));
  CHECK(is_equal(second, want));
}

DEVICE_TEST("atomic_add loses no addition in any type", "[lang]") {
  for_types<FP64, FP32, FP16, BF16, INT8, UINT8, INT32, INT64>(device, [&]<class T>(T) {
    const auto tally = kernel("tally", [](In<T, N, 37> in, InOut<T, 40> sums) {
      for (const Index i : grid(size(N)))
        atomic_add(load<1, 64>(in, {i, 0}), {1}, sums, {.valid_cols = 35});
    });
    const int rows = sizeof(typename T::storage) < 4 ? 120 : 5000;
    const auto sums = filled<T>(device, {40}, 2);
    tally(device, filled<T>(device, {rows, 37}, 1), sums);
    CHECK(is_equal(sums,
                   tabulate(1, 40, [&](Int, Int k) { return k >= 1 && k <= 35 ? rows + 2 : 2; })));
  });
}

DEVICE_TEST("a row adds its reduction and its elements once each", "[lang]") {
  const auto totals =
      kernel("totals", [](In<FP32, N, V> in, InOut<FP32, V> by_col, InOut<FP32, 2> all) {
        for (const Index i : grid(size(N))) {
          const auto x = load<1, V>(in, {i, 0});
          atomic_add(row_expand_add(x, row_max(x)), {0}, by_col);
          atomic_add(row_sum(x), {0}, all);
          atomic_add(full<1, 1, FP32>(1), {1}, all);
        }
      });
  for (const Int width : kRowWidths) {
    CAPTURE(width);
    const Tensor<FP32> by_col{device, {width}};
    const Tensor<FP32> all{device, {2}};
    totals(device, filled<FP32>(device, {3, width}, 1), by_col, all);
    CHECK(is_equal(by_col, 6));
    CHECK(is_equal(all, {3 * static_cast<double>(width), 3}));
  }
}

DEVICE_TEST("offsets do not wrap at 32 bits", "[lang]") {
  constexpr Int kStride = Int{1} << 30;
  constexpr Int kSpan = (4 * kStride) + 8;
  std::optional<GuardedPages> pages;
  std::optional<Tensor<BF16>> memory;
  if (!device.uses_host_memory() && device.free_memory() < 3 * kSpan) skip("it needs 12 GiB");
  void* data = device.uses_host_memory() ? pages.emplace(2 * kSpan).begin()
                                         : memory.emplace(device, Dimensions{kSpan}).data();
  const TensorView<BF16> rows{device, data, {5, 8}, {kStride, 1}};
  for (int row = 0; row < 5; ++row) rows.slice(0, row, row + 1).fill(row);

  const auto sums = kernel("sums", [](In<BF16, N, V> in, Out<FP32, N, 2> out) {
    store(row_sum(load<5, 8>(in, {0, 0})), {0, 0}, out);
    for (const Index i : range(size(N))) store(row_sum(load<1, V>(in, {i, 0})), {i, 1}, out);
  });
  const Tensor<FP32> out{device, {5, 2}};
  sums(device, rows, out);
  CHECK(is_equal(out, {0, 0, 8, 8, 16, 16, 24, 24, 32, 32}));
}

}  // namespace
}  // namespace pto::test
