typedef struct NAME_stage_code {
  pto_launch_entry* entry;
  bool is_parallel;
} NAME_stage_code;

/* The exporter defines this below. */
static inline const NAME_stage_code* NAME_code_of_stage(int stage);

/* A long row comes in segments, which the thread that has the row runs in order. */
static inline pto_status NAME_run_part(int stage, const int64_t* words, int part, int parts,
                                       pto_error* error) {
  pto_launch_scratch scratch = {NULL, 0};
  int64_t fault[7] = {0};
  /* Threads differ in how they round and flush, and results must not. */
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  const int64_t result = pto_launch_part(NAME_code_of_stage(stage)->entry, words, &scratch, part,
                                         parts, fault, pto_launch_in_order);
  fesetenv(&callers);
  free(scratch.memory);
  if (result > 0)
    return NAME_fail(error, PTO_OUT_OF_MEMORY,
                     "pto: NAME: out of memory: each thread needs {} bytes for its tiles", result,
                     0);
  return result == pto_launch_finished
             ? PTO_OK
             : NAME_report(error, PTO_FAILED_CHECK, NAME_faults[stage][fault[0]], fault + 1);
}

static inline pto_status NAME_run_stage(int stage, const int64_t* words, pto_error* error) {
#ifdef _OPENMP
  pto_status first = PTO_OK;
#pragma omp parallel if (NAME_code_of_stage(stage)->is_parallel)
  {
    pto_error own;
    const pto_status status =
        NAME_run_part(stage, words, omp_get_thread_num(), omp_get_num_threads(), &own);
#pragma omp critical(NAME_failure)
    if (first == PTO_OK && status != PTO_OK) {
      first = status;
      if (error != NULL) *error = own;
    }
  }
  return first;
#else
  return NAME_run_part(stage, words, 0, 1, error);
#endif
}

static inline pto_status NAME_run(int64_t* words, pto_error* error) {
  if (!NAME_suits_processor)
    return NAME_fail(
        error, PTO_DEVICE_ERROR,
        "pto: NAME: this processor lacks " NAME_processor ", which it was exported for", 0, 0);
  const uint64_t bytes = NAME_place_temporaries(words, 0);
  void* const memory = bytes > 0 ? malloc((size_t)bytes + NAME_temporary_alignment) : NULL;
  if (bytes > 0 && memory == NULL)
    return NAME_fail(error, PTO_OUT_OF_MEMORY,
                     "pto: NAME: out of memory: its temporary tensors need {} bytes",
                     (int64_t)bytes, 0);
  NAME_place_temporaries(words,
                         (uint64_t)NAME_next_multiple((intptr_t)memory, NAME_temporary_alignment));

  pto_status status = PTO_OK;
  for (int stage = 0; stage < NAME_stage_count && status == PTO_OK; ++stage)
    if (NAME_stage_runs(stage, words)) status = NAME_run_stage(stage, words, error);
  free(memory);
  return status;
}
