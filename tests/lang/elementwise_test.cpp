// Each operation on every pair of edge values of each element type.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

constexpr int kOperations = 12;
constexpr int kComparisons = 6;

/// Stores each tile as one row.
template <class P, TileLike... Xs>
void store_rows(const P& out, const Xs&... tiles) {
  int row = 0;
  (store(tiles, {row++, 0}, out), ...);
}

template <class T>
void every_operation(In<T, V> left, In<T, V> right, Out<T, kOperations, V> out,
                     Out<Bool, kComparisons, V> compared) {
  const auto a = load<1, V>(left, {0});
  const auto b = load<1, V>(right, {0});
  store_rows(out, a + b, a - b, a * b, a % b, -a, abs(a), where(a < b, a, b), 3 - a, maximum(a, b),
             minimum(a, b), relu(a), a / b);
  store_rows(compared, a == b, a != b, (a < b), a <= b, (a > b), a >= b);
}

template <class T>
struct Results {
  using Host = typename T::host;
  std::vector<Host> left, right;
  Tensor<T> out;

  Results(const Device& device, const std::vector<Host>& edges)
      : out(device, {kOperations, edges.size() * edges.size()}) {
    for (const Host a : edges) {
      left.insert(left.end(), edges.size(), a);
      right.insert(right.end(), edges.begin(), edges.end());
    }
    const Int count = std::ssize(left);
    const Tensor<Bool> compared{device, {kComparisons, count}};
    kernel("every_operation", every_operation<T>)(device, Tensor<T>{device, {count}, left},
                                                  Tensor<T>{device, {count}, right}, out, compared);
    CHECK(is_equal(compared, tabulate(kComparisons, count, [&](Int row, Int k) {
                     const Host a = left[k];
                     const Host b = right[k];
                     return std::array{a == b, a != b, (a < b), a <= b, (a > b), a >= b}[row];
                   })));
  }

  [[nodiscard]] TensorView<T> row(int index) const { return out.slice(0, index, index + 1); }
};

std::array<double, kOperations> on_floats(double a, double b) {
  const bool unordered = std::isnan(a) || std::isnan(b);
  return {a + b,
          a - b,
          a * b,
          std::fmod(a, b),
          -a,
          std::abs(a),
          a < b ? a : b,
          3 - a,
          unordered ? kNaN : std::max(a, b),
          unordered ? kNaN : std::min(a, b),
          a < 0 ? 0 : a,
          a / b};
}

/// Modulo 2^64, which narrower types then wrap further.
std::array<std::uint64_t, kOperations> on_integers(Int a, Int b) {
  const auto bits = [](Int value) { return static_cast<std::uint64_t>(value); };
  std::uint64_t quotient = 0;
  std::uint64_t remainder = bits(a);
  if (b != 0) {
    quotient = b == -1 ? -bits(a) : bits(a / b);
    remainder = b == -1 ? 0 : bits(a % b);
  }
  return {bits(a) + bits(b),
          bits(a) - bits(b),
          bits(a) * bits(b),
          remainder,
          -bits(a),
          a < 0 ? -bits(a) : bits(a),
          bits(std::min(a, b)),
          3 - bits(a),
          bits(std::max(a, b)),
          bits(std::min(a, b)),
          bits(std::max<Int>(a, 0)),
          quotient};
}

DEVICE_TEST("float operations follow IEEE 754", "[elementwise]") {
  for_float_types(device, [&]<class T>(T) {
    const double tiny = ulp(0, T::dtype);
    const double huge = std::array{0x1.8p1023, 0x1.8p127, 0x1.8p15, 0x1.8p127}[int(T::dtype)];
    std::vector<typename T::host> edges;
    for (const double edge : {0.0, 1.0, 0.1, 3.0, 7.5, 259.0, tiny, 100 * tiny, huge, kInf, kNaN})
      for (const double sign : {1, -1})
        edges.push_back(static_cast<typename T::host>(rounded(sign * edge, T::dtype)));
    const Results<T> results{device, edges};

    constexpr int kFirstWithEitherZero = 8;
    constexpr int kDivision = 11;
    for (int operation = 0; operation < kOperations; ++operation) {
      CAPTURE(operation);
      const Values want = tabulate(1, std::ssize(results.left), [&](Int, Int k) {
        return rounded(on_floats(results.left[k], results.right[k])[operation], T::dtype);
      });
      if (operation < kFirstWithEitherZero)
        CHECK(is_identical(results.row(operation), want));
      else
        CHECK(
            is_within_ulps(results.row(operation), want, T::dtype, operation == kDivision ? 2 : 0));
    }
  });
}

DEVICE_TEST("integer operations wrap, truncate and never trap", "[elementwise]") {
  for_types<INT8, UINT8, INT32, INT64>(device, [&]<class T>(T) {
    using Host = typename T::host;
    std::vector<Host> edges = {std::numeric_limits<Host>::min(), std::numeric_limits<Host>::max()};
    for (const int edge : {0, 1, -1, 2, -2, 7, -7, 100, -100})
      edges.push_back(static_cast<Host>(edge));
    const Results<T> results{device, edges};
    for (int operation = 0; operation < kOperations; ++operation) {
      CAPTURE(operation);
      std::vector<Host> want(results.left.size());
      std::ranges::transform(results.left, results.right, want.begin(), [&](Host a, Host b) {
        return static_cast<Host>(on_integers(a, b)[operation]);
      });
      CHECK(results.row(operation).to_vector() == want);
    }
  });
}

