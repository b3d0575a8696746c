#include "backends/cuda/launch/driver.hpp"

namespace pto::jit::cuda {
namespace {

void require_of(const Driver& api, CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = "unknown error";
  api.cuGetErrorString(result, &reason);
  if (result == CUDA_ERROR_DEINITIALIZED)
    reason = "the process is exiting, and the driver has shut down";
  fail({}, {}, "CUDA could not {}: {} (error {})", action,
       reason != nullptr ? reason : "unknown error", static_cast<int>(result));
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = [] {
    constexpr int kOldest = 12000;
    const Driver api{{{"libcuda.so.1"}, "install an NVIDIA driver for CUDA 12 or later"}};
    const CUresult started = api.cuInit(0);
    if (started == CUDA_ERROR_NO_DEVICE)
      fail({}, {}, "the NVIDIA driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    require_of(api, started, "start");
    int version = 0;
    api.cuDriverGetVersion(&version);
    if (version < kOldest)
      fail({}, {}, "the NVIDIA driver is for CUDA {}; install one for CUDA 12 or later",
           version / 1000);
    return api;
  }();
  return loaded;
}

void require(CUresult result, const char* action) { require_of(driver(), result, action); }

}  // namespace pto::jit::cuda
