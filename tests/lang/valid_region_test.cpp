// Padding cannot change an answer quietly.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

constexpr double kUnwritten = 77;

/// `inside` in the top left `rows` x `cols` of a 4 x 8 matrix that is otherwise unwritten.
Values corner(Int rows, Int cols, double inside) {
  return tabulate(4, 8, [=](Int i, Int j) { return i < rows && j < cols ? inside : kUnwritten; });
}

DEVICE_TEST("reductions count valid elements only, until fillpad says otherwise", "[lang]") {
  const auto reduce = kernel("reduce", [](In<FP32, 2, 64> in, Out<FP32, 2, 8> out) {
    const auto x = load<2, 64>(in, {0, 0}, {.valid_cols = 40});
    const Tile<2, 1, FP32> results[] = {row_max(x),
                                        row_sum(exp(x * 0)),
                                        row_min(-x),
                                        row_max(fillpad(x, PadValue::zero)),
                                        row_min(fillpad(x, PadValue::min)),
                                        row_max(fillpad(x, PadValue::max)),
                                        row_sum(fillpad(x, PadValue::null) + 1),
                                        row_sum(fillpad(x, 0.5) + 1)};
    for (int k = 0; k < 8; ++k) store(results[k], {0, k}, out);
  });
  const Values x = tabulate(2, 64, [](Int, Int col) { return col < 40 ? -3 : kNaN; });
  const Values want = {-3, 40, 3, 0, -kInf, kInf, -80, -44};
  const Tensor<FP32> out{device, {2, 8}};
  reduce(device, tensor_of<FP32>(device, {2, 64}, x), out);
  CHECK(is_equal(out, tabulate(2, 8, [&](Int, Int k) { return want[k]; })));
}

DEVICE_TEST("reducing nothing gives the identity", "[lang]") {
  for_types<FP32, INT32>(device, [&]<class T>(T) {
    const auto reduce = kernel("reduce", [](In<T, V> in, Index count, Out<T, 6> out) {
      const auto row = load<1, V>(in, {0}, {.valid_cols = count});
      const auto col = load<8, 1>(in, {0}, {.valid_rows = count});
      const Tile<1, 1, T> results[] = {row_sum(row), row_max(row), row_min(row),
                                       col_sum(col), col_max(col), col_min(col)};
      for (int k = 0; k < 6; ++k) store(results[k], {k}, out);
    });
    const double low = FloatElement<T> ? -kInf : -0x1p31;
    const double high = FloatElement<T> ? kInf : 0x1p31 - 1;
    for (const auto& [length, count] : {std::pair{8, 0}, {8, -5}, {0, 8}}) {
      const auto out = filled<T>(device, {6}, kUnwritten);
      reduce(device, filled<T>(device, {length}, 1), count, out);
      CHECK(is_equal(out, {0, low, high, 0, low, high}));
    }
  });
}

DEVICE_TEST("integer tiles pad with their type's limits", "[lang]") {
  const auto pad = kernel("pad", [](In<INT8, 1> in, Out<INT8, 2, 2> out) {
    store(fillpad(load<1, 2>(in, {0}), PadValue::min), {0, 0}, out);
    store(fillpad(load<1, 2>(in, {0}), PadValue::max), {1, 0}, out);
  });
  const Tensor<INT8> out{device, {2, 2}};
  pad(device, filled<INT8>(device, {1}, 5), out);
  CHECK(is_equal(out, {5, -128, 5, 127}));
}

DEVICE_TEST("each operation passes on the valid region that it should", "[lang]") {
  const auto regions =
      kernel("regions", [](In<FP32, 4, 8> in, Index rows, Index cols, Out<FP32, 7, 4, 8> out) {
        const auto x = load<4, 8>(in, {0, 0}, {.valid_rows = rows, .valid_cols = cols});
        store(x + full<4, 8, FP32>(1), {0, 0, 0}, out);
        store(row_sum(x), {1, 0, 0}, out);
        store(col_sum(x), {2, 0, 0}, out);
        store(transpose(x), {3, 0, 0}, out);
        store(fillpad(x, 1), {4, 0, 0}, out);
        store(row_expand_mul(full<4, 8, FP32>(2), row_sum(x)), {5, 0, 0}, out);
        store(x, {6, 0, 0}, out, {.valid_rows = 1, .valid_cols = 6});
      });
  for (const auto& [asked_rows, asked_cols] :
       {std::pair{2, 3}, {4, 8}, {99, 99}, {3, 7}, {-1, 2}}) {
    CAPTURE(asked_rows, asked_cols);
    const int rows = std::clamp(asked_rows, 0, 4);
    const int cols = std::clamp(asked_cols, 0, 8);
    const auto out = filled<FP32>(device, {7, 4, 8}, kUnwritten);
    regions(device, filled<FP32>(device, {4, 8}, 1), asked_rows, asked_cols, out);
    const Values want[] = {corner(rows, cols, 2),
                           corner(rows, 1, cols),
                           corner(1, cols, rows),
                           corner(cols, rows, 1),
                           corner(4, 8, 1),
                           corner(rows, 8, 2 * cols),
                           corner(std::min(rows, 1), std::min(cols, 6), 1)};
    for (int k = 0; k < 7; ++k) {
      CAPTURE(k);
      CHECK(is_equal(out.slice(0, k, k + 1), want[k]));
    }
  }
}

