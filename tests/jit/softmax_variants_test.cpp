// Programs that the rewrites of exponentials, sums and quotients match, or very nearly match.
#include <valarray>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

using Row = Tile<1, V, FP32>;
using Real = Scalar<FP32>;
using HostRow = std::valarray<double>;

using Formula = Row (*)(const Row& x, const Row& u, const Real& t);
using HostFormula = HostRow (*)(const HostRow& x, const HostRow& u, double t);

struct Inputs {
  Values parameters = {1};
  bool masks = true;  ///< Whether the logits have stretches of -inf.
  Int widest = 1100000;
  bool is_ragged = false;  ///< Whether the last fifth of each row is outside the valid region.
};

Row centred(const Row& x) { return row_expand_sub(x, row_max(x)); }
Row normalised(const Row& e) { return row_expand_div(e, row_sum(e)); }
Row sum_of(const Row& x) { return row_expand<V>(row_sum(x)); }
HostRow centred(const HostRow& x) { return x - x.max(); }
HostRow normalised(const HostRow& e) { return e / e.sum(); }
HostRow sum_of(HostRow x) { return x = x.sum(); }

/// Row 0 rises, so that a running maximum keeps growing, and is so far below zero that exp
/// underflows without it. Row 1 falls from far above zero.
Values logits_for(Int rows, Int width, bool masks) {
  const Values noise = normal(rows * width, 1);
  return tabulate(rows, width, [&](Int row, Int col) {
    const double along = static_cast<double>(col) / static_cast<double>(width);
    const bool is_masked = row == 0 ? along < 0.3 : row == 1 && (along > 0.7 || col % 3 == 1);
    const double trend = std::array{(8 * along) - 200, 200 - (8 * along), 0.0}[row];
    return masks && is_masked ? -kInf : rounded(trend + noise[(row * width) + col], DType::FP32);
  });
}

void check_variant(const Device& device, Formula formula, HostFormula host,
                   const Inputs& inputs = {}) {
  const auto variant = kernel("variant", [=](In<FP32, N, V> x, In<FP32, N, V> u, Real t,
                                             Index count, Out<FP32, N, V> out) {
    LoadOptions<FP32> limit;
    if (inputs.is_ragged) limit.valid_cols = count;
    for (const Index i : grid(size(N)))
      store(formula(load<1, V>(x, {i, 0}, limit), load<1, V>(u, {i, 0}, limit), t), {i, 0}, out);
  });
  for (const Int width : kRowWidths) {
    if (width > inputs.widest) continue;
    const Int rows = width > 100000 ? 1 : 3;
    const Int count = inputs.is_ragged ? width - (width / 5) : width;
    const Values x = logits_for(rows, width, inputs.masks);
    Values u = normal(rows * width, 2);
    for (double& element : u) element = std::abs(element);
    for (const double t : inputs.parameters) {
      CAPTURE(width, t);
      const Tensor<FP32> out{device, {rows, width}};
      variant(device, tensor_of<FP32>(device, {rows, width}, x),
              tensor_of<FP32>(device, {rows, width}, u), t, count, out);
      Values want;
      for (Int first = 0; first < rows * width; first += width) {
        const HostRow row = host(HostRow(&x[first], count), HostRow(&u[first], count), t);
        want.insert(want.end(), std::begin(row), std::end(row));
      }
      CHECK(is_close_in_norm(out.slice(1, 0, count), want, count, 1e-5));
    }
  }
}

// The same text, traced on tiles and evaluated in FP64 on the host.
#define PTO_FORMULA(expression)                                                            \
  [](const Row& x, [[maybe_unused]] const Row& u, [[maybe_unused]] const Real& t) -> Row { \
    return expression;                                                                     \
  },                                                                                       \
      [](const HostRow& x, [[maybe_unused]] const HostRow& u,                              \
         [[maybe_unused]] double t) -> HostRow { return expression; }

DEVICE_TEST("softmax with the temperature before the maximum", "[passes]") {
  check_variant(device, PTO_FORMULA(normalised(exp(centred(x * t)))), {.parameters = {0.5}});
  check_variant(device, PTO_FORMULA(normalised(exp(centred(x / t)))),
                {.parameters = {-4}, .masks = false, .widest = 50257});
}

DEVICE_TEST("softmax with the temperature after the maximum", "[passes]") {
  check_variant(device, PTO_FORMULA(normalised(exp(centred(x) / t))), {.parameters = {0.75}});
  check_variant(device, PTO_FORMULA(normalised(exp(t * centred(x) * 0.5))),
                {.parameters = {3, 1e30}, .widest = 300000});
}

