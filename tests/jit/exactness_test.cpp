// Results that hang on the last bit, which no rewrite may touch.
#include <cfenv>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("an online softmax whose maximum is scaled apart from its logits", "[passes]") {
  const auto total = kernel("total", [](In<FP32, V> x, Scalar<FP32> s, Out<FP32, 1> out) {
    Tile<1, 1, FP32> m = full<1, 1, FP32>(-INFINITY);
    Tile<1, 1, FP32> l = zeros<1, 1, FP32>();
    for (const Index j : range(0, size(V), 16)) {
      const auto t = load<1, 16>(x, {j});
      const Tile<1, 1, FP32> top = maximum(m, row_max(t));
      l = l * exp(m * s - top * s) + row_sum(exp(row_expand_sub(t * s, top * s)));
      m = top;
    }
    store(l, {0}, out);
  });
  const Tensor<FP32> out{device, {1}};
  const Values masked = tabulate(1, 48, [](Int, Int k) { return k < 32 ? -1e30 : 1; });
  total(device, tensor_of<FP32>(device, {48}, masked), 1 / std::sqrt(72.0), out);
  CHECK(is_equal(out, 16));
  total(device, filled<FP32>(device, {64}, -1e9), 1 / std::sqrt(128.0), out);
  CHECK(is_equal(out, 64));
}

DEVICE_TEST("a loop may weigh the exponentials of a long row in several ways", "[passes]") {
  const auto weigh = kernel("weigh", [](In<FP32, V> x, In<INT64, M, V> weights, Out<FP32, M> out) {
    Tile<1, V, FP32> row = load<1, V>(x, {0});
    for (int k = 0; k < 4; ++k) row = row + tanh(row);
    const auto e = exp(row_expand_sub(row, row_max(row)));
    for (const Index t : range(size(M)))
      store(row_sum(e * cast<FP32>(load<1, V>(weights, {t, 0}))), {t}, out);
  });
  for (const Int width : {2000, 1100000}) {
    const Tensor<FP32> out{device, {2}};
    const Values x = tabulate(1, width, [](Int, Int k) { return k == 1000 ? 40 : 0; });
    weigh(device, tensor_of<FP32>(device, {width}, x), filled<INT64>(device, {2, width}, 3), out);
    CHECK(is_close(out, 3, 1e-5));
  }
}

DEVICE_TEST("equal products cancel, however the difference is spelt", "[passes]") {
  const auto cancel =
      kernel("cancel", [](In<FP32, 7, 64> in, In<FP32, 7, 64> same, In<FP32, 64> scaled,
                          Scalar<FP32> s, Out<FP32, 7, 64> out) {
        const auto a = [&](int row) { return load<1, 64>(in, {row, 0}); };
        const auto b = [&](int row) { return load<1, 64>(same, {row, 0}); };
        Tile<1, 64, FP32> carried = b(4);
        for (const Index k : range(1)) when(k == 0, [&] { carried *= s; });
        const Tile<1, 64, FP32> differences[] = {a(0) * s - b(0) * s,
                                                 a(1) * s + b(1) * -s,
                                                 -(b(2) * s) + a(2) * s,
                                                 a(3) * a(3) - b(3) * b(3),
                                                 a(4) * s - carried,
                                                 a(5) * s - transpose(transpose(b(5) * s)),
                                                 a(6) * s - load<1, 64>(scaled, {0})};
        for (int row = 0; row < 7; ++row) store(differences[row], {row, 0}, out);
      });
  const Values x = normal(7 * 64, 1, 1e9);
  const float scale = 0.117851F;
  const Values scaled =
      tabulate(1, 64, [&](Int, Int k) { return static_cast<float>(x[(6 * 64) + k]) * scale; });
  const auto out = filled<FP32>(device, {7, 64}, kNaN);
  cancel(device, tensor_of<FP32>(device, {7, 64}, x), tensor_of<FP32>(device, {7, 64}, x),
         tensor_of<FP32>(device, {64}, scaled), scale, out);
  CHECK(is_equal(out, 0));
}

