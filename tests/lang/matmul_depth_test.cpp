// Products that sum over a Dim, and loops of products that the compiler divides.
#include <pto/ad.hpp>
#include <pto/sim.hpp>

#include "tests/support/gemm.hpp"

namespace pto::test {
namespace {

constexpr Dim<"G"> G;

template <class T>
void whole_sum(In<T, M, K> a, In<T, K, N> b, Out<accum_t<T>, M, N> c) {
  for (const auto [i, j] : grid(range(0, size(M), 64), range(0, size(N), 32)))
    store(matmul(load<64, K>(a, {i, 0}), load<K, 32>(b, {0, j})), {i, j}, c);
}

DEVICE_TEST("the summed extent may be a Dim", "[matrix]") {
  for_types<BF16, FP32, INT8>(device, [&]<class T>(T) {
    const Gemm<T> multiply{"whole_sum", whole_sum<T>};
    for (const Int depth : {0, 16, 592}) CHECK(multiplies(device, multiply, {70, 48, depth}));
  });
  CHECK(multiplies(device, Gemm<FP16>{"whole_sum", whole_sum<FP16>},
                   {70, 45, 301, {.by_columns = true}}));
}

TEST_CASE("a factor that is cut up is put in scratch memory once, and a rounded one never",
          "[matrix]") {
  const Device device{"sim"};
  const auto cycles = [&](bool scans, Int depth) {
    const auto multiply = kernel("cut", [scans](In<FP32, 16, K> x, Out<FP32, 16, 16> out) {
      const Tile<16, K, FP32> rows = load<16, K>(x, {0, 0});
      const Tile<16, K, FP32> left =
          scans ? row_shift(rows, 1) : cast<FP32>(cast<BF16>(rows, RoundMode::ceil));
      store(matmul(left, transpose(rows)), {0, 0}, out);
    });
    const Tensor<FP32> x{device, {16, depth}};
    const Tensor<FP32> out{device, {16, 16}};
    if (!scans) CHECK_FALSE(contains(multiply.explain(device, x, out), {"[16, K]"}));
    return sim::profile([&] { multiply(device, x, out); }).cycles;
  };
  for (const bool scans : {false, true}) CHECK(cycles(scans, 4096) < 6 * cycles(scans, 1024));
}

TEST_CASE("a summed Dim is in no class of launches", "[matrix]") {
  if (!Device::available("cpu")) return;
  const Device device{"cpu"};
  const Gemm<FP32> multiply{"whole_sum", whole_sum<FP32>};
  const auto explained = [&](Int depth) {
    return multiply.explain(device, Tensor<FP32>{device, {640, depth}},
                            Tensor<FP32>{device, {depth, 64}}, Tensor<FP32>{device, {640, 64}});
  };
  CHECK(contains(explained(5), {"at a depth of 256"}));
  CHECK(explained(5) == explained(9000));
}

DEVICE_TEST("a factor over a Dim may be computed, filled, stepped or cut short", "[matrix]") {
  constexpr Int kDepth = 600;
  const Matrix a = exact_matrix(20, kDepth, 1);
  const Matrix b = exact_matrix(32, kDepth, 2);
  const Tensor<FP32> out{device, {4, 20, 32}};
  out.fill(7);
  kernel("factors", [](In<BF16, M, K> x, In<BF16, N, K> y, Out<FP32, 4, M, N> results) {
    const auto left = load<32, K>(x, {0, 0});
    const auto right = transpose(load<32, K>(y, {0, 0}));
    const auto ramp = cast<BF16>(col_index<32, K>() % 5);
    store(matmul(row_expand_sub(left, row_max(left)) + ramp, right), {0, 0, 0}, results);
    store(
        matmul(load<32, K>(x, {0, 7}, {.fill = 2}), transpose(load<32, K>(y, {0, 9}, {.fill = 3}))),
        {1, 0, 0}, results);
    store(matmul(load<32, K>(x, {0, 1}, {.valid_rows = 5, .col_step = 2}), right), {2, 0, 0},
          results);
    store(matmul(cast<FP32>(row_cumsum(left) > 0), cast<FP32>(right)), {3, 0, 0}, results);
  })(device, tensor_of<BF16>(device, a), tensor_of<BF16>(device, b), out);

  const Values maxima = a.row_maxima();
  const Matrix shifted{
      20, kDepth, [&](Int i, Int k) { return a(i, k) - maxima[i] + static_cast<double>(k % 5); }};
  CHECK(is_equal(out.slice(0, 0, 1), shifted * b.transposed()));
  CHECK(is_equal(out.slice(0, 1, 2),
                 a.block(0, 7, 20, kDepth, 2) * b.block(0, 9, 32, kDepth, 3).transposed()));
  const Matrix stepped{5, kDepth / 2, [&](Int i, Int k) { return a(i, 1 + (2 * k)); }};
  CHECK(is_equal(out.slice(0, 2, 3),
                 (stepped * b.block(0, 0, 32, kDepth / 2).transposed()).block(0, 0, 20, 32, 7)));
  const Matrix is_ahead{
      20, kDepth, [&](Int i, Int k) { return a.block(i, 0, 1, k + 1).row_sums()[0] > 0 ? 1 : 0; }};
  CHECK(is_equal(out.slice(0, 3, 4), is_ahead * b.transposed()));
}

DEVICE_TEST("a factor over a Dim is what was loaded, even if it has since been overwritten",
            "[matrix]") {
  const Matrix a = exact_matrix(16, 300, 1);
  const Tensor<FP32> x = tensor_of<FP32>(device, a);
  const Tensor<FP32> out{device, {16, 16}};
  kernel("gram", [](In<FP32, 16, K> from, Out<FP32, 16, K> to, Out<FP32, 16, 16> gram) {
    const auto rows = load<16, K>(from, {0, 0});
    store(rows * 2, {0, 0}, to);
    store(matmul(rows, transpose(rows)), {0, 0}, gram);
  })(device, x, x, out);
  CHECK(is_equal(out, a * a.transposed()));
}

DEVICE_TEST("a factor over a Dim may start near the end of INT64", "[matrix]") {
  const Tensor<FP32> x = filled<FP32>(device, {16, 600}, 1);
  const Tensor<FP32> out = filled<FP32>(device, {16, 16}, 7);
  kernel("far", [](In<FP32, 16, K> from, Index offset, Out<FP32, 16, 16> to) {
    store(matmul(load<16, K>(from, {0, offset}), transpose(load<16, K>(from, {0, 0}))), {0, 0}, to);
  })(device, x, std::numeric_limits<Int>::max() - 6, out);
  CHECK(is_equal(out, 0));
}

DEVICE_TEST("a factor over a Dim may be gathered rows", "[matrix]") {
  const auto gathered = kernel("gathered", [](In<BF16, M, K> x, In<INT64, 3> ids, In<BF16, K, 32> w,
                                              Out<FP32, 3, 32> out) {
    store(matmul(gather_rows<K>(x, load<64, 1>(ids, {0})), load<K, 32>(w, {0, 0})), {0, 0}, out);
  });
  const Matrix a = exact_matrix(9, 600, 1);
  const Matrix b = exact_matrix(600, 32, 2);
  const Tensor<FP32> out{device, {3, 32}};
  gathered(device, tensor_of<BF16>(device, a), Tensor<INT64>{device, {3}, {8, 5, 2}},
           tensor_of<BF16>(device, b), out);
  CHECK(is_equal(out, Matrix{3, 600, [&](Int i, Int k) { return a(8 - (3 * i), k); }} * b));
}

DEVICE_TEST("a product over a Dim has derivatives", "[derivatives]") {
  const Matrix a = exact_matrix(70, 100, 1);
  const Matrix b = exact_matrix(100, 40, 2);
  const Matrix seed = exact_matrix(70, 40, 3);
  const Tensor<FP32> da{device, {70, 100}};
  const Tensor<FP32> db{device, {100, 40}};
  ad::vjp(Gemm<FP32>{"whole_sum", whole_sum<FP32>})(device, tensor_of<FP32>(device, a),
                                                    tensor_of<FP32>(device, b),
                                                    tensor_of<FP32>(device, seed), da, db);
  CHECK(is_equal(da, seed * b.transposed()));
  CHECK(is_equal(db, a.transposed() * seed));
}

DEVICE_TEST("two products over a Dim may be added to a large tile of the output", "[matrix]") {
  const auto add_both = kernel("add_both", [](In<BF16, M, K> a, In<BF16, K, N> b, In<BF16, M, K> c,
                                              In<BF16, K, N> d, InOut<FP32, M, N> out) {
    for (const auto [i, j] : grid(range(0, size(M), 128), range(0, size(N), 256))) {
      const auto first = matmul(load<128, K>(a, {i, 0}), load<K, 256>(b, {0, j}));
      const auto both = matmul_acc(first, load<128, K>(c, {i, 0}), load<K, 256>(d, {0, j}));
      store(both + load<128, 256>(out, {i, j}), {i, j}, out);
    }
  });
  if (device.traits().kind == Device::Traits::Kind::npu) skip("the tiles are too large for sim");
  const Matrix a = exact_matrix(150, 200, 1), b = exact_matrix(200, 264, 2);
  const Matrix c = exact_matrix(150, 200, 3), d = exact_matrix(200, 264, 4);
  const Matrix start = exact_matrix(150, 264, 5), first = a * b, second = c * d;
  const Tensor<FP32> out = tensor_of<FP32>(device, start);
  add_both(device, tensor_of<BF16>(device, a), tensor_of<BF16>(device, b),
           tensor_of<BF16>(device, c), tensor_of<BF16>(device, d), out);
  CHECK(is_equal(out, Matrix{150, 264, [&](Int i, Int j) {
                               return first(i, j) + second(i, j) + start(i, j);
                             }}));
}

DEVICE_TEST("products over a Dim share a loop, unless something must come between them",
            "[matrix]") {
  enum class Between : std::uint8_t { kArithmetic, kNeed, kStore };
  const Matrix a = exact_matrix(70, 200, 1), b = exact_matrix(200, 40, 2),
               c = exact_matrix(200, 40, 3);
  const Matrix first = a * b, second = a * c;
  for (const Between between : {Between::kArithmetic, Between::kNeed, Between::kStore}) {
    const auto gated = kernel("gated", [=](In<BF16, M, K> in, In<BF16, K, N> gate,
                                           In<BF16, K, N> up, InOut<FP32, M, N> out) {
      for (const auto [i, j] : grid(range(0, size(M), 64), range(0, size(N), 32))) {
        const auto x = load<64, K>(in, {i, 0});
        Tile<64, 32, FP32> opened = relu(matmul(x, load<K, 32>(gate, {0, j})));
        if (between == Between::kStore) {
          store(opened, {i, j}, out);
          opened = load<64, 32>(out, {i, j});
        }
        const auto right = load<K, 32>(up, {0, j});
        store(between == Between::kNeed ? matmul_acc(opened, x, right) : opened + matmul(x, right),
              {i, j}, out);
      }
    });
    const Tensor<BF16> x = tensor_of<BF16>(device, a);
    const Tensor<FP32> out{device, {70, 40}};
    gated(device, x, tensor_of<BF16>(device, b), tensor_of<BF16>(device, c), out);
    CHECK(is_equal(out, Matrix{70, 40, [&](Int i, Int j) {
                                 return std::max(first(i, j), 0.0) + second(i, j);
                               }}));
    if (device.name() != "cpu" && device.name() != "cuda:0") continue;
    // Only a kernel with one loop of products is cut into shares.
    const Tensor<BF16> deep{device, {70, 45000}}, tall{device, {45000, 40}};
    CHECK(static_cast<bool>(
              contains(gated.explain(device, deep, tall, Tensor<BF16>{device, {45000, 40}}, out),
                       {"into shares"})) == (between == Between::kArithmetic));
  }
}

DEVICE_TEST("a deep product of few tiles is summed in shares", "[matrix]") {
  require_compiler(device);
  constexpr Int kDepth = 45000;
  const auto gated = kernel("gated", [](In<BF16, M, K> x, In<BF16, K, N> w, Out<FP32, M, N> out) {
    for (const auto [i, j] : grid(range(0, size(M), 64), range(0, size(N), 32))) {
      Tile<64, 32, FP32> sum = full<64, 32, FP32>(3);
      Tile<64, 32, FP32> halves = zeros<64, 32, FP32>();
      for (const Index k : range(8, size(K), 64)) {
        const auto left = load<64, 64>(x, {i, k}, {.valid_rows = 60});
        sum = matmul_acc(sum, left, load<64, 32>(w, {k, j}));
        halves += matmul(left, load<64, 32>(w, {k, j})) * 0.5;
      }
      store(relu(sum) - halves, {i, j}, out);
    }
  });
  const Matrix a = exact_matrix(63, kDepth, 1);
  const Matrix b = exact_matrix(kDepth, 40, 2);
  const Tensor<BF16> x = tensor_of<BF16>(device, a);
  const Tensor<BF16> w = tensor_of<BF16>(device, b);
  const Tensor<FP32> out = filled<FP32>(device, {63, 40}, 7);
  gated(device, x, w, out);
  const Matrix sums = a.block(0, 8, 60, kDepth - 8) * b.block(8, 0, kDepth - 8, 40);
  CHECK(is_equal(
      out,
      sums.map([](double y) { return std::max(y + 3, 0.0) - (y / 2); }).block(0, 0, 63, 40, 7)));
  if (device.name() == "cpu" || device.name() == "cuda:0")
    CHECK(contains(gated.explain(device, x, w, out), {"takes 2 launches", "into shares"}));
}

DEVICE_TEST("a share that fails leaves its tile as it was", "[matrix]") {
  require_compiler(device);
  const auto checked = kernel("checked", [](In<BF16, 64, K> x, Index limit, Out<FP32, 64, 64> out) {
    for (const Index i : grid(1)) {
      Tile<64, 64, FP32> sum = zeros<64, 64, FP32>();
      for (const Index k : range(0, size(K), 64)) {
        check(k < limit, "{} is too deep", k);
        sum = matmul_acc(sum, load<64, 64>(x, {i, k}), load<64, 64>(x, {i, k}));
      }
      store(sum, {i, 0}, out);
    }
  });
  const Tensor<BF16> x = filled<BF16>(device, {64, 65536}, 1);
  const Tensor<FP32> out{device, {64, 64}};
  checked(device, x, 65536, out);
  CHECK(is_equal(out, 65536));
  out.fill(7);
  CHECK(
      throws([&] { checked(device, x, 65472, out), device.synchronize(); }, {"65472 is too deep"}));
  CHECK(is_equal(out, 7));
}

DEVICE_TEST("uneven products run in a grid whose size comes from a tile", "[matrix]") {
  const Matrix x = exact_matrix(192, 64, 1);
  const Matrix w = exact_matrix(64, 64, 2);
  const Tensor<FP32> out = filled<FP32>(device, {192, 64}, 7);
  kernel(
      "counted",
      [](In<INT32, 2> counts, In<BF16, 64, 64> weights, In<BF16, M, 64> rows, Out<FP32, M, 64> to) {
        const auto right = load<64, 64>(weights, {0, 0});
        const Index end = minimum(cast<INT64>(item(row_sum(load<1, 2>(counts, {0})))), size(M));
        for (const Index i : grid(range(0, end, 64)))
          when(i % 128 == 0, [&] {
            store(matmul(load<64, 64>(rows, {i, 0}, {.fill = 1}) * 2, right), {i, 0}, to);
          });
      })(device, Tensor<INT32>{device, {2}, {100, 92}}, tensor_of<BF16>(device, w),
         tensor_of<BF16>(device, x), out);
  const Matrix all = 2 * (x * w);
  CHECK(is_equal(out, Matrix{192, 64, [&](Int i, Int j) { return i / 64 == 1 ? 7 : all(i, j); }}));
}

TEST_CASE("a loop that looks at its sum is not cut into shares", "[matrix]") {
  if (!Device::available("cpu")) return;
  const Device device{"cpu"};
  const auto decaying = kernel("decaying", [](In<FP32, 64, K> x, Out<FP32, 64, 64> out) {
    for (const Index i : grid(1)) {
      Tile<64, 64, FP32> sum = zeros<64, 64, FP32>();
      for (const Index k : range(0, size(K), 64))
        sum = matmul_acc(sum * 0.5, load<64, 64>(x, {i, k}), load<64, 64>(x, {i, k}));
      store(sum, {i, 0}, out);
    }
  });
  CHECK(contains(
      decaying.explain(device, Tensor<FP32>{device, {64, 65536}}, Tensor<FP32>{device, {64, 64}}),
      {"takes 1 launch"}));
}

DEVICE_TEST("groups of any sizes are multiplied, however their tiles are dealt out", "[matrix]") {
  const auto grouped = kernel("grouped", [](In<BF16, M, K> x, In<BF16, G, K, N> w,
                                            In<INT64, G, 2> bounds, Out<FP32, M, N> out) {
    for (const auto [g, j] : grid(size(G), range(0, size(N), 32))) {
      const Index end = read(bounds, {g, 1});
      for (const Index i : range(read(bounds, {g, 0}), end, 64))
        store(matmul(load<64, K>(x, {i, 0}, {.valid_rows = end - i}), load<K, 32>(w, {g, 0, j})),
              {i, j}, out);
    }
  });
  // Rows 3 to 9 are in no group, and must not reach any result.
  const Int rows = device.name() == "cpu" || device.name() == "cuda:0" ? 9000 : 200;
  const Values bounds = {0,
                         3,
                         3,
                         3,
                         10,
                         static_cast<double>(rows - 70),
                         static_cast<double>(rows - 70),
                         static_cast<double>(rows)};
  const Int cols = rows > 200 ? 320 : 40;
  const Matrix some = exact_matrix(rows, 48, 1);
  const Matrix a{rows, 48, [&](Int i, Int k) { return i >= 3 && i < 10 ? kNaN : some(i, k); }};
  const Matrix b = exact_matrix(4 * 48, cols, 2);
  const Tensor<FP32> out = filled<FP32>(device, {rows, cols}, 7);
  grouped(device, tensor_of<BF16>(device, a), tensor_of<BF16>(device, {4, 48, cols}, b.values),
          tensor_of<INT64>(device, {4, 2}, bounds), out);
  CHECK(is_equal(out.slice(0, 3, 10), 7));
  for (const Int g : {0, 2, 3}) {
    const auto first = static_cast<Int>(bounds[2 * g]);
    const auto end = static_cast<Int>(bounds[(2 * g) + 1]);
    CHECK(is_equal(out.slice(0, first, end),
                   a.block(first, 0, end - first, 48) * b.block(48 * g, 0, 48, cols)));
  }
}

}  // namespace
}  // namespace pto::test
