// Uses each public header, and code from both the headers and the library.
#include <exception>
#include <iostream>

#include <pto/kernels.hpp>
#include <pto/pto.hpp>
#include <pto/testing.hpp>

using namespace pto;

int main() {
  try {
    const auto twice =
        kernel("twice", [](InOut<FP32, 1, 4> x) { store(load<1, 4>(x, {0, 0}) * 2, {0, 0}, x); });
    const Device device{"auto"};
    const Tensor<FP32> x{device, {1, 4}};
    kernels::softmax(device, x, x);
    twice(device, x);
    testing::assert_close(x, {0.5, 0.5, 0.5, 0.5});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
