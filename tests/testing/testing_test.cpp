// The helpers that pto gives its users for their own tests.
#include "tests/support/test.hpp"

#include <fstream>
#include <numeric>

#include <sys/resource.h>
#include <unistd.h>

namespace pto::test {
namespace {

TEST_CASE("assert_close applies its tolerances and names the worst element") {
  using testing::assert_close;
  const auto x = tensor_of<FP32>(Device{"ref"}, {2, 2}, {1, 100, kInf, kNaN});
  CHECK_NOTHROW(assert_close(x, {1, 100, kInf, kNaN}));
  CHECK_NOTHROW(assert_close(x, {1, 101, kInf, kNaN}, {.rtol = 0.01}));
  CHECK_NOTHROW(assert_close(x, {1.5, 100, kInf, kNaN}, {.atol = 0.5}));
  CHECK(
      throws([&] { assert_close(x, {1.5, 100, kInf, kNaN}, {.rtol = 0.01}); }, {"[0, 0]", "1.5"}));
  CHECK(throws([&] { assert_close(x, {2, 103, kInf, kNaN}); }, {"2 of 4", "[0, 1]", line()}));
  CHECK(throws([&] { assert_close(x, {1, 100, -kInf, kNaN}, {.rtol = 9}); }, {"[1, 0]"}));
  CHECK(throws([&] { assert_close(x, {1, 100, kInf, 0}, {.atol = 1e9}); }, {"[1, 1]"}));
  CHECK(throws([&] { assert_close(x, {1, 100}); }, {"4 elements"}));
  CHECK(throws([&] { assert_close(x, Tensor<FP32>{x.device(), {4}}); }, {"[2, 2]", "[4]"}));
}

DEVICE_TEST("randn is standard normal and depends only on its seed", "[runtime]") {
  constexpr Int kCount = 100000;
  const Values x = values_of(testing::randn<FP32>(device, {kCount}, 7));
  CHECK(std::abs(std::accumulate(x.begin(), x.end(), 0.0) / kCount) < 0.02);
  CHECK(std::abs((std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / kCount) - 1) < 0.03);
  CHECK(is_equal(testing::randn<FP32>(Device{"ref"}, {kCount}, 7), x));
  CHECK_FALSE(is_equal(testing::randn<FP32>(device, {kCount}, 8), x));

  const Values drawn = values_of(testing::randint<INT8>(device, {1000}, -3, 4));
  CHECK(std::ranges::min(drawn) == -3);
  CHECK(std::ranges::max(drawn) == 3);
}

DEVICE_TEST("assert_matches_ref launches once on the device and compares outputs", "[runtime]") {
  const auto doubling = kernel("doubling", [](In<FP32, 2> in, Out<FP32, 2> out) {
    store(load<1, 2>(in, {0}) * 2, {0}, out);
  });
  const Tensor<FP32> x{device, {2}, {1, 2}};
  testing::assert_matches_ref(doubling, device, x, x);
  CHECK(is_equal(x, {2, 4}));
}

TEST_CASE("child: draw more than the host has room for", "[.]") {
  // Room for the tensor, but not for the wider values that are drawn first.
  std::size_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages;
  const rlim_t bytes = (pages * getpagesize()) + (3UL << 29);
  const rlimit limit{bytes, bytes};
  REQUIRE(setrlimit(RLIMIT_AS, &limit) == 0);
  const Device host{"ref"};
  CHECK(throws([&] { testing::randn<BF16>(host, {1 << 29}); }, {"randn", "out of memory", line()}));
  CHECK(
      throws([&] { testing::randint<INT8>(host, {1 << 29}, 0, 2); }, {"randint", "out of memory"}));
}

DEVICE_TEST("a random tensor that runs out of memory is an Error", "[runtime]") {
  if (PTO_SANITIZED) skip("a sanitizer ends the process when operator new fails");
  if (device.name() != "ref") skip("the host draws the values for every device");
  const TemporaryFolder cache;
  ChildTest{"child: draw more than the host has room for", Device{"ref"}, cache.path()}.finish();
}

}  // namespace
}  // namespace pto::test