DEVICE_TEST("logic on Bool and bits of integers", "[elementwise]") {
  const auto logic = kernel("logic", [](In<Bool, 2, 4> flags, In<INT32, 2, 4> words,
                                        Out<Bool, 6, 4> truths, Out<INT32, 2, 4> bits) {
    const auto p = load<1, 4>(flags, {0, 0});
    const auto q = load<1, 4>(flags, {1, 0});
    store_rows(truths, p & q, p | q, !p, p == q, p != q, where(p, q, !q));
    const auto a = load<1, 4>(words, {0, 0});
    const auto b = load<1, 4>(words, {1, 0});
    store_rows(bits, a & b, a | b);
  });
  const Tensor<Bool> truths{device, {6, 4}};
  const Tensor<INT32> bits{device, {2, 4}};
  logic(device, tensor_of<Bool>(device, {2, 4}, {0, 0, 1, 1, 0, 1, 0, 1}),
        Tensor<INT32>{device, {2, 4}, {12, -1, 0, -8, 10, 5, 9, 7}}, truths, bits);
  CHECK(is_equal(truths, {0, 0, 0, 1, 0, 1, 1, 1, 1, 1, 0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 0, 0, 1}));
  CHECK(is_equal(bits, {8, 5, 0, 0, 14, -1, 9, -1}));
}

DEVICE_TEST("scalars work on either side of a tile and with each other", "[elementwise]") {
  const auto mixed =
      kernel("mixed", [](Scalar<FP32> s, Scalar<INT32> narrow, Index wide, Out<FP32, 5, 2> reals,
                         Out<INT32, 2> whole, Out<INT64, 1> sum) {
        const auto x = cast<FP32>(col_index<1, 2>() + 1);
        store_rows(reals, sub(x, s), sub(s, x), div(s, x), add(mul(x, sqrt(s)), cast<FP32>(wide)),
                   where(s > 5, x, maximum(1.5, x)));
        store(col_index<1, 2>() * wide + narrow, {0}, whole);
        write(narrow * (wide + 3'000'000'000), {0}, sum);
      });
  const Tensor<FP32> reals{device, {5, 2}};
  const Tensor<INT32> whole{device, {2}};
  const Tensor<INT64> sum{device, {1}};
  mixed(device, 4.0F, -3, 10, reals, whole, sum);
  CHECK(is_close(reals, {-3, -2, 3, 2, 4, 2, 12, 14, 1.5, 2}, 0, 1e-6));
  CHECK(is_equal(whole, {-3, 7}));
  CHECK(is_equal(sum, -9'000'000'030.0));
}

DEVICE_TEST("constants keep their bits", "[elementwise]") {
  const Values constants = {1e-40, -0.0, -kInf, kInf, kNaN, 0.1, 16777215, 0x1.fffffep127};
  const auto fill = kernel("constants", [&](Out<FP32, 8, 3> out) {
    for (int row = 0; row < 8; ++row) store(full<1, 3, FP32>(constants[row]), {row, 0}, out);
  });
  const Tensor<FP32> out{device, {8, 3}};
  fill(device, out);
  CHECK(is_identical(
      out, tabulate(8, 3, [&](Int row, Int) { return rounded(constants[row], DType::FP32); })));
}

DEVICE_TEST("simplification keeps IEEE 754 results and division by zero", "[elementwise]") {
  const auto tempting = kernel("tempting", [](In<FP32, 4> reals, In<INT32, 4> whole,
                                              Out<FP32, 5, 4> out, Out<INT32, 5, 4> whole_out) {
    const auto x = load<1, 4>(reals, {0});
    const auto same = load<1, 4>(reals, {0});
    store_rows(out, x * 0, x + 0, x - same, x / same, cast<FP32>(x == same));
    const auto n = load<1, 4>(whole, {0});
    store_rows(whole_out, n / 0, n % 0, n / load<1, 4>(whole, {0}), n / 4, n % 4);
  });
  const Tensor<FP32> out{device, {5, 4}};
  const Tensor<INT32> whole{device, {5, 4}};
  tempting(device, tensor_of<FP32>(device, {4}, {-0.0, -2, kInf, kNaN}),
           Tensor<INT32>{device, {4}, {0, -7, 7, -8}}, out, whole);
  CHECK(is_identical(out, {-0.0, -0.0, kNaN, kNaN, 0,    -2,   kInf, kNaN, 0, 0,
                           kNaN, kNaN, kNaN, 1,    kNaN, kNaN, 1,    1,    1, 0}));
  CHECK(is_equal(whole, {0, 0, 0, 0, 0, -7, 7, -8, 0, 1, 1, 1, 0, -1, 1, -2, 0, -3, 3, 0}));
}

DEVICE_TEST("each step of 16-bit arithmetic rounds to 16 bits", "[elementwise]") {
  for_types<FP16, BF16>(device, [&]<class T>(T) {
    const auto absorb = kernel("absorb", [](InOut<T, 2> x, Scalar<T> big) {
      store((load<1, 2>(x, {0}) + big) - big, {0}, x);
    });
    const Tensor<T> x{device, {2}, {1, 64}};
    absorb(device, x, 4096);
    CHECK(is_equal(x, {0, 64}));
  });
}

}  // namespace
}  // namespace pto::test
