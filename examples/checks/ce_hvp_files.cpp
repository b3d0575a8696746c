// Writes .npy inputs for the ce_hvp command, or, given a device and the file written on it with
// --shift, checks that file against an answer worked out on paper.
#include <cmath>
#include <exception>
#include <iostream>

#include <pto/testing.hpp>

using namespace pto;

namespace {

void write_inputs(const Device& host) {
  // Every counted position has p = (1/4, 3/4). The ignored ones hold NaN.
  const double x = std::log(3.0);
  const Tensor<FP64> logits{host, {2, 3, 2}, {0, x, NAN, NAN, NAN, NAN, 0, x, 0, x, NAN, NAN}};
  const Tensor<FP32> tangent{host, {2, 3, 2}, {16, 0, 1, 2, 3, 4, 0, 32, 48, 0, 5, 6}};
  const Tensor<INT32> labels{host, {2, 3}, {0, 1, -100, 1, 0, 1}};
  testing::write_npy("logits.npy", logits);
  testing::write_npy("tangent.npy", tangent);
  testing::write_npy("labels.npy", labels);
  testing::write_npy("huge.npy", Tensor<FP32>{host, {2, 3, 2}, std::vector(12, 1e5F)});
}

void check_result(const Device& device, const char* path) {
  // With n = 3, a counted position gives (d, -d) for d = (u[0] - u[1]) / 16.
  const Tensor<FP64> expected{device, {2, 3, 2}, {1, -1, 0, 0, 0, 0, -2, 2, 3, -3, 0, 0}};
  testing::assert_close(testing::read_npy<FP64>(device, path), expected, {.rtol = 1e-12});
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc == 3)
      check_result(Device{argv[1]}, argv[2]);
    else
      write_inputs(Device{"ref"});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
