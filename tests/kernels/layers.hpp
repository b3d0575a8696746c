// What the tests of the library's differentiable kernels share.
#pragma once

#include "tests/support/gradients.hpp"
#include "tests/support/test.hpp"

namespace pto::test {

/// Calls `body(T{}, width)` for every float type on a short row, and for each way of holding a
/// longer one, aligned or not, in FP32 or BF16. NVRTC is slow, so without a GPU it gets two cases.
template <class Body>
void for_row_cases(const Device& device, const Body& body) {
  const auto at = [&](Int width) {
    return [&body, width](auto type) {
      CAPTURE(width);
      body(type, width);
    };
  };
  for_types<FP32>(device, at(37));
  for_types<BF16>(device, at(16384));
  if (is_stand_in(device)) return;
  for_types<FP64, FP16, BF16>(device, at(37));
  for_types<FP32>(device, at(1024));
  for_types<BF16>(device, at(4098));
  for_types<FP32>(device, at(50257));
}

template <class T>
Tensor<T> unwritten(const Device& device, const Dimensions& shape) {
  return filled<T>(device, shape, kNaN);
}

struct Layer {
  Definition definition;
  Arrays inputs;
  Values upstream;
  /// For a backward kernel that takes the rounded output; see `is_rounding_of`.
  double slack = 0;

  /// `run(T{}, device)` gives the output, then the gradient of each input. Differences vouch for
  /// the gradients of FP64 on `ref`, and those for every element of these.
  template <class T, class Run>
  void check(T type, const Device& device, const Run& run) const {
    const std::vector<Rounded> exact = run(FP64{}, Device{"ref"});
    const std::vector<Rounded> got = run(type, device);
    REQUIRE(got.size() == 1 + inputs.size());
    CHECK(is_rounding_of(got[0], definition(inputs)));
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      CAPTURE(input);
      CHECK(matches_differences(exact[1 + input].values, definition, inputs, input, upstream));
      CHECK(is_rounding_of(got[1 + input], exact[1 + input].values, slack));
    }
  }
};

}  // namespace pto::test
