#include "backends/cuda/target.hpp"

#include <cstdlib>
#include <string_view>

#include "jit/support.hpp"

namespace pto::jit::cuda {

Target Target::of_chip(int compute_capability) {
  if (compute_capability == 90 || compute_capability == 100)
    return {compute_capability, 227 << 10, kLargestCluster, kLargestTeam};
  // Every chip since Ampere has at least the smaller amount.
  return {compute_capability,
          (compute_capability == 80 || compute_capability == 87 ? 163 : 99) << 10,
          compute_capability > 90 ? 8 : 1, compute_capability == 80 ? 64 : 16};
}

Device::Traits Target::traits(int multiprocessors) const {
  // On Hopper the warps that load a product's factors give their registers to those that sum.
  const std::int64_t accumulator_bytes = (has_hopper_units() ? 128 : 64) << 10;
  return {Device::Traits::Kind::gpu, multiprocessors, shared_bytes, accumulator_bytes,
          kVectorBytes};
}

bool Target::has_hopper_units() const {
  const char* setting = std::getenv("PTO_CUDA_ISA");
  const std::string_view cap = setting != nullptr && *setting != '\0' ? setting : "sm_90";
  if (cap != "sm_80" && cap != "sm_90")
    fail({}, {}, "PTO_CUDA_ISA is '{}', but must be sm_90 or sm_80", cap);
  return compute_capability == 90 && cap == "sm_90";
}

}  // namespace pto::jit::cuda
