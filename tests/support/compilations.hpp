// A kernel to compile, and a count of what that took.
#pragma once

#include "tests/support/test.hpp"

namespace pto::test {

/// A new kernel each time, so that only the disk cache can spare its compilation.
inline auto adder(float addend, const KernelOptions& options = {}) {
  const auto body = [addend](InOut<FP32, 8> x) { store(exp(load<1, 8>(x, {0})) + addend, {0}, x); };
  return kernel("adder", body, options);
}

inline void check_adder(const Device& device, float addend, const KernelOptions& options = {}) {
  const Tensor<FP32> x{device, {8}};
  adder(addend, options)(device, x);
  CHECK(is_close(x, 1 + addend, 1e-5));
}

inline std::string work_done_by(const std::function<void()>& action) {
  const JitStatistics before = jit_statistics();
  action();
  const JitStatistics after = jit_statistics();
  return std::to_string(after.compilations - before.compilations) + " compiled, " +
         std::to_string(after.disk_hits - before.disk_hits) + " from disk";
}

}  // namespace pto::test
