typedef struct NAME_stage_code {
  const char* symbol;
  pto_launch_plan plan;
  int64_t (*count_iterations)(const int64_t* words); /* -1 if only the kernel can tell. */
} NAME_stage_code;

/* The exporter defines this below. */
static inline const NAME_stage_code* NAME_code_of_stage(int stage);

typedef struct NAME_loaded_stage {
  CUfunction function;
  int resident_blocks;
} NAME_loaded_stage;

/* The kernel, loaded in one context, which must be current wherever this is used. */
typedef struct NAME_module {
  CUmodule code;
  CUfunction function; /* Of the first stage, once all are loaded. */
  pto_launch_fault* fault;
  int multiprocessors;
  NAME_loaded_stage stages[NAME_stage_count];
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

static inline CUresult NAME_load_stage(NAME_loaded_stage* loaded, CUmodule cubin,
                                       const NAME_stage_code* code) {
  const pto_launch_plan* const plan = &code->plan;
  CUresult failed = cuModuleGetFunction(&loaded->function, cubin, code->symbol);
  if (!failed)
    failed = cuFuncSetAttribute(loaded->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                pto_launch_shared_bytes(plan, plan->most_stages));
  if (!failed && (plan->must_be_resident || plan->stage_bytes > 0))
    failed = cuOccupancyMaxActiveBlocksPerMultiprocessor(&loaded->resident_blocks, loaded->function,
                                                         plan->threads,
                                                         pto_launch_shared_bytes(plan, 2));
  return failed;
}

static inline pto_status NAME_load(NAME_module* module, const char* cubin_path, pto_error* error) {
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
  for (int stage = 0; stage < NAME_stage_count && !failed; ++stage)
    failed = NAME_load_stage(&module->stages[stage], module->code, NAME_code_of_stage(stage));
  if (!failed) failed = cuMemHostAlloc(&fault, sizeof(pto_launch_fault), CU_MEMHOSTALLOC_DEVICEMAP);
  if (failed) {
    NAME_unload(module);
    return NAME_driver_failed(failed, "load the cubin that was exported with this header", error);
  }
  module->function = module->stages[0].function;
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
  const char* const* const faults = (const char* const*)module->fault->origin.kernel;
  NAME_report(error, PTO_FAILED_CHECK, faults[module->fault->check], values);
  module->fault->state = pto_launch_no_fault;
  return PTO_FAILED_CHECK;
}

/* Memory that is taken and returned in a stream's order. */
typedef struct NAME_borrowed_memory {
  CUdeviceptr address;
  bool is_pooled;
} NAME_borrowed_memory;

static inline CUresult NAME_borrow_memory(NAME_borrowed_memory* memory, size_t bytes,
                                          CUstream stream) {
  memory->address = 0;
  const CUresult failed =
      bytes > 0 ? cuMemAllocAsync(&memory->address, bytes, stream) : CUDA_SUCCESS;
  memory->is_pooled = failed != CUDA_ERROR_NOT_SUPPORTED;
  return memory->is_pooled ? failed : cuMemAlloc(&memory->address, bytes);
}

static inline void NAME_return_memory(const NAME_borrowed_memory* memory, CUstream stream) {
  if (!memory->is_pooled) {
    cuStreamSynchronize(stream);
    cuMemFree(memory->address);
  } else if (memory->address != 0) {
    cuMemFreeAsync(memory->address, stream);
  }
}

static inline pto_status NAME_run_stage(const NAME_module* module, CUstream stream, int stage,
                                        const int64_t* words, pto_error* error) {
  const NAME_stage_code* const code = NAME_code_of_stage(stage);
  const NAME_loaded_stage* const loaded = &module->stages[stage];
  const pto_launch_plan* const plan = &code->plan;
  /* Each stage numbers its own checks. */
  const pto_launch_origin origin = {NAME_faults[stage], NULL, 0};
  struct {
    pto_launch_record record;
    int64_t words[NAME_word_count];
  } launch;
  uint64_t maps[pto_launch_map_words * (1 + NAME_map_count)];

  const pto_launch_size size = pto_launch_measure(
      plan, module->multiprocessors, loaded->resident_blocks, code->count_iterations(words), words);
  NAME_borrowed_memory workspace;
  CUresult failed = NAME_borrow_memory(&workspace, (size_t)size.bytes, stream);
  if (failed) return NAME_driver_failed(failed, "allocate a workspace", error);

  launch.record =
      pto_launch_fill_record(module->fault, origin, &size, (void*)(uintptr_t)workspace.address);
  memcpy(launch.words, words, sizeof launch.words);
  void* parameters[] = {&launch, pto_launch_encode_maps(cuTensorMapEncodeTiled, plan, words, maps)};
  failed = cuLaunchKernel(loaded->function, (unsigned)(size.crews * plan->blocks), 1, 1,
                          (unsigned)plan->threads, 1, 1, (unsigned)size.shared_bytes, stream,
                          parameters, NULL);
  NAME_return_memory(&workspace, stream);
  return failed ? NAME_driver_failed(failed, "launch the kernel", error) : PTO_OK;
}

static inline pto_status NAME_run(const NAME_module* module, CUstream stream, int64_t* words,
                                  pto_error* error) {
  if (module == NULL || module->function == NULL)
    return NAME_fail(error, PTO_BAD_ARGUMENT, "pto: NAME: the module is not loaded; call NAME_load",
                     0, 0);
  NAME_borrowed_memory temporaries;
  const CUresult failed =
      NAME_borrow_memory(&temporaries, (size_t)NAME_place_temporaries(words, 0), stream);
  if (failed) return NAME_driver_failed(failed, "allocate temporary tensors", error);
  NAME_place_temporaries(words, temporaries.address);

  pto_status status = PTO_OK;
  for (int stage = 0; stage < NAME_stage_count && status == PTO_OK; ++stage)
    if (NAME_stage_runs(stage, words)) status = NAME_run_stage(module, stream, stage, words, error);
  NAME_return_memory(&temporaries, stream);
  return status;
}
