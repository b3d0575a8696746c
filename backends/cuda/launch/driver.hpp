// The CUDA driver's functions, and its primary context.
#pragma once

#include <cuda.h>

#include "backends/cuda/shared_library.hpp"

namespace pto::jit::cuda {

struct Driver {
  SharedLibrary library;
  PTO_IMPORT(cuInit);
  PTO_IMPORT(cuDriverGetVersion);
  PTO_IMPORT(cuGetErrorString);
  PTO_IMPORT(cuDeviceGet);
  PTO_IMPORT(cuDeviceGetCount);
  PTO_IMPORT(cuDeviceGetName);
  PTO_IMPORT(cuDeviceGetAttribute);
  PTO_IMPORT(cuDevicePrimaryCtxRetain);
  PTO_IMPORT(cuCtxGetCurrent);
  PTO_IMPORT(cuCtxSetCurrent);
  PTO_IMPORT(cuCtxSynchronize);
  PTO_IMPORT(cuMemGetInfo);
  PTO_IMPORT(cuMemAlloc);
  PTO_IMPORT(cuMemFree);
  PTO_IMPORT(cuMemHostAlloc);
  PTO_IMPORT(cuMemPoolCreate);
  PTO_IMPORT(cuMemPoolSetAttribute);
  PTO_IMPORT(cuMemAllocFromPoolAsync);
  PTO_IMPORT(cuMemFreeAsync);
  PTO_IMPORT(cuMemsetD8Async);
  PTO_IMPORT(cuMemsetD16Async);
  PTO_IMPORT(cuMemsetD32Async);
  PTO_IMPORT(cuMemcpyHtoD);
  PTO_IMPORT(cuMemcpyDtoH);
  PTO_IMPORT(cuMemcpyDtoDAsync);
  PTO_IMPORT(cuPointerGetAttribute);
  PTO_IMPORT(cuStreamCreate);
  PTO_IMPORT(cuStreamDestroy);
  PTO_IMPORT(cuStreamIsCapturing);
  PTO_IMPORT(cuStreamSynchronize);
  PTO_IMPORT(cuEventCreate);
  PTO_IMPORT(cuEventDestroy);
  PTO_IMPORT(cuEventRecord);
  PTO_IMPORT(cuEventSynchronize);
  // By its first name: the header's newer one would need a 12.8 driver.
  decltype(&::cuEventElapsedTime) cuEventElapsedTime =
      library.find<decltype(::cuEventElapsedTime)>("cuEventElapsedTime");
  PTO_IMPORT(cuModuleLoadData);
  PTO_IMPORT(cuModuleUnload);
  PTO_IMPORT(cuModuleGetFunction);
  PTO_IMPORT(cuFuncSetAttribute);
  PTO_IMPORT(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  PTO_IMPORT(cuOccupancyMaxActiveClusters);
  PTO_IMPORT(cuTensorMapEncodeTiled);
  PTO_IMPORT(cuLaunchKernelEx);
};

/// Loads and initialises the driver on first use.
const Driver& driver();

/// Throws an Error that names `action` unless the driver succeeded.
void require(CUresult result, const char* action);

/// Makes a context current for a while, and leaves the thread's own as it found it.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) : wanted_(context) {
    driver().cuCtxGetCurrent(&previous_);
    if (previous_ != wanted_) driver().cuCtxSetCurrent(wanted_);
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    if (previous_ != wanted_) driver().cuCtxSetCurrent(previous_);
  }

 private:
  CUcontext wanted_;
  CUcontext previous_ = nullptr;
};

inline CUdeviceptr device_pointer(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace pto::jit::cuda
