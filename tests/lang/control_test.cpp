// Variables, grids, loops, branches, checks and printing.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("values are taken where they are written", "[lang]") {
  const auto snapshots = kernel("snapshots", [](InOut<FP32, 4> x) {
    Tile<1, 1, FP32> variable = load<1, 1>(x, {0});
    const auto expression = variable + 1;
    const Tile<1, 1, FP32> copy = variable;
    variable *= 10;
    variable -= 2;
    store(variable, {0}, x);
    store(expression, {1}, x);
    store(copy, {2}, x);
    store(load<1, 1>(x, {0}) + copy, {3}, x);
  });
  const auto x = filled<FP32>(device, {4}, 3);
  snapshots(device, x);
  CHECK(is_equal(x, {28, 4, 3, 31}));
}

DEVICE_TEST("a loop visits what the same C++ loop would", "[lang]") {
  const auto visit = kernel("visit", [](Index start, Index stop, Index step, Out<INT64, 2> out) {
    Index trips = 0;
    Index digest = 0;
    for (const Index k : range(start, stop, step)) {
      trips += 1;
      digest = digest * 3 + k;
    }
    write(trips, {0}, out);
    write(digest, {1}, out);
  });
  const Tensor<INT64> out{device, {2}};
  constexpr Int kFar = Int{1} << 40;
  for (const auto& [start, stop, step] : std::vector<std::array<Int, 3>>{{0, 5, 1},
                                                                         {2, 11, 3},
                                                                         {2, 12, 3},
                                                                         {4, 4, 1},
                                                                         {5, 0, 1},
                                                                         {5, -2, -2},
                                                                         {0, 5, -1},
                                                                         {-kFar, kFar, kFar}}) {
    CAPTURE(start, stop, step);
    std::vector<Int> want = {0, 0};
    for (Int k = start; step > 0 ? k < stop : k > stop; k += step)
      want = {want[0] + 1, (want[1] * 3) + k};
    visit(device, start, stop, step, out);
    CHECK(out.to_vector() == want);
  }
  CHECK(faults(device, [&] { visit(device, 0, 5, 0, out); }, {"range", "step", "zero"}));
}

template <Extent R, Extent C>
void fibonacci_and_swap(Index trips, Out<FP32, 4, N, V> out) {
  using Block = Tile<R, C, FP32>;
  const Block ramp = cast<FP32>(row_index<R, C>() + col_index<R, C>() + 1);
  Block a = zeros<R, C, FP32>();
  Block b = ramp;
  Block left = a;
  Block right = b;
  for ([[maybe_unused]] const Index trip : range(trips)) {
    const auto sum = a + b;
    a = b;
    b = sum;
    std::swap(left, right);
  }
  store(a, {0, 0, 0}, out);
  store(b, {1, 0, 0}, out);
  store(left, {2, 0, 0}, out);
  store(right, {3, 0, 0}, out);
}

DEVICE_TEST("carried tiles change all at once", "[lang]") {
  const auto check_shape = [&](const auto& step, Int rows, Int cols) {
    for (const auto& entry : {std::pair<int, Values>{0, {0, 1, 0, 1}},
                              {3, {2, 3, 1, 0}},
                              {4, {3, 5, 0, 1}},
                              {5, {5, 8, 1, 0}}}) {
      CAPTURE(rows, cols, entry.first);
      const Tensor<FP32> out{device, {4, rows, cols}};
      step(device, entry.first, out);
      CHECK(is_equal(out, tabulate(4 * rows, cols, [&](Int i, Int j) {
                       return entry.second[i / rows] * static_cast<double>((i % rows) + j + 1);
                     })));
    }
  };
  check_shape(kernel("one", fibonacci_and_swap<1, 1>), 1, 1);
  check_shape(kernel("fixed", fibonacci_and_swap<9, 40>), 9, 40);
  check_shape(kernel("block", fibonacci_and_swap<4, V>), 4, 781);
  check_shape(kernel("column", fibonacci_and_swap<N, 1>), 781, 1);
  check_shape(kernel("matrix", fibonacci_and_swap<N, V>), 37, 100);
  const auto row = kernel("row", fibonacci_and_swap<1, V>);
  for (const Int width : kSomeWidths) check_shape(row, 1, width);
}

DEVICE_TEST("a loop of no trips changes nothing and touches nothing", "[lang]") {
  const auto divide = kernel("divide", [](In<FP32, 2, 8> in, Index trips, Out<FP32, 8> out) {
    Tile<1, 8, FP32> x = load<1, 8>(in, {0, 0});
    const auto y = load<1, 1>(in, {1, 0});
    for ([[maybe_unused]] const Index trip : range(trips)) x += read(in, {99, 0});
    store(row_expand_div(x, y), {0}, out);
  });
  const Values in = tabulate(2, 8, [](Int row, Int) { return row == 0 ? 6 : 3; });
  const Tensor<FP32> out{device, {8}};
  divide(device, tensor_of<FP32>(device, {2, 8}, in), 0, out);
  CHECK(is_close(out, 2, 0, 1e-6));
}

DEVICE_TEST("a parameter may be reassigned whatever its value", "[lang]") {
  const auto doubling = kernel("doubling", [](In<FP32, V> in, Index stride, Out<FP32, 4> out) {
    for (const Index k : range(4)) {
      write(read(in, {stride}), {k}, out);
      stride *= 2;
    }
  });
  const auto in = tensor_of<FP32>(device, {20}, counting(20));
  const Tensor<FP32> out{device, {4}};
  doubling(device, in, 1, out);
  CHECK(is_equal(out, {1, 2, 4, 8}));
  doubling(device, in, 2, out);
  CHECK(is_equal(out, {2, 4, 8, 16}));
}

