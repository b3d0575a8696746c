/* The exporter defines these two below. */
static inline pto_launch_plan NAME_plan(void);
/* Of the grid; -1 if only the kernel can tell. */
static inline int64_t NAME_iterations(const int64_t* words);

/* The kernel, loaded in one context, which must be current wherever this is used. */
typedef struct NAME_module {
  CUmodule code;
  CUfunction function;
  pto_launch_fault* fault;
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
  const pto_launch_plan plan = NAME_plan();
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
                                pto_launch_shared_bytes(&plan, plan.most_stages));
  if (!failed && (plan.must_be_resident || plan.stage_bytes > 0))
    failed = cuOccupancyMaxActiveBlocksPerMultiprocessor(&module->resident_blocks, module->function,
                                                         plan.threads,
                                                         pto_launch_shared_bytes(&plan, 2));
  if (!failed) failed = cuMemHostAlloc(&fault, sizeof(pto_launch_fault), CU_MEMHOSTALLOC_DEVICEMAP);
  if (failed) {
    NAME_unload(module);
    return NAME_driver_failed(failed, "load the cubin that was exported with this header", error);
  }
  module->fault = (pto_launch_fault*)memset(fault, 0, sizeof(pto_launch_fault));
  return PTO_OK;
}

/* Waits for the stream, and reports the first check that failed since the last call. A module has
   one record of that, so give each stream a module of its own. */
static inline pto_status NAME_wait(const NAME_module* module, CUstream stream, pto_error* error) {
  int64_t values[6];
  const CUresult failed = cuStreamSynchronize(stream);
  if (failed) return NAME_driver_failed(failed, "finish the queued work", error);
  if (module->fault == NULL || module->fault->state != pto_launch_has_fault) return PTO_OK;
  memcpy(values, module->fault->values, sizeof values);
  NAME_report(error, PTO_FAILED_CHECK, NAME_faults[module->fault->check], values);
  module->fault->state = pto_launch_no_fault;
  return PTO_FAILED_CHECK;
}

static inline pto_status NAME_run(const NAME_module* module, CUstream stream, const int64_t* words,
                                  pto_error* error) {
  const pto_launch_plan plan = NAME_plan();
  const pto_launch_origin nowhere = {NULL, NULL, 0};
  struct {
    pto_launch_record record;
    int64_t words[NAME_word_count];
  } launch;
  uint64_t maps[pto_launch_map_words * (1 + NAME_map_count)];
  if (module == NULL || module->function == NULL)
    return NAME_fail(error, PTO_BAD_ARGUMENT, "pto: NAME: the module is not loaded; call NAME_load",
                     0, 0);

  const pto_launch_size size = pto_launch_measure(
      &plan, module->multiprocessors, module->resident_blocks, NAME_iterations(words), words);
  CUdeviceptr memory = 0;
  CUresult failed =
      size.bytes > 0 ? cuMemAllocAsync(&memory, (size_t)size.bytes, stream) : CUDA_SUCCESS;
  const bool has_pools = failed != CUDA_ERROR_NOT_SUPPORTED;
  if (!has_pools) failed = cuMemAlloc(&memory, (size_t)size.bytes);
  if (failed) return NAME_driver_failed(failed, "allocate a workspace", error);

  launch.record = pto_launch_fill_record(module->fault, nowhere, &size, (void*)(uintptr_t)memory);
  memcpy(launch.words, words, sizeof launch.words);
  void* parameters[] = {&launch,
                        pto_launch_encode_maps(cuTensorMapEncodeTiled, &plan, words, maps)};
  failed = cuLaunchKernel(module->function, (unsigned)(size.crews * plan.blocks), 1, 1,
                          (unsigned)plan.threads, 1, 1, (unsigned)size.shared_bytes, stream,
                          parameters, NULL);
  if (!has_pools) {
    cuStreamSynchronize(stream);
    cuMemFree(memory);
  } else if (memory != 0) {
    cuMemFreeAsync(memory, stream);
  }
  return failed ? NAME_driver_failed(failed, "launch the kernel", error) : PTO_OK;
}
