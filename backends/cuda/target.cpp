#include "backends/cuda/target.hpp"

#include <cstdlib>
#include <string_view>

#include "jit/support.hpp"

namespace pto::jit::cuda {

bool Target::has_hopper_units() const {
  const char* setting = std::getenv("PTO_CUDA_ISA");
  const std::string_view cap = setting != nullptr && *setting != '\0' ? setting : "sm_90";
  if (cap != "sm_80" && cap != "sm_90")
    fail({}, {}, "PTO_CUDA_ISA is '{}', but must be sm_90 or sm_80", cap);
  return compute_capability == 90 && cap == "sm_90";
}

}  // namespace pto::jit::cuda