DEVICE_TEST("fma rounds once where there is an instruction for it", "[elementwise]") {
  const Tensor<FP32> x{device, {20}};
  x.fill(1 + 0x1p-12);
  kernel("residue", [](InOut<FP32, 20> io) {
    const auto a = load<1, 20>(io, {0});
    store(fma(a, a, -(a * a)), {0}, io);
  })(device, x);
  CHECK(is_equal(x, contains(device.description(), {"128-bit"}) ? 0 : 0x1p-24));

  // In FP64 this is a tie between two floats.
  x.fill(1549);
  kernel("tie", [](InOut<FP32, 20> io) {
    store(fma(load<1, 20>(io, {0}), 10831, -0x1p-60), {0}, io);
  })(device, x);
  CHECK(is_equal(x, contains(device.description(), {"128-bit"}) ? 16777220 : 16777218));
}

DEVICE_TEST("a quotient by a shared divisor is correctly rounded", "[passes]") {
  const auto divide = kernel("divide", [](In<FP32, V> in, Scalar<FP32> d, Out<FP32, 5, V> out) {
    const auto x = load<1, V>(in, {0});
    // An exponential of zero is exact too.
    const auto weighted = exp(x - x) * x;
    store(x / 41, {0, 0}, out);
    store(floor(x / d), {1, 0}, out);
    store(row_expand_div(x, row_min(x)), {2, 0}, out);
    store(cast<FP32>(cast<INT32>(weighted / d)), {3, 0}, out);
    store(where(weighted / 41 >= 1, x / d, 0), {4, 0}, out);
  });
  const Tensor<FP32> out{device, {5, 100}};
  divide(device,
         tensor_of<FP32>(
             device, {100},
             tabulate(1, 100, [](Int, Int k) { return 41.0 * static_cast<double>(k + 1); })),
         41, out);
  CHECK(is_equal(out, tabulate(5, 100, [](Int, Int k) { return static_cast<double>(k + 1); })));
}

template <int Rows, Int Width>
void check_extreme_quotients(const Device& device) {
  const auto divide = kernel("divide", [](In<FP32, M, Width> in, In<FP32, M> divisors,
                                          Out<FP32, M, Width> out, Out<FP32, M> sums) {
    for (const Index i : grid(range(0, size(M), Rows))) {
      const auto x = load<Rows, Width>(in, {i, 0});
      store(row_expand_div(x, load<Rows, 1>(divisors, {i})), {i, 0}, out);
      store(row_sum(x), {i}, sums);
    }
  });
  const int exponents[] = {-149, -127, -110, -81, -79, -41, -39, 0, 39, 41, 79, 81, 110, 125};
  constexpr Int kRepeats = std::max(Rows, 2);
  const Int count = std::ssize(exponents), rows = kRepeats * count * count;
  const Values fractions = normal(rows * (Width + 1), 1);
  const auto number = [&](Int at, Int exponent) -> double {
    return std::ldexp(static_cast<float>(fractions[at]), exponents[exponent % count]);
  };
  const double specials[] = {0.0, -0.0, kInf, kNaN};
  const Values x = tabulate(rows, Width, [&](Int i, Int j) {
    return j % 16 == i % 16 ? specials[j / 16 % 4] : number((i * Width) + j, i / kRepeats);
  });
  const Values d = tabulate(rows, 1, [&](Int i, Int) {
    return i % 17 == 0 ? specials[i % 4] : number((rows * Width) + i, i / kRepeats / count);
  });
  const Tensor<FP32> out{device, {rows, Width}};
  divide(device, tensor_of<FP32>(device, {rows, Width}, x), tensor_of<FP32>(device, {rows}, d), out,
         Tensor<FP32>{device, {rows}});
  CHECK(is_identical(out, tabulate(rows, Width, [&](Int i, Int j) {
                       return static_cast<float>(x[(i * Width) + j] / d[i]);
                     })));
}

