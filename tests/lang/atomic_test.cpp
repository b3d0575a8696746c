// Atomics other than a plain addition of a few elements.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

template <class T>
void extremes(In<T, N, 9> x, InOut<T, 9> highest, InOut<T, 9> lowest) {
  for (Index i : grid(size(N))) {
    atomic_max(load<1, 9>(x, {i, 0}), {0}, highest);
    atomic_min(load<1, 9>(x, {i, 0}), {0}, lowest);
  }
}

DEVICE_TEST("atomic extremes take every type of number, and NaN wins", "[lang]") {
  for_types<FP64, FP32, FP16, BF16, INT8, UINT8, INT32, INT64>(device, [&]<class T>(T) {
    const double base = T::dtype == DType::UINT8 ? 120 : -10;
    const double odd = FloatElement<T> ? kNaN : base + 5;
    const Values x = tabulate(200, 9, [&](Int i, Int j) {
      return i == 77 && j == 8 ? odd : base + static_cast<double>((i * 7 % 20) + j);
    });
    const auto highest = filled<T>(device, {9}, base + 21),
               lowest = filled<T>(device, {9}, base + 6);
    kernel("extremes", extremes<T>)(device, tensor_of<T>(device, {200, 9}, x), highest, lowest);
    CHECK(is_equal(highest, tabulate(1, 9, [&](Int, Int j) {
                     return j == 8 && FloatElement<T>
                                ? kNaN
                                : base + static_cast<double>(std::max<Int>(19 + j, 21));
                   })));
    CHECK(is_equal(lowest, tabulate(1, 9, [&](Int, Int j) {
                     return j == 8 ? odd : base + static_cast<double>(std::min<Int>(j, 6));
                   })));
  });
}

DEVICE_TEST("atomic_fetch_add gives every iteration a slot of its own", "[lang]") {
  const auto k =
      kernel("compact", [](In<FP32, N, V> x, InOut<INT32, 1> taken, Out<FP32, N, V> out) {
        for (Index i : grid(size(N)))
          when(i % 3 != 0,
               [&] { store(load<1, V>(x, {i, 0}), {atomic_fetch_add(1, {0}, taken), 0}, out); });
      });
  for (const Int width : {3, 5000}) {
    const Tensor<INT32> taken{device, {1}};
    const Tensor<FP32> out{device, {30, width}};
    k(device,
      tensor_of<FP32>(device, {30, width}, tabulate(30, width, [](Int i, Int) { return i; })),
      taken, out);
    CHECK(is_equal(taken, 20));
    Values rows = values_of(out.slice(0, 0, 20).slice(1, 0, 1));
    CHECK(is_equal(out.slice(0, 0, 20), tabulate(20, width, [&](Int i, Int) { return rows[i]; })));
    std::ranges::sort(rows);
    CHECK(is_equal(rows, tabulate(20, 1, [](Int k, Int) { return k + (k / 2) + 1; })));
  }
}

template <class T>
void add_rows(In<T, N, V> x, In<INT32, N> ids, InOut<T, M, V> by_offset, InOut<T, M, V> by_index) {
  for (Index i : grid(range(0, size(N), 2))) {
    for (Index row : range(i, min(i + 2, size(N))))
      atomic_add(load<1, V>(x, {row, 0}), {read(ids, {row}), 0}, by_offset);
    atomic_add_rows(load<2, V>(x, {i, 0}), load<2, 1>(ids, {i}), by_index);
  }
}

DEVICE_TEST("whole rows are added atomically", "[lang]") {
  for_types<FP32, FP16, BF16>(device, [&]<class T>(T) {
    const Values x = small_integers(Int{9} * 520, 1);
    const Tensor<T> by_offset{device, {2, 520}}, by_index{device, {2, 520}};
    kernel("add_rows", add_rows<T>)(device, tensor_of<T>(device, {9, 520}, x),
                                    Tensor<INT32>{device, {9}, {0, 1, 0, 1, 0, 1, 0, 1, 0}},
                                    by_offset, by_index);
    Values want(std::size_t{2} * 520);
    for (std::size_t k = 0; k < x.size(); ++k) want[k % want.size()] += x[k];
    CHECK(is_equal(by_offset, want));
    CHECK(is_equal(by_index, want));
  });
}

TEST_CASE("ref finds iterations that meet with different atomics", "[lang]") {
  const Device device{"ref"};
  const auto k = kernel("mixed", [](InOut<INT32, 1> t) {
    for (Index i : grid(2))
      when(
          i == 0, [&] { atomic_add(full<1, 1, INT32>(1), {0}, t); },
          [&] { atomic_max(full<1, 1, INT32>(1), {0}, t); });
  });
  CHECK(throws([&] { k(device, Tensor<INT32>{device, {1}}); }, {"race on element"}));
}

}  // namespace
}  // namespace pto::test
