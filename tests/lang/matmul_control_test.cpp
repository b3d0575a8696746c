// Products in loops and branches, and before checks that fail.
#include "tests/support/gemm.hpp"

namespace pto::test {
namespace {

/// Large 16-bit tiles, small ones and FP32 each take a different path on a GPU.
template <class Check>
void for_units(const Check& check) {
  const auto visit = [&]<class T, int Side>() {
    INFO(detail::name_of(T::dtype) << " tiles of side " << Side);
    check.template operator()<T, Side>();
  };
  visit.template operator()<BF16, 64>();
  visit.template operator()<FP16, 32>();
  visit.template operator()<FP32, 16>();
}

DEVICE_TEST("a loop of products takes its bounds from a tensor, and may not run", "[matrix]") {
  for_units([&]<class T, int Side>() {
    const auto banded = kernel(
        "banded", [](In<T, M, K> a, In<T, K, Side> b, In<INT32, N> trips, Out<FP32, M, Side> c) {
          for (const Index tile : grid(size(N))) {
            Tile<Side, Side, FP32> acc = full<Side, Side, FP32>(3);
            for (const Index k : range(read(trips, {tile}) - 1, -1, -1))
              acc = matmul_acc(acc, load<Side, Side>(a, {tile * Side, k * Side}),
                               load<Side, Side>(b, {k * Side, 0}));
            store(acc, {tile * Side, 0}, c);
          }
        });
    // More tiles than a GPU runs at once, so that a block meets loops of several lengths.
    const Int tiles = device.uses_host_memory() ? 9 : 900;
    const Values trips = tabulate(1, tiles, [](Int, Int tile) { return tile * 5 % 7; });
    const Matrix a = exact_matrix(Side, 6 * Side, 1);
    const Matrix b = exact_matrix(6 * Side, Side, 2);
    const Tensor<FP32> c{device, {tiles * Side, Side}};
    banded(device, tensor_of<T>(device, a.repeated(tiles * Side, 6 * Side)),
           tensor_of<T>(device, b), tensor_of<INT32>(device, {tiles}, trips), c);
    std::vector<Matrix> sums;
    for (Int count = 0; count < 7; ++count) sums.push_back(a.block(0, 0, Side, count * Side) * b);
    CHECK(is_equal(c, tabulate(tiles * Side, Side, [&](Int i, Int j) {
                     return 3 + sums[static_cast<Int>(trips[i / Side])](i % Side, j);
                   })));
  });
}

DEVICE_TEST("a product may be in either arm of a branch inside a loop", "[matrix]") {
  for_units([&]<class T, int Side>() {
    const auto sparse = kernel("sparse", [](In<T, Side, K> a, In<T, K, Side> b, In<INT32, N> kinds,
                                            Out<FP32, Side, Side> c) {
      Tile<Side, Side, FP32> acc = zeros<Side, Side, FP32>();
      for (const Index step : range(size(N))) {
        const auto kind = read(kinds, {step});
        const auto right = load<Side, Side>(b, {step * Side, 0});
        when(
            kind == 1, [&] { acc = matmul_acc(acc, load<Side, Side>(a, {0, step * Side}), right); },
            [&] { when(kind == 2, [&] { acc = matmul(right, right) - acc; }); });
      }
      store(acc, {0, 0}, c);
    });
    const Matrix a = exact_matrix(Side, 7 * Side, 1);
    const Matrix b = exact_matrix(7 * Side, Side, 2);
    for (const Values& kinds : {Values{1, 0, 2, 1, 1, 0, 2}, Values(7, 0)}) {
      const Tensor<FP32> c = filled<FP32>(device, {Side, Side}, 7);
      sparse(device, tensor_of<T>(device, a), tensor_of<T>(device, b),
             tensor_of<INT32>(device, {7}, kinds), c);
      Matrix want{Side, Side, Values(Side * Side)};
      for (Int step = 0; step < 7; ++step) {
        const Matrix right = b.block(step * Side, 0, Side, Side);
        if (kinds[step] == 1) want = want + (a.block(0, step * Side, Side, Side) * right);
        if (kinds[step] == 2) want = (right * right) + (-1 * want);
      }
      CHECK(is_equal(c, want));
    }
  });
}

DEVICE_TEST("nested and successive loops of products share a factor and a sum", "[matrix]") {
  for_units([&]<class T, int Side>() {
    const auto nested = kernel("nested", [](In<T, M, K> a, In<T, K, N> b, Out<FP32, M, N> c) {
      for (const Index i : grid(range(0, size(M), Side))) {
        const auto first = load<Side, Side>(a, {i, 0});
        for (const Index j : range(0, size(N), Side)) {
          Tile<Side, Side, FP32> acc = matmul(first, load<Side, Side>(b, {0, j}));
          for (const int start : {Side, 2 * Side})
            for (const Index k : range(start, size(K), 2 * Side))
              acc = matmul_acc(acc, load<Side, Side>(a, {i, k}), load<Side, Side>(b, {k, j}));
          store(acc, {i, j}, c);
        }
      }
    });
    CHECK(multiplies<T>(device, nested, {Side + 3, (2 * Side) + 8, (4 * Side) + 8}));
    CHECK(multiplies<T>(device, nested, {Side + 3, (2 * Side) + 8, 8}));
  });
}

DEVICE_TEST("a loop may carry a factor, swap two sums, and look up its offsets", "[matrix]") {
  for_units([&]<class T, int Side>() {
    const auto carried =
        kernel("carried", [](In<T, M, Side> x, In<INT64, N> next, Out<FP32, 2, Side, Side> out) {
          Tile<Side, Side, FP32> even = zeros<Side, Side, FP32>();
          Tile<Side, Side, FP32> odd = even;
          Tile<Side, Side, T> previous = load<Side, Side>(x, {0, 0});
          Index page = 0;
          for ([[maybe_unused]] const Index step : range(size(N))) {
            page = read(next, {page});
            const auto current = load<Side, Side>(x, {page * Side, 0});
            const Tile<Side, Side, FP32> sum = matmul_acc(even, previous, current);
            even = odd;
            odd = sum;
            previous = current;
          }
          store(even, {0, 0, 0}, out);
          store(odd, {1, 0, 0}, out);
        });
    const Matrix x = exact_matrix(3 * Side, Side, 1);
    const auto page = [&](Int number) { return x.block(number * Side, 0, Side, Side); };
    const Tensor<FP32> out{device, {2, Side, Side}};
    carried(device, tensor_of<T>(device, x), tensor_of<INT64>(device, {3}, {2, 0, 1}), out);
    CHECK(is_equal(out.slice(0, 0, 1), page(2) * page(1)));
    CHECK(is_equal(out.slice(0, 1, 2), (page(0) * page(2)) + (page(1) * page(0))));
  });
}

DEVICE_TEST("a check may fail within or after a loop of products", "[matrix]") {
  for_units([&]<class T, int Side>() {
    const auto checked = kernel("checked", [](In<T, M, K> a, In<T, K, Side> b, Index bad_step,
                                              Scalar<FP32> limit, Out<FP32, M, Side> c) {
      for (const Index i : grid(range(0, size(M), Side))) {
        Tile<Side, Side, FP32> acc = zeros<Side, Side, FP32>();
        for (const Index k : range(0, size(K), Side)) {
          check(k != bad_step * Side, "step {} is bad", bad_step);
          acc = matmul_acc(acc, load<Side, Side>(a, {i, k}), load<Side, Side>(b, {k, 0}));
        }
        check(acc <= limit, "the sum is too large");
        store(acc, {i, 0}, c);
      }
    });
    const Int rows = (device.uses_host_memory() ? 3 : 600) * Side;
    const Tensor<T> a = filled<T>(device, {rows, 9 * Side}, 1);
    const Tensor<T> b = filled<T>(device, {9 * Side, Side}, 1);
    const Tensor<FP32> c{device, {rows, Side}};
    CHECK(faults(device, [&] { checked(device, a, b, 2, 1e6, c); }, {"step 2 is bad"}));
    CHECK(faults(device, [&] { checked(device, a, b, -1, 5, c); }, {"the sum is too large"}));
    CHECK(is_equal(c, 0));
    checked(device, a, b, -1, 1e6, c);
    CHECK(is_equal(c, 9 * Side));
  });
}

DEVICE_TEST("a factor outside its tensor fails the launch", "[matrix]") {
  const auto batched =
      kernel("batched", [](In<BF16, N, 64, 64> x, Index count, Index col, Out<FP32, 64, 64> c) {
        Tile<64, 64, FP32> acc = zeros<64, 64, FP32>();
        for (const Index n : range(count))
          acc = matmul_acc(acc, load<64, 64>(x, {n, 0, col}), load<64, 64>(x, {0, 0, 0}));
        store(acc, {0, 0}, c);
      });
  const Tensor<BF16> x = filled<BF16>(device, {3, 64, 64}, 1);
  const Tensor<FP32> c{device, {64, 64}};
  CHECK(faults(device, [&] { batched(device, x, 9, 0, c); }, {"load", "3", line(-5)}));
  CHECK(faults(device, [&] { batched(device, x, 3, -8, c); }, {"load", "-8", line(-6)}));
  batched(device, x, 3, 5, c);
  CHECK(is_equal(c, 3 * 59));
}

DEVICE_TEST("a loop may read the sum that it is accumulating", "[matrix]") {
  const auto prefixes = kernel("prefixes", [](In<FP32, 8, 8> in, Out<BF16, 3, 8, 8> out) {
    const auto x = load<8, 8>(in, {0, 0});
    Tile<8, 8, FP32> acc = matmul(x, x);
    for (const Index step : range(3)) {
      const Tile<8, 8, FP32> before = acc;
      acc = matmul_acc(acc, x, x);
      store(cast<BF16>(before), {step, 0, 0}, out);
    }
  });
  const Tensor<BF16> out{device, {3, 8, 8}};
  prefixes(device, filled<FP32>(device, {8, 8}, 1), out);
  CHECK(is_equal(out, tabulate(3, 64, [](Int step, Int) { return 8.0 * (step + 1); })));
}

}  // namespace
}  // namespace pto::test
