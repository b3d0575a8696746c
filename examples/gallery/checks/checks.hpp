// Each check launches one kernel on small, ragged tensors, and throws unless FP64 loops agree.
#pragma once

#include <functional>
#include <vector>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/host.hpp"

namespace gallery {

using host::Matrix;
using pto::testing::assert_close;
using pto::testing::randint;
using pto::testing::randn;

struct Check {
  const char* name;
  void (*run)(const pto::Device&);
  /// Why a vector/cube core cannot run it, if it cannot.
  const char* not_on_npu = nullptr;
};

inline constexpr const char* kNeedsLargeTiles = "its tiles are too large for this device";

std::vector<Check> attention_checks();
std::vector<Check> elementwise_checks();
std::vector<Check> movement_checks();
std::vector<Check> product_checks();
std::vector<Check> recurrence_checks();
std::vector<Check> row_checks();
std::vector<Check> selection_checks();
std::vector<Check> total_checks();

/// For FP32 sums whose terms cancel.
inline constexpr pto::testing::Tolerance kLongSum{.rtol = 1e-5, .atol = 1e-4};

inline double sum_of(int count, const std::function<double(int)>& term) {
  double total = 0;
  for (int k = 0; k < count; ++k) total += term(k);
  return total;
}

/// `function` of standard normal values.
inline pto::Tensor<pto::FP32> random_through(const pto::Device& device,
                                             const pto::Dimensions& shape, int seed,
                                             const std::function<double(double)>& function) {
  return {device, shape, host::each(randn<pto::FP32>(device, shape, seed), function)};
}

}  // namespace gallery