DEVICE_TEST("operands whose valid regions differ fail the launch", "[lang]") {
  using Block = const Tile<4, 8, FP32>&;
  using Combine = Tile<4, 8, FP32> (*)(Block, Block);
  const auto check_fails = [&](const std::string& place, Combine combine) {
    const auto differ = kernel("differ", [&](In<FP32, 4, 8> in, Index rows, Out<FP32, 4, 8> out) {
      const auto ragged = load<4, 8>(in, {0, 0}, {.valid_rows = rows});
      store(combine(load<4, 8>(in, {0, 0}), ragged), {0, 0}, out);
    });
    const auto x = filled<FP32>(device, {4, 8}, 1);
    const auto out = filled<FP32>(device, {4, 8}, kUnwritten);
    CHECK(faults(device, [&] { differ(device, x, 3, out); },
                 {"'differ'", "[4, 8]", "[3, 8]", "fillpad", place}));
    CHECK(is_equal(out, kUnwritten));
    differ(device, x, 4, out);
    CHECK(is_equal(out, 1));
  };
  check_fails(line(), [](Block a, Block b) { return Tile{a * b}; });
  check_fails(line(), [](Block a, Block b) { return Tile{where(b > 0, a, 0)}; });
  check_fails(line(), [](Block a, Block b) { return Tile{row_expand_mul(a, row_max(b))}; });
}

DEVICE_TEST("accumulating a ragged last chunk is an error unless it is filled", "[lang]") {
  const auto chunked_sum = [](PadValue fill) {
    return kernel("chunked_sum", [fill](In<FP32, V> in, Out<FP32, 1> out) {
      Tile<1, 8, FP32> acc = zeros<1, 8, FP32>();
      for (const Index k : range(0, size(V), 8)) acc = acc + load<1, 8>(in, {k}, {.fill = fill});
      store(row_sum(acc), {0}, out);
    });
  };
  const auto unfilled = chunked_sum(PadValue::null);
  const auto x = tensor_of<FP32>(device, {24}, counting(24, 1));
  const Tensor<FP32> out{device, {1}};
  unfilled(device, x, out);
  CHECK(is_equal(out, 300));
  CHECK(faults(device, [&] { unfilled(device, x.slice(0, 0, 21), out); },
               {"[1, 8]", "[1, 5]", "fillpad"}));
  chunked_sum(PadValue::zero)(device, x.slice(0, 0, 21), out);
  CHECK(is_equal(out, 231));
}

DEVICE_TEST("a running maximum adopts the ragged rows of its chunks", "[lang]") {
  const auto running = kernel("running", [](In<FP32, N, V> in, Out<FP32, 4> out) {
    Tile<4, 1, FP32> top = full<4, 1, FP32>(-kInf);
    for (const Index k : range(0, size(V), 8)) top = maximum(top, row_max(load<4, 8>(in, {0, k})));
    store(top, {0}, out);
  });
  const auto out = filled<FP32>(device, {4}, kUnwritten);
  running(device, tensor_of<FP32>(device, {3, 21}, counting(63, -100)), out);
  CHECK(is_equal(out, {-80, -59, -38, kUnwritten}));
  running(device, Tensor<FP32>{device, {3, 0}}, out);
  CHECK(is_equal(out, -kInf));
}

DEVICE_TEST("loops and branches carry a tile's valid region", "[lang]") {
  const auto carry = kernel("carry", [](In<FP32, 8> in, Index trips, Out<FP32, 2> out) {
    Tile<1, 8, FP32> newer = load<1, 8>(in, {0});
    Tile<1, 8, FP32> older = newer;
    for (const Index k : range(trips)) {
      older = newer;
      newer = load<1, 8>(in, {k + 1});
    }
    when(trips == 3, [&] { newer = load<1, 8>(in, {0}, {.valid_cols = 2}); });
    store(row_sum(older + 1), {0}, out);
    store(row_sum(newer + 1), {1}, out);
  });
  const Tensor<FP32> in{device, {8}};
  const Tensor<FP32> out{device, {2}};
  const Values want[] = {{8, 8}, {8, 7}, {7, 6}, {6, 2}};
  for (int trips = 0; trips < 4; ++trips) {
    carry(device, in, trips, out);
    CHECK(is_equal(out, want[trips]));
  }
}

DEVICE_TEST("item of an element that is not valid fails the launch", "[lang]") {
  const auto pick = kernel("pick", [](In<FP32, 3> in, Index at, Out<FP32, 1> out) {
    write(item(load<1, 1>(in, {at})), {0}, out);
  });
  const std::string place = line(-2);
  const Tensor<FP32> in{device, {3}, {4, 5, 6}};
  const Tensor<FP32> out{device, {1}};
  pick(device, in, 2, out);
  CHECK(faults(device, [&] { pick(device, in, 3, out); }, {"item", "valid", place}));
  CHECK(is_equal(out, 6));
}

}  // namespace
}  // namespace pto::test
