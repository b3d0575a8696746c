// Faults that are easy to make, each cut down to its cause.
#include "tests/derivatives/checks.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("a tangent that is repeated only once loses its valid region too", "[derivatives]") {
  const auto k = kernel("k", [](In<FP32, 1, 4> x, Out<FP32, 1, 4> y, Index rows) {
    const auto f = [](const Tile<1, 4, FP32>& at) { return at - col_expand<1>(log(col_sum(at))); };
    const Tile<1, 4, FP32> row = load<1, 4>(x, {0, 0}, {.valid_rows = rows});
    store(fillpad(std::get<1>(ad::jvp(f, row, row)), 7), {0, 0}, y);
  });
  const auto y = filled<FP32>(device, {1, 4}, 0);
  k(device, filled<FP32>(device, {1, 4}, 2), y, 0);
  CHECK(is_equal(y, Values(4, 7)));
}

DEVICE_TEST("a derived kernel writes a total that no iteration adds to", "[derivatives]") {
  const auto k = kernel("k", [](Optional<In<FP32, N, 4>> x, In<FP32, N> /*sizes*/, Out<FP32, 4> y) {
    for (Index i : grid(size(N)))
      when(present(x), [&] { grid_sum(load<1, 4>(x, {i, 0}), {0}, y); });
  });
  const auto y = filled<FP32>(device, {4}, 1), dy = filled<FP32>(device, {4}, 1);
  ad::jvp(k)(device, std::nullopt, filled<FP32>(device, {3}, 0), y, std::nullopt, std::nullopt, dy);
  CHECK(is_equal(y, Values(4, 0)));
  CHECK(is_equal(dy, Values(4, 0)));
}

/// The gradient of a weight of ones, where `term` is all that three iterations store.
template <class Term>
Values gradient_of_weight(const Device& device, Int offset, const Term& term) {
  const auto k = kernel("k", [=](In<FP32, 2, 2, 2> w, Out<FP32, N> y, Index at) {
    for (Index i : grid(size(N))) store(term(w, at), {i}, y);
  });
  const auto gradient = filled<FP32>(device, {2, 2, 2}, kNaN);
  ad::vjp(k)(device, filled<FP32>(device, {2, 2, 2}, 1), filled<FP32>(device, {3}, 1), offset,
             gradient);
  return values_of(gradient);
}

DEVICE_TEST("a weight has no gradient where a load is outside it, or is not made",
            "[derivatives]") {
  const auto past_the_rows = [](const auto& w, const Index& at) {
    return fillpad(load<1, 1>(w, {0, at, 0}), 0);
  };
  CHECK(is_equal(gradient_of_weight(device, 2, past_the_rows), Values(8, 0)));

  const auto guarded = [](const auto& w, const Index& at) {
    Tile<1, 1, FP32> sum = zeros<1, 1, FP32>();
    when((at >= 0) & (at < 2), [&] { sum = row_sum(load<1, 2>(w, {at, at, 0})); });
    return sum;
  };
  for (const Int outside : {-1, 2})
    CHECK(is_equal(gradient_of_weight(device, outside, guarded), Values(8, 0)));
  CHECK(is_equal(gradient_of_weight(device, 1, guarded), Values{0, 0, 0, 0, 0, 0, 3, 3}));
}

DEVICE_TEST("a gradient may overlap an input that is copied first", "[derivatives]") {
  const auto k = kernel("k", [](In<FP32, N, V> x, Out<FP32, N, V> y) {
    for (Index i : grid(size(N) - 1)) {
      const auto row = load<1, V>(x, {i, 0});
      store(row * row, {i, 0}, y);
    }
  });
  const Int side = 512;
  const Values x = small_integers(side * side, 1);
  const auto both = tensor_of<FP32>(device, {side, side}, x);
  ad::vjp(k)(device, both.permute({1, 0}), filled<FP32>(device, {side, side}, 1), both);
  CHECK(is_equal(both, tabulate(side, side, [&](Int row, Int col) {
                   return row < side - 1 ? 2 * x[(col * side) + row] : 0;
                 })));
}

DEVICE_TEST("a power's Hessian is symmetric at an exponent of zero", "[derivatives]") {
  const auto k = kernel("k", [](In<FP32, 2> base, In<FP32, 2> exponent, Out<FP32, 3, 2> out) {
    const auto power = [](const auto& a, const auto& b) { return row_sum(pow(a, b)); };
    const Tile<1, 2, FP32> zero = zeros<1, 2, FP32>(), one = full<1, 2, FP32>(1);
    const std::tuple at{Tile{load<1, 2>(base, {0})}, Tile{load<1, 2>(exponent, {0})}};
    store(std::get<0>(ad::hvp(power, at, std::tuple{zero, one})), {0, 0}, out);
    store(std::get<1>(ad::hvp(power, at, std::tuple{one, zero})), {1, 0}, out);
    store(ad::grad([&](const auto& a) { return power(a, std::get<1>(at)); }, zero), {2, 0}, out);
  });
  const Tensor<FP32> out{device, {3, 2}};
  k(device, tensor_of<FP32>(device, {2}, {2, 4}), filled<FP32>(device, {2}, 0), out);
  CHECK(is_close(out, Values{0.5, 0.25, 0.5, 0.25, 0, 0}, 1e-6));
}

DEVICE_TEST("a tiny number to the power of zero has no curvature", "[derivatives]") {
  const auto k = kernel("k", [](In<FP32, 2> base, In<FP32, 2> exponent, Out<FP32, 2> out) {
    const auto power = [&](const auto& a) { return row_sum(pow(a, load<1, 2>(exponent, {0}))); };
    store(ad::hvp(power, Tile{load<1, 2>(base, {0})}, full<1, 2, FP32>(1)), {0}, out);
  });
  const auto out = filled<FP32>(device, {2}, kNaN);
  k(device, tensor_of<FP32>(device, {2}, {1e-25, 2}), filled<FP32>(device, {2}, 0), out);
  CHECK(is_equal(out, 0));
}

TEST_CASE("reverse mode refuses to read an InOut, though the kernel never writes it") {
  const auto k = kernel("k", [](In<FP32, 4> x, InOut<FP32, 4> scale, Out<FP32, 4> y) {
    store(load<1, 4>(x, {0}) * load<1, 4>(scale, {0}), {0}, y);
  });
  CHECK(throws([&] { std::ignore = ad::vjp(k).ir(); }, {"argument 2", "an In to read"}));
}

}  // namespace
}  // namespace pto::test
