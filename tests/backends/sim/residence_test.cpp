// Kernels that fit only if tiles are made where they are written, and dropped when they are done.
#include <pto/sim.hpp>
#include <pto/testing.hpp>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

using Square = In<FP32, 128, 128>;

Tensor<FP32> square(unsigned seed) {
  return tensor_of<FP32>(Device{"sim"}, {128, 128}, small_integers(Int{128} * 128, seed));
}

TEST_CASE("exclusive arms do not hold their tiles at once") {
  const auto choose = kernel("choose", [](Square in, Index which, Out<FP32, 128, 128> out) {
    const auto x = load<128, 128>(in, {0, 0});
    when(which == 0, [&] { store(x * x, {0, 0}, out); });
    when(which == 1, [&] { store(abs(x), {0, 0}, out); });
    when(which == 2, [&] { store(-x, {0, 0}, out); });
  });
  CHECK_NOTHROW(testing::assert_matches_ref(choose, Device{"sim"}, square(1), 1, square(2)));
}

TEST_CASE("two factors that each fill Left take turns in it") {
  const auto blocked = kernel("blocked", [](Square a, Square b, Out<FP32, 256, 128> out) {
    const auto upper = load<128, 128>(a, {0, 0});
    const auto lower = load<128, 128>(b, {0, 0});
    for (const int col : {0, 64}) {
      const auto right = load<128, 64>(a, {0, col});
      store(matmul(upper, right), {0, col}, out);
      store(matmul(lower, right), {128, col}, out);
    }
  });
  const Device device{"sim"};
  CHECK_NOTHROW(testing::assert_matches_ref(blocked, device, square(1), square(2),
                                            Tensor<FP32>{device, {256, 128}}));
}

TEST_CASE("a tile moved to Left can be carried by a loop") {
  const auto ahead = kernel("ahead", [](Square in, Out<FP32, 32, 32> out) {
    const auto fetch = [&](const Index& row) {
      return move(load<32, 32>(in, {row, 0}, {.memory = MemorySpace::Mat}), MemorySpace::Left);
    };
    Tile<32, 32, FP32> left = fetch(0);
    Tile<32, 32, FP32> acc = zeros<32, 32, FP32>();
    for (const Index row : range(32, 128, 32)) {
      acc = matmul_acc(acc, left, load<32, 32>(in, {0, row}));
      left = fetch(row);
    }
    store(acc, {0, 0}, out);
  });
  const Device device{"sim"};
  CHECK_NOTHROW(
      testing::assert_matches_ref(ahead, device, square(1), Tensor<FP32>{device, {32, 32}}));
}

TEST_CASE("a load that both units use does not reach the cube by way of Vec") {
  const auto both = kernel("both", [](Square in, Out<FP32, 2, 64, 64> out) {
    const auto x = load<64, 64>(in, {0, 0});
    store(matmul(x, x), {0, 0, 0}, out);
    store(x + 1, {1, 0, 0}, out);
  });
  const Device device{"sim"};
  const sim::Profile profile =
      sim::profile([&] { both(device, square(1), Tensor<FP32>{device, {2, 64, 64}}); });
  CHECK(profile.bytes_moved("Vec", "DDR") == Int{64} * 64 * 4);
}

}  // namespace
}  // namespace pto::test