/// Each row is 10000 plus noise, times its temperature. The last bit of such a quotient is a
/// thousandth of its exponential.
void check_temperatures(const Device& device, bool is_early) {
  const auto softmax =
      kernel("softmax", [=](In<FP32, N, V> in, In<FP32, N> temperatures, Out<FP32, N, V> out) {
        for (const Index i : grid(size(N))) {
          const Row x = load<1, V>(in, {i, 0});
          const Real t = read(temperatures, {i});
          store(normalised(exp(is_early ? centred(x / t) : centred(x) / t)), {i, 0}, out);
        }
      });
  Values t = {0.7, 3, 0.25, 1e-42, 1e-25, 1e25, 1e34, 0, kInf, kNaN};
  if (is_early) t.push_back(-0.7);
  for (double& temperature : t) temperature = rounded(temperature, DType::FP32);
  const auto single = [](double x) { return rounded(x, DType::FP32); };
  const Int rows = std::ssize(t);
  for (const Int width : {100, 5000, 300000}) {
    if (is_early && width > 5000) continue;
    CAPTURE(is_early, width);
    const Values noise = normal(rows * width, 1);
    const Values x = tabulate(rows, width, [&](Int i, Int j) {
      const double unit = t[i] != 0 && std::isfinite(t[i]) ? t[i] : 1;
      return single(unit * (j % 7 == 3 ? -kInf : 10000 + noise[(i * width) + j]));
    });
    Values want;
    for (Int i = 0; i < rows; ++i) {
      const HostRow row(&x[i * width], width);
      const HostRow exponents =
          is_early ? centred(HostRow{row / t[i]}.apply(single)) : centred(row) / t[i];
      const HostRow probabilities = normalised(exp(exponents));
      want.insert(want.end(), std::begin(probabilities), std::end(probabilities));
    }
    const Tensor<FP32> out{device, {rows, width}};
    softmax(device, tensor_of<FP32>(device, {rows, width}, x), tensor_of<FP32>(device, {rows}, t),
            out);
    CHECK(is_close(out, want, 0, 1e-5));
  }
}

DEVICE_TEST("a temperature of any size rounds large logits as written", "[passes]") {
  check_temperatures(device, /*is_early=*/true);
  check_temperatures(device, /*is_early=*/false);
}

DEVICE_TEST("the largest logit cancels with itself, though it is picked out of its row",
            "[passes]") {
  const auto picked = kernel("picked", [](In<FP32, V> in, Index label, Real t, Out<FP32, 1> out) {
    const Row z = load<1, V>(in, {0}) / t;
    const auto own = row_gather(z, full<1, 1, INT64>(label));
    store(exp(own - row_max(z)) / row_sum(exp(centred(z))), {0}, out);
  });
  // One of the rare quotients that a reciprocal in two parts rounds the other way.
  const Tensor<FP32> out{device, {1}};
  picked(device, tensor_of<FP32>(device, {3}, {1, 23.359127, 2}), 1, 1e-10, out);
  CHECK(is_close(out, 1, 1e-6));
}

DEVICE_TEST("softmax with a negative or zero temperature after the maximum", "[passes]") {
  check_variant(device, PTO_FORMULA(normalised(exp(centred(x) * t))),
                {.parameters = {-1, 0}, .masks = false});
  check_variant(device, PTO_FORMULA(sum_of(exp(centred(x) * t))),
                {.parameters = {-1, 0}, .widest = 300000});
}

DEVICE_TEST("the division stays inside a sum that would overflow without it", "[passes]") {
  // The exponentials pass 1e20, but no term p * u comes near the largest float.
  check_variant(device, PTO_FORMULA(sum_of(normalised(exp(centred(x) * t)) * (u * 1e20))),
                {.parameters = {-5}, .masks = false, .widest = 781});
}

DEVICE_TEST("softmax in base two", "[passes]") {
  check_variant(
      device,
      [](const Row& x, const Row&, const Real& t) { return normalised(exp2(centred(x) * t)); },
      [](const HostRow& x, const HostRow&, double t) {
        return normalised(pow(2.0, centred(x) * t));
      },
      {.parameters = {1.5}});
}

DEVICE_TEST("softmax with a clamp before or after the maximum", "[passes]") {
  check_variant(
      device,
      [](const Row& x, const Row&, const Real& t) {
        const Row clamped = minimum(maximum(x, -t), t);
        return normalised(exp(maximum(centred(clamped), -3)));
      },
      [](const HostRow& x, const HostRow&, double t) {
        HostRow clamped = x;
        for (double& element : clamped) element = std::clamp(element, -t, t);
        return normalised(exp(centred(clamped).apply([](double d) { return std::max(d, -3.0); })));
      },
      {.parameters = {198}, .widest = 300000});
}

DEVICE_TEST("log-softmax", "[passes]") {
  check_variant(device, PTO_FORMULA(centred(x) - log(sum_of(exp(centred(x))))));
}

DEVICE_TEST("entropy, whose weights depend on the maximum and the sum", "[passes]") {
  check_variant(device,
                PTO_FORMULA(sum_of(normalised(exp(centred(x))) * log(normalised(exp(centred(x)))))),
                {.masks = false, .widest = 300000});
  check_variant(device, PTO_FORMULA(sum_of(exp(centred(x)) * centred(x))),
                {.masks = false, .widest = 300000});
}

