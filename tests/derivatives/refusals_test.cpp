// What has no derivative is refused at the user's line, and never given a silent zero.
#include "tests/derivatives/checks.hpp"

namespace pto::test {
namespace {

using Row = Tile<1, V, FP32>;
using Body = std::function<void(const In<FP32, N, V>& x, const InOut<FP32, N, V>& y)>;

auto kernel_of(const Body& body) {
  return kernel("k", [body](In<FP32, N, V> x, InOut<FP32, N, V> y) { body(x, y); });
}

template <class K>
Verdict is_refused(const K& k, const Words& words) {
  return throws([&] { std::ignore = k.ir(); }, words);
}

Verdict refuses_gradient(const std::function<Row(const Row&)>& f, const Words& words) {
  return is_refused(kernel_of([&](const auto& x, const auto& y) {
                      store(ad::grad(f, load<1, V>(x, {0, 0})), {0, 0}, y);
                    }),
                    words);
}

TEST_CASE("reverse mode refuses a loop that does more than add") {
  const std::string where = line(3);
  const auto power = [](const Row& x) {
    Row y = x;
    for ([[maybe_unused]] Index k : range(size(N))) y = y * x;
    return y;
  };
  CHECK(refuses_gradient(power, {"mul", "range", "ad::jvp", where}));

  const auto lagging = [](const Row& x) {
    Row sum = x, before = x;
    for ([[maybe_unused]] Index k : range(size(N))) {
      before = sum;
      sum += x;
    }
    return sum * before;
  };
  CHECK(refuses_gradient(lagging, {"range"}));
}

TEST_CASE("a function that is differentiated may not store") {
  const std::string where = line(3);
  const auto k = kernel_of([](const auto& x, const auto& y) {
    const auto f = [&](const Row& at) {
      store(at, {0, 0}, y);
      return at;
    };
    std::ignore = ad::grad(f, load<1, V>(x, {0, 0}));
  });
  CHECK(is_refused(k, {"store", "ad::grad", "may not write", where}));
}

TEST_CASE("a rule must be linear, and must cover all that varies") {
  const auto same = [](const Row& x) { return x; };
  const std::string where = line(1);
  const auto squared = [](const Row& /*x*/, const Row& u) { return u * u; };
  CHECK(refuses_gradient(ad::with_jvp(same, squared), {"mul", "linear", where}));

  CHECK(refuses_gradient(ad::with_jvp(same, [](const Row& x, const Row& /*u*/) { return 2 * x; }),
                         {"mul", "slope(x) * u"}));
  CHECK(refuses_gradient(ad::with_jvp(same, [](const Row& /*x*/, const Row& u) { return u + 1; }),
                         {"add", "linear"}));

  const auto captures = [](const Row& x) {
    return ad::with_jvp([&](const Row& a) { return a * x; },
                        [](const Row& a, const Row& u) { return a * u; })(x);
  };
  CHECK(refuses_gradient(captures, {"with_jvp", "captures", "argument"}));
}

TEST_CASE("reverse mode refuses a kernel that overwrites what it needs") {
  const auto refuses = [](const Body& body, const Words& words) {
    return is_refused(ad::vjp(kernel_of(body)), words);
  };
  const auto row = [](const auto& tensor, const Index& i) { return load<1, V>(tensor, {i, 0}); };
  CHECK(refuses([&](const auto& x, const auto& y) { store(row(x, 0) * row(y, 0), {0, 0}, y); },
                {"load", "argument 2", "an In to read"}));
  const auto twice = [&](const auto& x, const auto& y) {
    store(row(x, 0), {0, 0}, y);
    store(row(x, 1), {0, 0}, y);
  };
  CHECK(refuses(twice, {"store", "stored twice", line(-2)}));
  const auto in_loop = [&](const auto& x, const auto& y) {
    for (Index i : range(size(N))) store(row(x, i), {i / 2, 0}, y);
  };
  CHECK(refuses(in_loop, {"store", "overlap", line(-2)}));
  const auto by_all = [&](const auto& x, const auto& y) {
    for ([[maybe_unused]] Index i : grid(size(N))) store(row(x, 0), {0, 0}, y);
  };
  CHECK(refuses(by_all, {"store", "overlap", line(-2)}));
}

DEVICE_TEST("a fault inside a derivative names the line of the function", "[derivatives]") {
  const std::string where = line(2);
  const auto k = kernel("k", [](In<FP32, V> x, Out<FP32, V> y, Index label, Index valid) {
    const auto loss = [&](const Row& at) { return row_gather(exp(at), full<1, 1, INT64>(label)); };
    store(ad::hvp(loss, load<1, V>(x, {0}), load<1, V>(x, {0}, {.valid_cols = valid})), {0}, y);
  });
  const Tensor<FP32> x{device, {4}}, y{device, {4}};
  CHECK(faults(device, [&] { k(device, x, y, 4, 4); }, {"row_gather", "index 4", where}));
  CHECK(faults(device, [&] { k(device, x, y, 0, 3); }, {"ad::hvp", "[1, 4] and [1, 3] differ"}));
}

}  // namespace
}  // namespace pto::test
