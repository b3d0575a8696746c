// Tiles whose elements come from elsewhere in their rows: shifts, backward steps and stencils.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("a shift moves the valid elements, and fills the places that they leave", "[lang]") {
  const auto k = kernel(
      "shift", [](In<FP32, 3, 5> x, Index places, Out<FP32, 3, 8> along, Out<FP32, 4, 5> down) {
        store(row_shift(load<3, 8>(x, {0, 0}), places, -1), {0, 0}, along);
        store(col_shift(load<4, 5>(x, {0, 0}), places), {0, 0}, down);
      });
  for (const Int places : {Int{0}, Int{2}, Int{-1}, Int{9}, std::numeric_limits<Int>::min()}) {
    CAPTURE(places);
    const auto along = filled<FP32>(device, {3, 8}, 99), down = filled<FP32>(device, {4, 5}, 99);
    k(device, tensor_of<FP32>(device, {3, 5}, counting(15, 1)), places, along, down);
    const auto x = [](Int i, Int j, double fill) {
      return i >= 0 && i < 3 && j >= 0 && j < 5 ? static_cast<double>((i * 5) + j + 1) : fill;
    };
    const Int by = std::max<Int>(places, -9);
    CHECK(is_equal(along,
                   tabulate(3, 8, [&](Int i, Int j) { return j < 5 ? x(i, j - by, -1) : 99; })));
    CHECK(
        is_equal(down, tabulate(4, 5, [&](Int i, Int j) { return i < 3 ? x(i - by, j, 0) : 99; })));
  }
}

DEVICE_TEST("a negative step goes backwards from the offset", "[lang]") {
  const auto k = kernel("backwards", [](In<INT32, N> x, Index start, Out<INT32, 4, N> out) {
    store(load<1, 4>(x, {start}, {.fill = -1, .col_step = -2}), {0, 0}, out);
    store(load<1, N>(x, {0}), {1, size(N) - 1}, out, {.col_step = -1});
    store(slice<1, 4>(load<1, N>(x, {0}), {0, 2}, {.col_step = -1}), {2, 0}, out);
    store(load<1, 4>(x, {start - 2}, {.col_step = -1}), {3, 0}, out);
  });
  const auto x = tensor_of<INT32>(device, {5}, counting(5, 10));
  const Tensor<INT32> out{device, {4, 5}};
  k(device, x, 6, out);
  CHECK(
      is_equal(out, {-1, 14, 12, 10, 0, 14, 13, 12, 11, 10, 12, 11, 10, 0, 0, 14, 13, 12, 11, 0}));
  out.fill(0);
  k(device, x, 1, out);
  CHECK(is_equal(out, {11, -1, -1, -1, 0, 14, 13, 12, 11, 10, 12, 11, 10, 0, 0, 0, 0, 0, 0, 0}));
  CHECK(
      faults(device, [&] { k(device, x, 7, out); }, {"offset 5", "past its 5 elements", ".fill"}));
}

template <class T, int Rows, int Cols>
void stencil(In<T, M, N> x, Index reach, Out<T, M, N> out) {
  for (auto [i, j] : grid(range(0, size(M), Rows), range(0, size(N), Cols))) {
    const auto at = [&](const Index& shift) {
      return load<Rows, Cols>(x, {i, j + shift}, {.fill = 0});
    };
    store(at(-1) + at(0) - at(reach), {i, j}, out);
  }
}

DEVICE_TEST("loads may start any number of elements off, in tensors of any alignment", "[lang]") {
  for_types<FP64, FP32, BF16, INT8>(device, [&]<class T>(T) {
    for (const Int skipped : {0, 1}) {
      const Values values = small_integers(Int{5} * 1120, 1);
      const Tensor<T> whole = tensor_of<T>(device, {5, 1120}, values);
      for (const auto& k :
           {kernel("stencil", stencil<T, 1, 512>), kernel("stencil", stencil<T, 4, 64>)}) {
        for (const Int reach : {2, 7, 16}) {
          CAPTURE(skipped, reach);
          const Tensor<T> out{device, {5, 1104 + skipped}};
          const Int width = out.shape()[1];
          k(device, whole.slice(1, skipped, skipped + width), reach, out);
          const auto x = [&](Int i, Int j) {
            return j >= 0 && j < width ? values[(i * 1120) + skipped + j] : 0;
          };
          CHECK(is_equal(out, tabulate(5, width, [&](Int i, Int j) {
                           return x(i, j - 1) + x(i, j) - x(i, j + reach);
                         })));
        }
      }
    }
  });
}

template <class T>
void turn(In<T, M, N> x, Out<T, N, M> by_transpose, Out<T, N, M> by_load, Out<T, N, M> by_store) {
  for (auto [i, j] : grid(range(0, size(M), 32), range(0, size(N), 64))) {
    store(transpose(load<32, 64>(x, {i, j})), {j, i}, by_transpose);
    store(load<64, 32>(permute<1, 0>(x), {j, i}), {j, i}, by_load);
    store(load<32, 64>(x, {i, j}), {i, j}, permute<1, 0>(by_store));
  }
}

DEVICE_TEST("a tile may be turned on its way from one tensor to another", "[lang]") {
  for_types<FP64, FP32, BF16, INT8>(device, [&]<class T>(T) {
    const Values x = small_integers(Int{48} * 80, 1);
    const Tensor<T> a{device, {80, 48}}, b = a, c = a;
    kernel("turn", turn<T>)(device, tensor_of<T>(device, {48, 80}, x), a, b, c);
    for (const TensorView<T>& out : {a.view(), b.view(), c.view()})
      CHECK(is_equal(out, tabulate(80, 48, [&](Int i, Int j) { return x[(j * 80) + i]; })));
  });
}

template <class T>
void recur_in_time(In<T, N, V> x, In<T, N> signs, Index steps, Out<FP32, N, V> out) {
  Tile<1, V, FP32> h = zeros<1, V, FP32>();
  for (Index t : range(steps)) {
    h = h * cast<FP32>(read(signs, {t})) + cast<FP32>(load<1, V>(x, {t, 0}));
    store(h, {t, 0}, out);
  }
}

DEVICE_TEST("a loop's loads give each trip its own elements, and none runs past a failed check",
            "[lang]") {
  for_types<FP32, BF16>(device, [&]<class T>(T) {
    const auto k = kernel("recur", recur_in_time<T>);
    for (const auto& [steps, width] : {std::pair<Int, Int>{1, 8}, {75, 33}, {75, 1024}}) {
      CAPTURE(steps, width);
      const Values x = small_integers(steps * width, 1);
      const Values signs = tabulate(steps, 1, [](Int t, Int) { return t % 3 == 0 ? -1 : 1; });
      Values want = x;
      for (Int at = width; at < steps * width; ++at)
        want[at] += want[at - width] * signs[at / width];
      const Tensor<FP32> out{device, {steps, width}};
      const auto launch = [&, rows = steps, cols = width](Int trips) {
        k(device, tensor_of<T>(device, {rows, cols}, x), tensor_of<T>(device, {rows}, signs), trips,
          out);
      };
      CHECK(faults(device, [&] { launch(1000000); }, {"read", "outside"}));
      CHECK(is_equal(out, want));
    }
  });
}

}  // namespace
}  // namespace pto::test