DEVICE_TEST("sums with a probability twice, or in a divisor", "[passes]") {
  check_variant(device,
                PTO_FORMULA(sum_of(normalised(exp(centred(x))) * normalised(exp(centred(x))))),
                {.widest = 300000});
  check_variant(device, PTO_FORMULA(sum_of(u / normalised(exp(centred(x))))),
                {.masks = false, .widest = 50257});
}

DEVICE_TEST("two temperatures share one maximum", "[passes]") {
  check_variant(device, PTO_FORMULA(sum_of(exp(centred(x) * t) * u) / sum_of(exp(centred(x)))),
                {.parameters = {0.25}, .widest = 300000});
}

DEVICE_TEST("a softmax of a softmax", "[passes]") {
  check_variant(device, PTO_FORMULA(normalised(exp(centred(normalised(exp(centred(x))) + u)))),
                {.widest = 300000});
}

DEVICE_TEST("the Hessian-vector product of ragged and masked rows", "[passes]") {
  check_variant(
      device,
      PTO_FORMULA(normalised(exp(centred(x))) * (u - sum_of(normalised(exp(centred(x))) * u))),
      {.is_ragged = true});
}

DEVICE_TEST("sums over a softmax of nothing are zero", "[passes]") {
  const auto sums = kernel("sums", [](In<FP32, V> in, Index count, Out<FP32, 3> out) {
    const auto x = load<1, V>(in, {0}, {.valid_cols = count});
    const Row e = exp(centred(x));
    store(row_max(x), {0}, out);
    store(row_sum(e), {1}, out);
    store(row_sum(normalised(e) * x), {2}, out);
  });
  for (const Int width : {7, 300000}) {
    CAPTURE(width);
    const auto out = filled<FP32>(device, {3}, 5);
    sums(device, filled<FP32>(device, {width}, 2), 0, out);
    CHECK(is_equal(out, {-kInf, 0, 0}));
    sums(device, filled<FP32>(device, {width}, 2), 1, out);
    CHECK(is_equal(out, {2, 1, 2}));
    sums(device, filled<FP32>(device, {width}, -kInf), width, out);
    CHECK(is_equal(out, {-kInf, kNaN, kNaN}));
  }
}

template <class T>
void check_quotients(const Device& device, const Values& magnitudes) {
  const auto divide = kernel("divide", [](In<T, V> a, In<T, V> b, Out<T, V, V> out) {
    for (const Index i : grid(size(V))) store(load<1, V>(a, {0}) / read(b, {i}), {i, 0}, out);
  });
  Values edges;
  for (const double magnitude : magnitudes)
    edges.insert(edges.end(), {rounded(magnitude, T::dtype), -rounded(magnitude, T::dtype)});
  const Int count = std::ssize(edges);
  const auto in = tensor_of<T>(device, {count}, edges);
  const Tensor<T> out{device, {count, count}};
  divide(device, in, in, out);
  const Values want = tabulate(count, count, [&](Int i, Int j) { return edges[j] / edges[i]; });
  CHECK(is_within_ulps(out, want, T::dtype, 2));
}

DEVICE_TEST("dividing a row by a huge or tiny number is still accurate", "[passes]") {
  check_quotients<FP32>(device, {0, 1e-45, 1e-40, 1.3e-38, 1e-20, 1, 3, 8e37, 3e38, kInf, kNaN});
  if (supports(device, DType::FP64))
    check_quotients<FP64>(device, {0, 5e-324, 1e-310, 3e-308, 1, 3, 4e307, 1.7e308, kInf, kNaN});
}

DEVICE_TEST("a scaling against overflow stays inside its sum", "[passes]") {
  const auto scaled_sum = kernel("scaled_sum", [](In<FP32, V> in, Out<FP32, 1> out) {
    const auto x = load<1, V>(in, {0});
    store(row_sum(row_expand_div(x, row_max(x)) * row_expand_div(x, row_max(x))), {0}, out);
  });
  const Tensor<FP32> out{device, {1}};
  scaled_sum(device, filled<FP32>(device, {100}, 1e30), out);
  CHECK(is_close(out, 100, 0, 1e-5));
}

DEVICE_TEST("a product has the same bits at every use", "[passes]") {
  const auto residual = kernel("residual", [](In<FP32, N, V> in, Real t, Out<FP32, N> out) {
    for (const Index i : grid(size(N)))
      store(row_max(centred(load<1, V>(in, {i, 0}) * t)), {i}, out);
  });
  for (const Int width : {7, 4096, 300000}) {
    CAPTURE(width);
    const auto out = filled<FP32>(device, {2}, 5);
    residual(device, tensor_of<FP32>(device, {2, width}, normal(2 * width, 1, 1e14)), 0.3F, out);
    CHECK(is_equal(out, 0));
  }
}

}  // namespace
}  // namespace pto::test