DEVICE_TEST("so it is at the ends of the range, and for zeros of either sign", "[passes]") {
  check_extreme_quotients<8, 64>(device);
  // Rows that several of a GPU's warps reduce, whose division has steps of its own.
  check_extreme_quotients<1, 2048>(device);
}

/// Rounds upward and, on x86, flushes subnormals, as a framework may have asked.
class OddFloatMode {
 public:
  OddFloatMode() {
    std::fegetenv(&before_);
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#endif
  }
  OddFloatMode(const OddFloatMode&) = delete;
  OddFloatMode& operator=(const OddFloatMode&) = delete;
  ~OddFloatMode() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_ = {};
};

DEVICE_TEST("the caller's floating-point mode changes no bit, and is kept", "[runtime]") {
  const auto third = [] {
    return kernel("third", [](In<FP32, N, V> in, Out<FP32, N, V> out) {
      for (const Index i : grid(size(N)))
        store(load<1, V>(in, {i, 0}) / 3 + full<1, V, FP32>(0x1p-130) / 7, {i, 0}, out);
    });
  };
  // Many short rows, and one that threads share.
  for (const auto& [rows, width] : {std::pair{512, 256}, {1, 131072}}) {
    const auto x = tensor_of<FP32>(device, {rows, width}, normal(rows * width, 1, 1e-38));
    const Tensor<FP32> usual{device, x.shape()};
    const Tensor<FP32> odd{device, x.shape()};
    third()(device, x, usual);
    {
      const OddFloatMode mode;
      third()(device, x, odd);
      CHECK(std::fegetround() == FE_UPWARD);
    }
    CHECK(is_identical(odd, usual));
    CHECK(is_close(
        usual,
        tabulate(1, rows * width,
                 [given = values_of(x)](Int, Int k) { return (given[k] / 3) + (0x1p-130 / 7); }),
        1e-44, 2e-7));
  }
}

DEVICE_TEST("a number that its float type loses is refused where that would matter", "[lang]") {
  const Tensor<FP16> x{device, {2}, {60000, -2}};
  const auto apply = [&](const auto& operation) {
    kernel("lossy", [&](InOut<FP16, 2> io) { store(operation(load<1, 2>(io, {0})), {0}, io); })(
        device, x);
  };
  CHECK(throws([&] { apply([](const auto& t) { return t / 100000; }); },
               {"div", "100000 does not fit FP16", line()}));
  CHECK(
      throws([&] { apply([](const auto& t) { return t - 70000.0; }); }, {"70000", "inf", line()}));
  CHECK(throws([&] { apply([](const auto& t) { return t * 1e-8; }); },
               {"1e-08", "would be 0", line()}));
  CHECK(throws([&] { apply([](const auto&) { return full<1, 2, FP16>(1e5); }); }, {"100000"}));
  CHECK(throws([&] { apply([](const auto& t) { return Tile{t / maximum(t, 100000)}; }); },
               {"div", "100000 does not fit FP16", line()}));
  const auto scale = kernel("scale", [](Scalar<FP16> s, Out<FP16, 2> out) { write(s, {0}, out); });
  CHECK(throws([&] { scale(device, 1e5, x); }, {"argument 1 is 100000", "FP16", line()}));
  CHECK(is_equal(x, {60000, -2}));

  // A mask and an epsilon mean the same either way.
  apply([](const auto& t) { return Tile{where(t < 0, t + 1e-12, -1e30) * 0.5}; });
  CHECK(is_equal(x, {-kInf, -1}));
  CHECK(throws([&] { apply([](const auto& t) { return cast<FP16>(t < 1e-10); }); }, {"1e-10"}));
  apply([](const auto& t) { return cast<FP16>(-t > 1e-10); });
  CHECK(is_equal(x, 1));
  apply([](const auto&) { return full<1, 2, FP16>(-1e30); });
  CHECK(is_equal(x, -kInf));
}

}  // namespace
}  // namespace pto::test
