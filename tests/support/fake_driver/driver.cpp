// Enough of libcuda to describe a machine. Nothing is
// computed. PTO_TEST_MACHINE holds the fields of `Machine`, and a launch prints its blocks. Every
// other function that pto imports does nothing, and succeeds.
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include <cuda.h>

namespace {

struct Machine {
  int version = 0, gpus = 0, capability = 0;
  int largest_cluster = 0, multiprocessors = 0, is_cooperative = 0, has_pools = 0;

  Machine() {
    std::istringstream{std::getenv("PTO_TEST_MACHINE")} >> version >> gpus >> capability >>
        largest_cluster >> multiprocessors >> is_cooperative >> has_pools;
  }
};

template <class T>
CUresult answer(T* result, T value) {
  *result = value;
  return CUDA_SUCCESS;
}

int attribute_of(const Machine& machine, CUdevice_attribute which) {
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return machine.capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return machine.capability % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return machine.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return 227 << 10;
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH: return machine.largest_cluster > 1 ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: return machine.is_cooperative;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return machine.has_pools;
    default: return 0;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) {
  return Machine{}.gpus > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
/// NVRTC asks for the driver's cache.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*which*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuDriverGetVersion(int* version) { return answer(version, Machine{}.version); }
CUresult cuDeviceGetCount(int* count) { return answer(count, Machine{}.gpus); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return answer(device, ordinal); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  return answer(value, attribute_of({}, which));
}

CUresult cuMemPoolCreate(CUmemoryPool* /*pool*/, const CUmemPoolProps* /*properties*/) {
  return Machine{}.has_pools != 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemAlloc(CUdeviceptr* pointer, std::size_t bytes) {
  static CUdeviceptr next = CUdeviceptr{1} << 40;
  *pointer = next;
  next += (bytes / 256 + 1) * 256;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** memory, std::size_t /*bytes*/, unsigned /*flags*/) {
  alignas(64) static char page[4096];
  return answer<void*>(memory, page);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction /*function*/,
                                                     int /*threads*/, std::size_t /*shared*/) {
  return answer(blocks, 1);
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction /*function*/,
                                      const CUlaunchConfig* config) {
  return answer(clusters,
                Machine{}.largest_cluster / static_cast<int>(config->attrs->value.clusterDim.x));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction /*function*/,
                          void** /*parameters*/, void** /*extra*/) {
  const bool is_team = config->numAttrs > 0 && config->attrs->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  std::printf("%u blocks%s;", config->gridDimX, is_team ? " together" : "");
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
