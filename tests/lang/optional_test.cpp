// Tensor parameters that a launch may leave out.
#include <optional>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

const auto scale = kernel("scale", [](In<FP32, V> in, Optional<In<FP32, V>> weight,
                                      Out<FP32, V> out, Optional<Out<FP32, N>> sizes) {
  Tile<1, V, FP32> x = load<1, V>(in, {0});
  when(present(weight), [&] { x *= load<1, V>(weight, {0}); });
  store(x + cast<FP32>(size(N)), {0}, out);
  when(present(sizes), [&] { write(cast<FP32>(size(V)), {0}, sizes); });
});

DEVICE_TEST("an optional tensor is used when it is present", "[lang]") {
  const auto in = tensor_of<FP32>(device, {3}, {1, 2, 3});
  const Tensor<FP32> out{device, {3}};
  const Tensor<FP32> sizes{device, {2}};
  std::optional<TensorView<FP32>> weight;
  scale(device, in, weight, out, std::nullopt);
  CHECK(is_equal(out, {1, 2, 3}));
  weight = in;
  scale(device, in, weight, out, sizes);
  CHECK(is_equal(out, {3, 6, 11}));
  CHECK(is_equal(sizes, {3, 0}));
  testing::assert_matches_ref(scale, device, in, weight, out, std::nullopt);
  CHECK(is_equal(out, {1, 4, 9}));
  CHECK(throws([&] { scale(device, in, sizes, out, sizes); }, {"argument 2", "V = 3"}));
}

DEVICE_TEST("touching an absent tensor fails the launch", "[lang]") {
  const std::string where = line(2);
  const auto careless = kernel("careless", [](Optional<In<FP32, 4>> in, Out<FP32, 4> out) {
    store(load<1, 4>(in, {0}) + 1, {0}, out);
  });
  const Tensor<FP32> out{device, {4}};
  CHECK(faults(device, [&] { careless(device, std::nullopt, out); },
               {"load", "argument 1 is absent", where}));
  CHECK(is_equal(out, 0));
}

TEST_CASE("the code for an absent tensor has no trace of it", "[lang]") {
  if (!Device::available("sim")) return;
  const Device device{"sim"};
  const Tensor<FP32> in{device, {3}};
  const Tensor<FP32> out{device, {3}};
  CHECK(contains(scale.source(device, in, in, out, std::nullopt), {"load @1"}));
  CHECK_FALSE(contains(scale.source(device, in, std::nullopt, out, std::nullopt), {"@1"}));
}

}  // namespace
}  // namespace pto::test
