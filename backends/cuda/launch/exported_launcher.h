#include <cuda.h>

/* The kernel, loaded in one context, which must be current wherever this is used. */
typedef struct NAME_module {
  CUmodule code;
  CUfunction function;
  int64_t* fault; /* A state, three unused words, the failed check's number and its values. */
  int multiprocessors;
  int resident_blocks;
} NAME_module;

static inline pto_status NAME_driver_failed(CUresult result, const char* action, pto_error* error) {
  const char* reason = NULL;
  cuGetErrorString(result, &reason);
  if (error != NULL)
    snprintf(error->message, sizeof error->message, "pto: NAME: CUDA could not %s: %s (error %d)",
             action, reason != NULL ? reason : "unknown error", (int)result);
  return result == CUDA_ERROR_OUT_OF_MEMORY ? PTO_OUT_OF_MEMORY : PTO_DEVICE_ERROR;
}

/* Wait for its launches first. */
static inline void NAME_unload(NAME_module* module) {
  if (module->code != NULL) cuModuleUnload(module->code);
  if (module->fault != NULL) cuMemFreeHost(module->fault);
  memset(module, 0, sizeof *module);
}

static inline pto_status NAME_load(NAME_module* module, const char* cubin_path, pto_error* error) {
  const size_t fault_bytes = 11 * sizeof(int64_t);
  void* fault = NULL;
  CUdevice device = 0;
  int major = 0, minor = 0;
  CUresult failed = cuCtxGetDevice(&device);
  memset(module, 0, sizeof *module);
  if (failed) return NAME_driver_failed(failed, "find a current context", error);
  cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  cuDeviceGetAttribute(&module->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  if (10 * major + minor != NAME_compute_capability)
    return NAME_fail(error, PTO_DEVICE_ERROR,
                     "pto: NAME: this GPU is sm_{}, but it was exported for sm_{}",
                     10 * major + minor, NAME_compute_capability);

  failed = cuModuleLoad(&module->code, cubin_path);
  if (!failed) failed = cuModuleGetFunction(&module->function, module->code, NAME_entry);
  if (!failed)
    failed = cuFuncSetAttribute(module->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                NAME_shared_bytes);
  if (!failed && NAME_is_persistent)
    failed = cuOccupancyMaxActiveBlocksPerMultiprocessor(&module->resident_blocks, module->function,
                                                         NAME_threads, NAME_shared_bytes);
  if (!failed) failed = cuMemHostAlloc(&fault, fault_bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  if (failed) {
    NAME_unload(module);
    return NAME_driver_failed(failed, "load the cubin that was exported with this header", error);
  }
  module->fault = (int64_t*)memset(fault, 0, fault_bytes);
  return PTO_OK;
}

/* Waits for the stream, and reports the first check that failed since the last call. A module has
   one record of that, so give each stream a module of its own. */
static inline pto_status NAME_wait(const NAME_module* module, CUstream stream, pto_error* error) {
  const int64_t complete = 2;
  const CUresult failed = cuStreamSynchronize(stream);
  if (failed) return NAME_driver_failed(failed, "finish the queued work", error);
  if (module->fault == NULL || module->fault[0] != complete) return PTO_OK;
  NAME_report(error, PTO_FAILED_CHECK, NAME_faults[module->fault[4]], module->fault + 5, 6);
  module->fault[0] = 0;
  return PTO_FAILED_CHECK;
}

/* False if the tensor is beyond the copy engine; the kernel then loads it by hand. */
static inline bool NAME_encode_map(CUtensorMap* map, const int64_t* fields) {
  const int64_t bytes = fields[1], swizzle = fields[2];
  const cuuint32_t box[5] = {(cuuint32_t)(swizzle / bytes), (cuuint32_t)fields[3], 1, 1, 1};
  const cuuint32_t steps[5] = {1, 1, 1, 1, 1};
  const CUtensorMapDataType types[] = {CU_TENSOR_MAP_DATA_TYPE_UINT8,
                                       CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                       CU_TENSOR_MAP_DATA_TYPE_UINT32};
  const CUtensorMapSwizzle swizzles[] = {CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B,
                                         CU_TENSOR_MAP_SWIZZLE_128B};
  cuuint64_t sizes[5], strides[5];
  for (int k = 0; k < 5; ++k) {
    sizes[k] = (cuuint64_t)fields[4 + 2 * k];
    strides[k] = (cuuint64_t)fields[5 + 2 * k] * (cuuint64_t)bytes;
    if (sizes[k] == 0 || sizes[k] > (cuuint64_t)1 << 30 || strides[k] >= (cuuint64_t)1 << 40)
      return false;
  }
  return cuTensorMapEncodeTiled(map, types[bytes / 2], 5, (void*)(intptr_t)fields[0], sizes,
                                strides + 1, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                swizzles[swizzle / 64], CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

static inline int64_t NAME_least(int64_t a, int64_t b) { return a < b ? a : b; }

/* A crew is the blocks of one group, or one block with all its groups. */
static inline int64_t NAME_count_crews(const NAME_module* module, const int64_t* words) {
  const int64_t filling = (int64_t)NAME_blocks_to_fill * module->multiprocessors / NAME_blocks;
  const int64_t iterations = NAME_iterations(words);
  const int64_t workspace = NAME_workspace_per_group(words) * NAME_groups;
  int64_t crews = iterations < 0 ? filling : (iterations - 1) / NAME_groups + 1;
  if (NAME_is_persistent)
    crews = NAME_least(crews, (int64_t)module->resident_blocks * module->multiprocessors);
  if (workspace > 0)
    crews = NAME_least(NAME_least(crews, filling), NAME_workspace_budget / workspace);
  return crews < 1 ? 1 : NAME_least(crews, INT32_MAX / NAME_blocks);
}

static inline pto_status NAME_run(const NAME_module* module, CUstream stream, const int64_t* words,
                                  pto_error* error) {
  /* The fault record, four unused words, the workspace, its bytes for each group, the words. */
  int64_t launch[7 + NAME_word_count] = {0};
  /* On a 64-byte boundary, a bit for each usable map, and 64 bytes later the maps. */
  uint64_t storage[16 + 16 * NAME_map_count] = {0};
  uint64_t* const maps = storage + (64 - (uintptr_t)storage % 64) / 8;
  int64_t fields[NAME_map_count + 1][14];
  void* parameters[] = {launch, maps};
  CUdeviceptr workspace = 0;
  CUresult failed = CUDA_SUCCESS;
  if (module == NULL || module->function == NULL)
    return NAME_fail(error, PTO_BAD_ARGUMENT, "pto: NAME: the module is not loaded; call NAME_load",
                     0, 0);

  const int64_t crews = NAME_count_crews(module, words);
  launch[0] = (int64_t)(intptr_t)module->fault;
  launch[6] = NAME_workspace_per_group(words);
  if (launch[6] > 0)
    failed = cuMemAllocAsync(&workspace, (size_t)(launch[6] * crews * NAME_groups), stream);
  if (failed) return NAME_driver_failed(failed, "allocate a workspace", error);
  launch[5] = (int64_t)workspace;
  memcpy(launch + 7, words, NAME_word_count * sizeof *words);
  NAME_describe_maps(words, fields);
  for (int k = 0; k != NAME_map_count; ++k)
    if (NAME_encode_map((CUtensorMap*)(void*)(maps + 8 + 16 * k), fields[k]))
      maps[0] |= (uint64_t)1 << k;

  failed = cuLaunchKernel(module->function, (unsigned)(crews * NAME_blocks), 1, 1, NAME_threads, 1,
                          1, NAME_shared_bytes, stream, parameters, NULL);
  if (workspace != 0) cuMemFreeAsync(workspace, stream);
  return failed ? NAME_driver_failed(failed, "launch the kernel", error) : PTO_OK;
}
