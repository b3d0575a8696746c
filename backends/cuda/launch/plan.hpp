// A generated kernel, in the terms of plan.h.
#pragma once

#include <cstdint>
#include <vector>

#include <cuda.h>

#include "backends/cuda/kernel.hpp"

// clang-format off
#include "backends/cuda/launch/record.h"
#include "backends/cuda/launch/plan.h"
// clang-format on

namespace pto::jit::cuda {

class LaunchPlan : public pto_launch_plan {
 public:
  explicit LaunchPlan(const GeneratedKernel& kernel);
  LaunchPlan(const LaunchPlan&) = delete;
  LaunchPlan& operator=(const LaunchPlan&) = delete;
  ~LaunchPlan() = default;

 private:
  std::vector<pto_launch_tile> tiles_;
  std::vector<pto_launch_map> maps_;
};

}  // namespace pto::jit::cuda
