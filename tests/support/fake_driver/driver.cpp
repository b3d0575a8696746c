// Enough of libcuda to describe a machine: PTO_TEST_MACHINE holds the driver's version, the number
// of GPUs and their compute capability. Every other function that pto imports fails.
#include <cstdlib>
#include <sstream>

#include <cuda.h>

namespace {

struct Machine {
  int version = 0, gpus = 0, capability = 0;

  Machine() {
    std::istringstream{std::getenv("PTO_TEST_MACHINE")} >> version >> gpus >> capability;
  }
};

CUresult answer(int* result, int value) {
  *result = value;
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) {
  return Machine{}.gpus > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuDriverGetVersion(int* version) { return answer(version, Machine{}.version); }
CUresult cuDeviceGetCount(int* count) { return answer(count, Machine{}.gpus); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return answer(device, ordinal); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  const int capability = Machine{}.capability;
  return answer(value, which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? capability / 10
                                                                             : capability % 10);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
