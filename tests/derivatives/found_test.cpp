// What the random tester has found, each cut down to its cause.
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

}  // namespace
}  // namespace pto::test
