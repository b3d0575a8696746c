// The values of derivatives where the mathematics leaves a choice, and the zeros that must stay
// zero.
#include "tests/derivatives/checks.hpp"

namespace pto::test {
namespace {

using Row = Tile<1, V, FP32>;
using One = Tile<1, 1, FP32>;
using RowFunction = std::function<Row(const Row& x, const Row& u)>;

Values computed(const Device& device, const RowFunction& f, const Values& x, Values u = {}) {
  const Dimensions shape{std::ssize(x)};
  u.resize(x.size(), 1);
  const Tensor<FP32> out{device, shape};
  kernel("corner", [&](In<FP32, V> at, In<FP32, V> along, Out<FP32, V> result) {
    store(f(load<1, V>(at, {0}), load<1, V>(along, {0})), {0}, result);
  })(device, tensor_of<FP32>(device, shape, x), tensor_of<FP32>(device, shape, u), out);
  return values_of(out);
}

template <class F>
Values gradient(const Device& device, const F& f, const Values& x) {
  return computed(device, [&](const Row& at, const Row& /*u*/) { return ad::grad(f, at); }, x);
}

/// For an element-wise function, both modes must give `want`.
template <class F>
void check_slopes(const Device& device, const F& f, const Values& x, const Values& want) {
  CHECK(is_close(gradient(device, f, x), want, 0, 1e-6));
  CHECK(is_close(
      computed(
          device, [&](const Row& at, const Row& u) { return std::get<1>(ad::jvp(f, at, u)); }, x),
      want, 0, 1e-6));
}

template <class X>
One log_sum_exp(const X& x) {
  const auto top = row_max(x);
  return top + log(row_sum(row_expand_expdif(x, top)));
}

DEVICE_TEST("ties share a derivative", "[derivatives]") {
  CHECK(is_equal(gradient(device, [](const Row& x) { return row_max(x); }, {1, 4, 4}),
                 {0, 0.5, 0.5}));
  CHECK(is_equal(gradient(device, [](const Row& x) { return row_max(x); }, {1, kNaN, 4}), kNaN));
  CHECK(is_equal(gradient(device, log_sum_exp<Row>, {4, 4}), {0.5, 0.5}));
  check_slopes(device, [](const Row& x) { return maximum(x, x); }, {3}, {1});
  check_slopes(device, [](const Row& x) { return minimum(x, 0); }, {-1, 0, 1}, {1, 0.5, 0});
  check_slopes(device, [](const Row& x) { return relu(x); }, {-1, 0, 1}, {0, 0, 1});
  check_slopes(device, [](const Row& x) { return abs(x); }, {-1, 0, 1}, {-1, 0, 1});
  check_slopes(device, [](const Row& x) { return clamp(x, 0, 1); }, {-1, 0, 1, 2}, {0, 1, 1, 0});
  CHECK(is_equal(gradient(device, [](const Row& x) { return row_topk<1>(x).values; }, {1, 4, 4}),
                 {0, 1, 0}));
}

DEVICE_TEST("products and powers have derivatives at zero", "[derivatives]") {
  const auto product = [](const Row& x) { return row_prod(x); };
  CHECK(is_equal(gradient(device, product, {2, 0, 3}), {0, 6, 0}));
  CHECK(
      is_equal(computed(device, [&](const Row& x, const Row& u) { return ad::hvp(product, x, u); },
                        {0, 0, 3}, {1, 2, 5}),
               {6, 3, 0}));
  check_slopes(device, [](const Row& x) { return pow(x, 2) + pow(x, 0) + pow(0, x + 4); }, {0, -3},
               {0, -6});
}

DEVICE_TEST("a zero that comes from structure stays zero", "[derivatives]") {
  check_slopes(device, [](const Row& x) { return where(x > 0, sqrt(x), 2 * x); }, {-9, 0, 4},
               {2, 2, 0.25});
  check_slopes(device, [](const Row& x) { return sqrt(where(x > 0, x, 0)); }, {-9, 0, 4},
               {0, 0, 0.25});
  check_slopes(device, [](const Row& x) { return sqrt(fillpad(set_validshape(x, 1, 1))); }, {4, 4},
               {0.25, 0});
  check_slopes(device,
               [](const Row& x) { return row_expand(x, sqrt(row_sum(where(x > 0, x, 0)))); },
               {-1, -2}, {0, 0});
  const auto across_branch = [](const Row& x) {
    Row y = sqrt(abs(x) + x);
    when(size(V) > 1, [&] { y = where(x > 0, y, 0); });
    return sqrt(y);
  };
  check_slopes(device, across_branch, {-1, 8}, {0, 0.0625});
  const auto guarded_log = [](const Row& x) { return where(x > 0, x * log(x), 0); };
  CHECK(is_close(
      computed(device, [&](const Row& x, const Row& u) { return ad::hvp(guarded_log, x, u); },
               {0, 2}),
      {0, 0.5}, 0, 1e-6));
}

DEVICE_TEST("masked logits have no derivative, even a whole chunk of them", "[derivatives]") {
  const auto whole = [](const Row& x) { return log_sum_exp(x) - read(x, {0, 2}); };
  const auto in_chunks = [](const Row& x) {
    const auto of_chunk = [&](int first) {
      const auto part = slice<1, 2>(x, {0, first});
      const One top = where(row_max(part) == -kInf, 0, row_max(part));
      return top + log(row_sum(row_expand_expdif(part, top)));
    };
    return log_sum_exp(concat(One{of_chunk(0)}, One{of_chunk(2)})) - read(x, {0, 2});
  };
  for (const std::function<One(const Row&)>& loss :
       {std::function<One(const Row&)>{whole}, {in_chunks}}) {
    const Values x = {-kInf, -kInf, 0, std::log(3.0)};
    CHECK(is_close(gradient(device, loss, x), {0, 0, -0.75, 0.75}, 0, 1e-6));
    CHECK(
        is_close(computed(device, [&](const Row& at, const Row& u) { return ad::hvp(loss, at, u); },
                          x, {5, 5, 1, 0}),
                 {0, 0, 0.1875, -0.1875}, 0, 1e-6));
  }

  const auto by_temperature = [](const Row& x, const Row& /*u*/) {
    return row_expand(
        x, ad::grad([&](const One& rate) { return log_sum_exp(Row{row_expand_mul(x, rate)}); },
                    full<1, 1, FP32>(1)));
  };
  CHECK(is_close(computed(device, by_temperature, {-kInf, 2, 2}), 2, 1e-6));
}

DEVICE_TEST("a query that sees no key has no gradient", "[derivatives]") {
  const auto attention =
      kernel("attention", [](In<FP32, 2, 1> q, In<FP32, 2, 1> k, In<FP32, 2, 1> v,
                             In<FP32, 2, 2> bias, Out<FP32, 2, 1> out) {
        const auto scores = matmul(load<2, 1>(q, {0, 0}), transpose(load<2, 1>(k, {0, 0}))) +
                            load<2, 2>(bias, {0, 0});
        const auto e = row_expand_expdif(scores, row_max(scores));
        store(where(row_max(scores) == -kInf, 0, matmul(e, load<2, 1>(v, {0, 0})) / row_sum(e)),
              {0, 0}, out);
      });
  const auto column = [&](const Values& values) { return tensor_of<FP32>(device, {2, 1}, values); };
  const auto dq = column({9, 9}), dk = column({9, 9}), dv = column({9, 9});
  ad::vjp(attention)(device, column({0, 0}), column({1, -1}), column({2, 6}),
                     tensor_of<FP32>(device, {2, 2}, {-kInf, -kInf, -200, -200}), column({1, 1}),
                     dq, dk, dv, std::nullopt);
  CHECK(is_close(dq, {0, -2}, 1e-6));
  CHECK(is_equal(dk, 0));
  CHECK(is_close(dv, 0.5, 1e-6));
}

DEVICE_TEST("statistics are differentiated at every order", "[derivatives]") {
  std::function<One(const One&)> f = [](const One& t) {
    const auto x = concat(t, One{-t});
    const auto centred = row_expand_sub(x, row_sum(x) / 2);
    return slice<1, 1>(row_expand_mul(centred, rsqrt((row_sum(centred * centred) / 2) + 16)),
                       {0, 0});
  };
  for (const double want : {0.128, -0.04608, 0.012288}) {
    f = [f](const One& t) { return ad::grad(f, t); };
    CHECK(is_close(
        computed(device,
                 [&](const Row& x, const Row& /*u*/) { return row_expand(x, f(row_sum(x))); }, {3}),
        want, 0, 1e-5));
  }
}

DEVICE_TEST("an inner derivative does not take an outer one's perturbation", "[derivatives]") {
  check_slopes(device,
               [](const Row& x) { return x * ad::grad([&](const Row& y) { return x + y; }, x); },
               {3}, {1});
  check_slopes(device,
               [](const Row& x) {
                 return x * std::get<1>(ad::jvp([&](const Row& y) { return x * y; }, x, x));
               },
               {3}, {27});
}

DEVICE_TEST("constants, casts and rules decide what has a derivative", "[derivatives]") {
  check_slopes(device, [](const Row& x) { return x * ad::constant(x); }, {3}, {3});
  check_slopes(
      device,
      [](const Row& x) { return ad::grad([](const Row& y) { return y * ad::constant(y); }, x); },
      {3}, {0});
  check_slopes(device,
               [](const Row& x) {
                 return cast<FP32>(cast<BF16>(x)) + cast<FP32>(cast<FP16>(x, RoundMode::floor));
               },
               {1.2345}, {2});
  check_slopes(device,
               [](const Row& x) {
                 return floor(x) + round(x) + cast<FP32>(cast<INT32>(x)) + cast<FP32>(x > 0);
               },
               {1.25}, {0});
  const auto straight_through = ad::with_jvp([](const Row& x) { return rint(x); },
                                             [](const Row& /*x*/, const Row& u) { return u; });
  check_slopes(device, [&](const Row& x) { return straight_through(x) * x; }, {1.25}, {2.25});
}

DEVICE_TEST("a function takes several tiles, and may assign to what it captures", "[derivatives]") {
  const auto f = [](const Row& x, const Row& u) {
    Row seen;
    const auto loss = [&](const Row& a, const Scalar<FP32>& scale) {
      seen = a + 1;
      return a * a * scale;
    };
    const Scalar<FP32> scale = 5;
    const auto [by_x, by_scale] = ad::grad(loss, std::tuple{x, scale});
    const auto [curved, unused] = ad::hvp(loss, std::tuple{x, scale}, std::tuple{u, scale});
    return by_x + (1000 * by_scale) + (seen / 8) + (100000 * curved);
  };
  CHECK(is_equal(computed(device, f, {1, 3}, {0, 1}), {1010010.25, 4010030.5}));
}

}  // namespace
}  // namespace pto::test
