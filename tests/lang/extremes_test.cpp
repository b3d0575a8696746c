// Bounds, offsets and extents near the ends of INT64, where the compiler's own arithmetic could
// wrap. They are run-time values, so that a few kernels serve every case.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

__extension__ using Wide = __int128;

constexpr Int kMin = std::numeric_limits<Int>::min();
constexpr Int kMax = std::numeric_limits<Int>::max();
constexpr Int k31 = Int{1} << 31;
constexpr Int k32 = Int{1} << 32;
constexpr Int k62 = Int{1} << 62;

/// Those near 2^32 would pass for small ones in 32 bits.
constexpr Int kOffsets[] = {kMin, kMin + 1, kMin + 7, kMin + 70, -k62, -k32, 1 - k32,
                            -k31, -64,      -2,       0,         1,    k31,  k32 - 1,
                            k32,  k32 + 1,  k62,      kMax - 7,  kMax};

std::vector<Int> visited_by(Int start, Int stop, Int step) {
  std::vector<Int> indices;
  for (Wide k = start; step > 0 ? k < stop : k > stop; k += step)
    indices.push_back(static_cast<Int>(k));
  return indices;
}

DEVICE_TEST("a loop or a grid may span all of INT64", "[lang]") {
  const auto visit = kernel("visit", [](Index start, Index stop, Index step, Out<INT64, 8, 2> seen,
                                        Out<INT64, 2> counts) {
    Index trips = 0;
    for (const Index k : range(start, stop, step)) {
      write(k, {trips, 0}, seen);
      trips += 1;
    }
    write(trips, {0}, counts);
  });
  const auto number = kernel("number", [](Index start, Index stop, Index step,
                                          Out<INT64, 8, 2> seen, Out<INT64, 2> counts) {
    for (const auto [k, j] : grid(range(start, stop, step), 2)) {
      write(k, {get_block_idx() / 2, j}, seen);
      when(get_block_idx() == 0, [&] { write(get_block_num() / 2, {0}, counts); });
    }
  });
  for (const auto& [start, stop, step] : std::vector<std::array<Int, 3>>{{kMin, kMax, k62},
                                                                         {kMin, kMax, kMax},
                                                                         {kMin, kMax, kMax / 3},
                                                                         {kMin, 0, k62},
                                                                         {kMin, 1, k62},
                                                                         {-k62, k62 + 1, k62},
                                                                         {kMax, kMin, -k62},
                                                                         {kMax, kMin, kMin},
                                                                         {kMax, -1, kMin},
                                                                         {kMax, -2, kMin},
                                                                         {5, 0, kMin},
                                                                         {kMax - 3, kMax, 2},
                                                                         {kMin + 3, kMin, -2},
                                                                         {kMax, kMin, 1},
                                                                         {kMin, kMax, -1}}) {
    CAPTURE(start, stop, step);
    const std::vector<Int> want = visited_by(start, stop, step);
    const auto check_with = [&, bounds = std::array{start, stop, step}](const auto& walk) {
      const auto seen = filled<INT64>(device, {8, 2}, 0);
      const auto counts = filled<INT64>(device, {2}, 0);
      walk(device, bounds[0], bounds[1], bounds[2], seen, counts);
      CHECK(counts.to_vector()[0] == std::ssize(want));
      CHECK(seen.slice(0, 0, std::ssize(want)).slice(1, 0, 1).to_vector() == want);
    };
    check_with(visit);
    check_with(number);
  }
  // More trips than INT64 counts are not none: the ninth is the first to fail.
  const Tensor<INT64> seen{device, {8, 2}};
  const Tensor<INT64> counts{device, {2}};
  for (const Int step : {1, 2})
    CHECK(faults(device, [&] { visit(device, kMin, kMax, step, seen, counts); }, {"offset 8"}));
}

DEVICE_TEST("a grid of too many iterations is an error, unless an axis is empty", "[lang]") {
  const std::string where = line(2);
  const auto mark = kernel("mark", [](Index a, Index b, Index c, Out<INT32, 4> out) {
    for (const auto [i, j, k] : grid(a, b, c)) write(1, {i + j + k}, out);
  });
  const auto out = filled<INT32>(device, {4}, 0);
  // The products of the first two wrap to 0 and to 4.
  for (const auto& sizes : std::vector<std::array<Int, 3>>{
           {k32, k32, 1}, {k62 + 1, 1, 4}, {kMax, kMax, kMax}, {1 << 29, 1, 1 << 29}})
    CHECK(faults(device, [&] { mark(device, sizes[0], sizes[1], sizes[2], out); },
                 {"grid", "2^58 iterations", where}));
  mark(device, kMax, kMax, 0, out);
  mark(device, kMin, kMax, kMin, out);
  CHECK(is_equal(out, 0));
}

