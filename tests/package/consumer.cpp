// Uses each public header, and code from both the headers and the library.
#include <exception>
#include <iostream>

#include <pto/export.hpp>
#include <pto/kernels.hpp>
#include <pto/pto.hpp>
#include <pto/sim.hpp>
#include <pto/temporary.hpp>
#include <pto/testing.hpp>

using namespace pto;

int main() {
  try {
    const auto twice =
        kernel("twice", [](InOut<FP32, 1, 4> x) { store(load<1, 4>(x, {0, 0}) * 2, {0, 0}, x); });
    const Device device{"auto"};
    const Tensor<FP32> logits{device, {1, 4}};
    const Tensor<FP32> u{device, {1, 4}, {1, 2, 3, 6}};
    kernels::ce_hvp(device, logits, u, TemporaryTensor<INT64>::zeros(device, {1}), u);
    twice(device, u);
    testing::assert_close(u, {-1.0, -0.5, 0.0, 1.5});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
