// Windows, joins, changes of shape and of the valid region, and strided accesses.
#include <cstring>

#include "tests/lang/planes.hpp"

namespace pto::test {
namespace {

template <class T>
void rearrange(In<T, 6, 20> left, In<T, 6, 20> right, Index rows, Index cols, PlanesOut<T> out) {
  const auto x = load_ragged<6, 20>(left, rows, cols);
  const auto y = load<6, 20>(right, {0, 0});
  Tile written = y;
  write(read(y, {5, 19}), {rows / 2, cols / 2}, written);
  store_planes(
      out, slice<3, 8>(x, {2, 9}),
      slice<3, 8>(x, {1, 2}, {.fill = 1, .row_step = 2, .col_step = 3}),
      extract<2, 4>(x, 1, cols / 2, MemorySpace::Vec), fillpad_expand<8, 24>(x),
      assemble(zeros<9, 30, T>(), x, {2, 7}), concat(set_validshape(y, rows, 20), x),
      concat_rows(set_validshape(y, 6, cols), x), reshape<12, 10>(set_validshape(y, rows, 20)),
      gather_mask<MaskPattern::lane2>(x),
      scatter_mask<MaskPattern::odd>(
          x, slice<6, 10>(y, {0, 0}, {.valid_rows = rows, .valid_cols = cols / 2})),
      written, part_max(x, y), expands(x, 1),
      row_expand(x, load<6, 1>(right, {0, 3}, {.valid_rows = rows})),
      gather_row<2, 5>(y, left, {4, 15}, {1, 1}),
      load<4, 12>(left, {1, -3}, {.valid_cols = cols, .fill = 1, .row_step = 2, .col_step = 2}));
  store(x, {16, 1, 2}, out, {.row_step = 2, .col_step = 3});
}

DEVICE_TEST("windows and joins move the valid elements of every type", "[lang]") {
  for_all_types(device, [&]<class T>(T) {
    const Formula x = samples(T::dtype, 1);
    const Formula y = samples(T::dtype, 2);
    const auto k = kernel("rearrange", rearrange<T>);
    for (const auto& region : kRegions) {
      const Int rows = region.first;
      const Int cols = region.second;
      CAPTURE(rows, cols);
      const auto x_or = [&](Int i, Int j, double fill) {
        return i >= 0 && j >= 0 && i < rows && j < cols ? x(i, j) : fill;
      };
      Planes<T> out{device};
      k(device, matrix_of<T>(device, 6, 20, x), matrix_of<T>(device, 6, 20, y), rows, cols, out);
      CHECK(out.next_is(std::min<Int>(rows - 2, 3), std::min<Int>(cols - 9, 8),
                        [&](Int i, Int j) { return x(i + 2, j + 9); }));
      CHECK(out.next_is(3, 8, [&](Int i, Int j) { return x_or(1 + (2 * i), 2 + (3 * j), 1); }));
      CHECK(out.next_is(std::min<Int>(rows - 1, 2), std::min<Int>(cols - (cols / 2), 4),
                        [&](Int i, Int j) { return x(i + 1, j + (cols / 2)); }));
      CHECK(out.next_is(8, 24, [&](Int i, Int j) { return x_or(i, j, 0); }));
      CHECK(out.next_is(9, 30, [&](Int i, Int j) { return x_or(i - 2, j - 7, 0); }));
      CHECK(out.next_is(rows, 20 + cols,
                        [&](Int i, Int j) { return j < 20 ? y(i, j) : x(i, j - 20); }));
      CHECK(
          out.next_is(6 + rows, cols, [&](Int i, Int j) { return i < 6 ? y(i, j) : x(i - 6, j); }));
      CHECK(out.next_is(2 * rows, 10, [&](Int i, Int j) { return y(i / 2, (i % 2 * 10) + j); }));
      CHECK(out.next_is(rows, (cols + 1) / 4, [&](Int i, Int j) { return x(i, 2 + (4 * j)); }));
      CHECK(out.next_is(rows, cols,
                        [&](Int i, Int j) { return j % 2 == 1 ? y(i, j / 2) : x(i, j); }));
      CHECK(out.next_is(6, 20, [&](Int i, Int j) {
        return i == rows / 2 && j == cols / 2 ? y(5, 19) : y(i, j);
      }));
      CHECK(out.next_is(6, 20, [&](Int i, Int j) { return std::max(x_or(i, j, 0), y(i, j)); }));
      CHECK(out.next_is(rows, cols, [](Int, Int) { return 1; }));
      CHECK(out.next_is(rows, cols, [&](Int i, Int) { return y(i, 3); }));
      CHECK(out.next_is(
          6, 20, [&](Int i, Int j) { return i >= 4 && j >= 15 ? x(i - 3, j - 14) : y(i, j); }));
      CHECK(out.next_is(4, 12, [&](Int i, Int j) {
        return i < 3 && j >= 2 && j < cols ? x(1 + (2 * i), (2 * j) - 3) : 1;
      }));
      CHECK(out.next_is(kPlaneRows, kPlaneCols, [&](Int i, Int j) {
        return i % 2 == 1 && j % 3 == 2 ? x_or(i / 2, j / 3, out.kMark) : out.kMark;
      }));
    }
  });
}

template <class T>
void reinterpret(In<T, 2, 16> in, Index cols, Out<UINT8, 2, V> bytes, Out<FP16, 2, N> halves,
                 Out<INT64, 2, M> words, Out<T, 2, 16> again) {
  const auto x = load_ragged<2, 16>(in, 2, cols);
  const auto as_bytes = reinterpret_view<UINT8>(x);
  store(as_bytes, {0, 0}, bytes);
  store(reinterpret_view<FP16>(x), {0, 0}, halves);
  store(reinterpret_view<INT64>(x), {0, 0}, words);
  store(reinterpret_view<T>(as_bytes), {0, 0}, again);
}

/// The bytes of a tensor, row by row.
template <class T>
std::vector<std::uint8_t> bytes_in(const Tensor<T>& tensor) {
  const Tensor<T> on_host{Device{"ref"}, tensor};
  std::vector<std::uint8_t> bytes(detail::element_count(tensor.shape()) *
                                  sizeof(typename T::storage));
  std::memcpy(bytes.data(), on_host.data(), bytes.size());
  return bytes;
}

DEVICE_TEST("reinterpret_view keeps the bytes of the valid columns", "[lang]") {
  for_number_types(device, [&]<class T>(T) {
    constexpr Int kBytes = 16 * sizeof(typename T::storage);
    const auto in =
        matrix_of<T>(device, 2, 16, [](Int i, Int j) { return ((i * 37) + (j * 11)) % 101; });
    const auto k = kernel("reinterpret", reinterpret<T>);
    for (const Int cols : {16, 8, 0}) {
      CAPTURE(cols);
      const Tensor<UINT8> bytes{device, {2, kBytes}};
      const Tensor<FP16> halves{device, {2, kBytes / 2}};
      const Tensor<INT64> words{device, {2, kBytes / 8}};
      const Tensor<T> again{device, {2, 16}};
      k(device, in, cols, bytes, halves, words, again);
      std::vector<std::uint8_t> want = bytes_in(in);
      for (Int byte = 0; byte < 2 * kBytes; ++byte)
        if (byte % kBytes >= cols * kBytes / 16) want[byte] = 0;
      CHECK(bytes_in(bytes) == want);
      CHECK(bytes_in(halves) == want);
      CHECK(bytes_in(words) == want);
      CHECK(bytes_in(again) == want);
    }
  });
}

DEVICE_TEST("strides, windows and reshapes follow a named extent", "[lang]") {
  const auto swap_pairs = kernel("swap_pairs", [](In<FP32, 2, N> in, Out<FP32, 2, N> out,
                                                  Out<FP32, 2, V> tail, Out<FP32, V, 2> turned) {
    for (const Index row : grid(2)) {
      const auto even = load<1, V>(in, {row, 0}, {.col_step = 2});
      store(load<1, V>(in, {row, 1}, {.col_step = 2}), {row, 0}, out, {.col_step = 2});
      store(even, {row, 1}, out, {.col_step = 2});
      store(slice<1, V>(even, {0, 3}, {.fill = -1}), {row, 0}, tail);
      assemble(turned, reshape<V, 1>(even), {0, row});
    }
  });
  for (const Int half : kSomeWidths) {
    CAPTURE(half);
    const Formula in = [&](Int i, Int j) { return (i * 2 * half) + j; };
    const Tensor<FP32> out{device, {2, 2 * half}};
    const Tensor<FP32> tail{device, {2, half}};
    const Tensor<FP32> turned{device, {half, 2}};
    swap_pairs(device, matrix_of<FP32>(device, 2, 2 * half, in), out, tail, turned);
    CHECK(is_equal(out, tabulate(2, 2 * half, [&](Int i, Int j) { return in(i, j ^ 1); })));
    CHECK(is_equal(tail, tabulate(2, half, [&](Int i, Int j) {
                     return j + 3 < half ? in(i, 2 * (j + 3)) : -1;
                   })));
    CHECK(is_equal(turned, tabulate(half, 2, [&](Int i, Int j) { return in(j, 2 * i); })));
  }
}

DEVICE_TEST("a loop assembles a tile whose valid region grows", "[lang]") {
  const auto grow =
      kernel("grow", [](In<FP32, 6, 20> in, Index trips, PlanesOut<FP32> out, Out<INT64, 2> valid) {
        Tile<6, 20, FP32> all = set_validshape(zeros<6, 20, FP32>(), 0, 0);
        Tile<1, 20, FP32> sum = zeros<1, 20, FP32>();
        for (const Index k : range(trips)) {
          all = assemble(all, load<6, 4>(in, {0, 16 - (4 * k)}), {0, 4 * k});
          sum = part_add(sum, load<1, 20>(in, {k, 4 * k}));
        }
        write(valid_rows(all), {0}, valid);
        write(valid_cols(all), {1}, valid);
        const Tile ragged = all;
        fillpad_inplace(all, -1);
        store_planes(out, ragged, all, sum,
                     reshape<3, 40>(slice<6, 20>(ragged, {0, 0}, {.valid_rows = 1})));
      });
  const Formula x = samples(DType::FP32, 1);
  for (const Int trips : {0, 3, 5}) {
    CAPTURE(trips);
    Planes<FP32> out{device};
    const Tensor<INT64> valid{device, {2}};
    grow(device, matrix_of<FP32>(device, 6, 20, x), trips, out, valid);
    const Formula all = [&](Int i, Int j) {
      return j < 4 * trips ? x(i, 16 - (j / 4 * 4) + (j % 4)) : -1;
    };
    CHECK(is_equal(valid, {trips > 0 ? 6.0 : 0.0, 4.0 * static_cast<double>(trips)}));
    CHECK(out.next_is(6, 4 * trips, all));
    CHECK(out.next_is(6, 20, all));
    CHECK(out.next_is(1, 20, [&](Int, Int j) {
      double sum = 0;
      for (Int k = 0; k < trips && (4 * k) + j < 20; ++k) sum += x(k, (4 * k) + j);
      return sum;
    }));
    CHECK(out.next_is(1, 4 * trips, all));
  }
}

DEVICE_TEST("an operation that would make padding valid fails the launch", "[lang]") {
  const auto mistakes =
      kernel("mistakes", [](In<FP32, 6, 20> in, Index which, PlanesOut<FP32> out) {
        const auto x = load_ragged<6, 20>(in, 4, 13);
        const auto y = load<6, 20>(in, {0, 0});
        int count = 0;
        const auto attempt = [&](const auto& make) {
          when(which == count++, [&] { store_planes(out, make()); });
        };
        attempt([&] { return set_validshape(x, 4, 14); });
        attempt([&] { return concat(x, x); });
        attempt([&] { return concat(y, x); });
        attempt([&] { return reshape<12, 10>(x); });
        attempt([&] { return assemble(x, slice<2, 2>(y, {0, 0}), {4, 13}); });
        attempt([&] { return assemble(y, x, {3, 0}); });
        attempt([&] { return slice<2, 2>(x, {0, -which}); });
        attempt([&] { return full<1, 1, FP32>(read(x, {1, 13})); });
        attempt([&] { return part_add(x, set_validshape(y, 5, 12)); });
        attempt([&] { return cast<FP32>(reinterpret_view<INT64>(x)); });
        attempt([&] { return scatter_mask<MaskPattern::even>(x, load_ragged<6, 10>(in, 4, 6)); });
      });
  const Words complaints[] = {{"set_validshape", "[4, 14]", "[4, 13]", "fillpad"},
                              {"concat", "13 of 20", "fillpad"},
                              {"concat", "[6, 20]", "[4, 13]"},
                              {"reshape", "[4, 13]", "rows of 10"},
                              {"assemble", "[4, 13]", "[2, 2]", "rectangle"},
                              {"assemble", "[4, 13]", "[3, 0]", "[6, 20]"},
                              {"slice", "[0, -6]", "negative"},
                              {"read", "[1, 13]", "[4, 13]"},
                              {"part_add", "[4, 13]", "[5, 12]"},
                              {"reinterpret_view", "13 valid columns", "INT64"},
                              {"scatter_mask", "7 valid columns", "has 6"}};
  const Tensor<FP32> in{device, {6, 20}};
  Planes<FP32> out{device, 1};
  for (int which = 0; Words words : complaints) {
    words.emplace_back("shape_test.cpp");
    CHECK(faults(device, [&] { mistakes(device, in, which++, out); }, words));
  }
  CHECK(out.next_is(0, 0, {}));

  const auto standing = kernel(
      "standing", [](Out<FP32, 4> t) { store(load<1, 4>(t, {0}, {.col_step = 0}), {0}, t); });
  CHECK(throws([&] { standing(device, Tensor<FP32>{device, {4}}); }, {"load", "step", "not 0"}));
}

}  // namespace
}  // namespace pto::test