DEVICE_TEST("a tile far outside its tensor touches nothing", "[lang]") {
  const auto shifted = kernel(
      "shifted", [](In<FP32, M, N> x, Index row, Index col, Index limit, Out<FP32, 5, 2, 8> out) {
        store(load<2, 8>(x, {row, col}, {.valid_cols = limit, .fill = -1}), {0, 0, 0}, out);
        store(load<2, 8>(x, {row, col}, {.fill = -1, .col_step = 2}), {1, 0, 0}, out);
        store(load<2, 8>(x, {row, col}, {.fill = -1, .col_step = 64}), {2, 0, 0}, out);
        const Index down = maximum(row, 0);
        const Index right = maximum(col, 0);
        const Tile<2, 8, FP32> corner = load<2, 8>(x, {0, 0}, {.fill = -1});
        store(fillpad(slice<2, 8>(corner, {down, right}), -1), {3, 0, 0}, out);
        store(full<2, 8, FP32>(-1), {4, 0, 0}, out);
        store(corner, {4, down, right}, out, {.valid_cols = limit});
      });
  const auto x = tensor_of<FP32>(device, {2, 8}, counting(16));
  const Tensor<FP32> out{device, {5, 2, 8}};
  const auto check_at = [&](Int row, Int col, Int limit) {
    CAPTURE(row, col, limit);
    const auto at = [](Wide i, Wide j) {
      return i >= 0 && i < 2 && j >= 0 && j < 8 ? static_cast<double>((8 * i) + j) : -1;
    };
    const Wide down = std::max<Int>(row, 0);
    const Wide right = std::max<Int>(col, 0);
    shifted(device, x, row, col, limit, out);
    CHECK(is_equal(out, tabulate(10, 8, [&](Int line, Wide j) {
                     const Wide i = line % 2;
                     return std::array{j < limit ? at(row + i, col + j) : -1,
                                       at(row + i, col + (2 * j)), at(row + i, col + (64 * j)),
                                       at(down + i, right + j),
                                       j - right < limit ? at(i - down, j - right) : -1}[line / 2];
                   })));
  };
  for (const Int far : kOffsets) {
    check_at(0, far, kMax);
    check_at(far, 0, kMax);
    check_at(far, far, kMax);
    check_at(0, 1, far);
  }
}

DEVICE_TEST("a factor far outside its tensor is zero", "[matrix]") {
  const auto multiply = kernel("multiply", [](In<FP16, M, N> x, Index row, Index col,
                                              Out<FP32, 64, 64> out) {
    store(matmul(load<64, 64>(x, {row, col}, {.fill = 0}), load<64, 64>(x, {0, 0})), {0, 0}, out);
  });
  const auto x = filled<FP16>(device, {64, 64}, 1);
  const Tensor<FP32> out{device, {64, 64}};
  const auto is_inside = [](Wide position) { return position >= 0 && position < 64; };
  for (const Int far : kOffsets) {
    CAPTURE(far);
    multiply(device, x, far, 0, out);
    CHECK(
        is_equal(out, tabulate(64, 64, [&](Wide i, Int) { return is_inside(far + i) ? 64 : 0; })));
    double terms = 0;
    for (Wide k = 0; k < 64; ++k) terms += is_inside(far + k) ? 1 : 0;
    multiply(device, x, 0, far, out);
    CHECK(is_equal(out, terms));
  }
}

DEVICE_TEST("a gathered row's index and offset add without wrapping", "[lang]") {
  const auto pick = kernel("pick", [](In<FP32, M, 1> table, In<INT64, 4, 1> indices, Index offset,
                                      Out<FP32, 3, 4, 1> out) {
    const Tile<4, 1, INT64> rows = load<4, 1>(indices, {0, 0});
    for (Int k = 0; const auto policy : {OutOfRange::clamp, OutOfRange::wrap, OutOfRange::zero})
      store(gather_rows<1>(table, {offset, 0}, rows, policy), {k++, 0, 0}, out);
  });
  const std::vector<Int> rows = {kMin, -1, 2, kMax};
  const Tensor<INT64> indices{device, {4, 1}, rows};
  const auto table = tensor_of<FP32>(device, {7, 1}, counting(7, 1));
  const Tensor<FP32> out{device, {3, 4, 1}};
  for (const Int offset : kOffsets) {
    CAPTURE(offset);
    pick(device, table, indices, offset, out);
    CHECK(is_equal(out, tabulate(3, 4, [&](Int policy, Int k) {
                     const Wide row = Wide{rows[k]} + offset;
                     const std::array<Wide, 3> picked = {std::clamp<Wide>(row, 0, 6),
                                                         ((row % 7) + 7) % 7,
                                                         row >= 0 && row < 7 ? row : -1};
                     return static_cast<double>(picked[policy] + 1);
                   })));
  }
}

DEVICE_TEST("a tile of 2^64 elements runs out of memory", "[lang]") {
  const auto flip =
      kernel("flip", [](In<FP32, M> /*rows*/, In<FP32, N> /*cols*/, InOut<FP32, 2, 2> x) {
        store(transpose(load<M, N>(x, {0, 0}, {.fill = 0}) + 1), {0, 0}, x);
      });
  const auto x = filled<FP32>(device, {2, 2}, 1);
  const TensorView<FP32> repeated{device, x.data(), {k32}, {0}};
  const auto target = filled<FP32>(device, {2, 2}, 1);
  CHECK(faults(device, [&] { flip(device, repeated, repeated, target); }, {"out of memory"}));
}

}  // namespace
}  // namespace pto::test