void diverge_on_host(Int row, const double* x, double* acc, Int width) {
  for (Int j = 0; j < row % 4; ++j) {
    for (Int k = 0; k <= j; ++k) {
      const double top = *std::max_element(acc, acc + width);
      for (Int c = 0; c < width; ++c) acc[c] += (row + k) % 2 == 0 ? top : -x[c];
    }
  }
}

DEVICE_TEST("neighbouring grid iterations may take different trips and arms", "[lang]") {
  const auto diverge = kernel("diverge", [](In<FP32, N, V> in, Out<FP32, N, V> out) {
    for (const Index i : grid(size(N))) {
      const auto x = load<1, V>(in, {i, 0});
      Tile<1, V, FP32> acc = x;
      for (const Index j : range(i % 4))
        for (const Index k : range(j + 1))
          when((i + k) % 2 == 0, [&] { acc = row_expand_add(acc, row_max(acc)); },
               [&] { acc -= x; });
      when(i % 5 != 0, [&] { store(acc, {i, 0}, out); });
    }
  });
  for (const Int width : kSomeWidths) {
    CAPTURE(width);
    const Int rows = width < 1000 ? 41 : 4;
    const Values x = small_integers(rows * width, 1);
    Values want = x;
    for (Int i = 0; i < rows; ++i) {
      double* acc = &want[i * width];
      diverge_on_host(i, &x[i * width], acc, width);
      if (i % 5 == 0) std::fill_n(acc, width, 0);
    }
    const Tensor<FP32> out{device, {rows, width}};
    diverge(device, tensor_of<FP32>(device, {rows, width}, x), out);
    CHECK(is_equal(out, want));
  }
}

DEVICE_TEST("an untaken arm touches no memory and where evaluates both sides", "[lang]") {
  const auto guarded = kernel("guarded", [](In<FP32, 2> in, Index at, Out<FP32, 1> out) {
    Scalar<FP32> value;
    when(at < 2, [&] { value = read(in, {at}); }, [&] { value = -1; });
    write(value, {0}, out);
  });
  const auto eager = kernel("eager", [](In<FP32, 2> in, Index at, Out<FP32, 1> out) {
    write(where(at < 2, read(in, {at}), -1), {0}, out);
  });
  const Tensor<FP32> in{device, {2}, {4, 5}};
  const Tensor<FP32> out{device, {1}};
  guarded(device, in, 1, out);
  CHECK(is_equal(out, 5));
  guarded(device, in, Int{1} << 40, out);
  CHECK(is_equal(out, -1));
  CHECK(faults(device, [&] { eager(device, in, 2, out); }, {"read", "outside"}));
}

DEVICE_TEST("a grid runs each of its points exactly once", "[lang]") {
  const auto mark = kernel("mark", [](InOut<INT32, M, N, V> out, Index step) {
    for (auto [i, j, k] : grid(size(M), range(1, size(N), step), range(size(V) - 1, -1, -1)))
      write(read(out, {i, j, k}) + 1, {i, j, k}, out);
  });
  // A GPU's own grid has at most 65535 blocks along two of its axes.
  for (const auto& shape :
       std::vector<Dimensions>{{3, 8, 5}, {66000, 2, 1}, {1, 2, 66000}, {2, 1, 2}}) {
    INFO(detail::to_string(shape));
    const Tensor<INT32> out{device, shape};
    mark(device, out, 3);
    CHECK(is_equal(out, tabulate(shape[0] * shape[1], shape[2],
                                 [&](Int row, Int) { return row % shape[1] % 3 == 1; })));
  }
}

DEVICE_TEST("a failed check names its message and lines and the device stays usable", "[lang]") {
  const std::string place = line(4);
  const auto positive = kernel("positive", [](In<FP32, N, V> in, Out<FP32, N, V> out) {
    for (const Index i : grid(size(N))) {
      const auto x = load<1, V>(in, {i, 0}, {.valid_cols = size(V) - 1});
      check(x > 0, "row {} must be 100% \"positive\"", i);
      store(x, {i, 0}, out);
    }
  });
  for (const Int width : kSomeWidths) {
    CAPTURE(width);
    const auto in = filled<FP32>(device, {5, width}, 1);
    const Tensor<FP32> out{device, {5, width}};
    in.slice(1, width - 1, width).fill(-1);
    in.slice(0, 3, 4).slice(1, width - 2, width - 1).fill(0);
    const Words words = {"'positive'", "row 3 must be 100% \"positive\"", place, line(1)};
    CHECK(faults(device, [&] { positive(device, in, out); }, words));
    CHECK(is_equal(out.slice(0, 3, 4), 0));

    in.slice(0, 3, 4).fill(1);
    positive(device, in, out);
    CHECK(is_equal(out.slice(1, 0, width - 1), 1));
  }
}

DEVICE_TEST("print shows a scalar or the valid region once", "[lang]") {
  const auto show = kernel("show", [](In<FP32, 2, 3> in, Index count) {
    print("100% of \"x\"", load<4, 8>(in, {0, 0}) + 0.5);
    for (const Index k : range(count)) print("k", k - 3'000'000'000);
    when(count > 5, [&] { print("never", count); });
  });
  const auto in = tensor_of<FP32>(device, {2, 3}, counting(6));
  const std::string printed = printed_by([&] {
    show(device, in, 2);
    device.synchronize();
  });
  CHECK(printed ==
        "100% of \"x\" [2, 3]:\n 0.5 1.5 2.5\n 3.5 4.5 5.5\nk: -3000000000\nk: -2999999999\n");
}

}  // namespace
}  // namespace pto::test
