#include <stdlib.h>
#ifdef _OPENMP
#include <omp.h>
#endif

typedef void (*NAME_segment)(void* captures, int64_t number);

/* A long row comes in segments, which the thread that has the row runs in order. */
static inline void NAME_spread(NAME_segment segment, void* captures, int64_t count) {
  for (int64_t number = 0; number < count; ++number) segment(captures, number);
}

#ifdef __cplusplus
extern "C"
#endif
    int64_t
    NAME_entry(const int64_t* words, void* scratch, int64_t scratch_bytes, int64_t part,
               int64_t parts, int64_t* fault, void (*spread)(NAME_segment, void*, int64_t));

static inline pto_status NAME_run_part(const int64_t* words, int part, int parts,
                                       pto_error* error) {
  const uintptr_t line = 64;
  int64_t fault[7] = {0};
  /* Given too little scratch, the entry only says how much it needs. */
  int64_t result = NAME_entry(words, NULL, 0, part, parts, fault, NAME_spread);
  if (result > 0) {
    char* const memory = (char*)malloc((size_t)result + line);
    if (memory == NULL)
      return NAME_fail(error, PTO_OUT_OF_MEMORY,
                       "pto: NAME: out of memory: each thread needs {} bytes for its tiles", result,
                       0);
    result = NAME_entry(words, memory + line - (uintptr_t)memory % line, result, part, parts, fault,
                        NAME_spread);
    free(memory);
  }
  return result == 0 ? PTO_OK
                     : NAME_report(error, PTO_FAILED_CHECK, NAME_faults[fault[0]], fault + 1, 6);
}

static inline pto_status NAME_run(const int64_t* words, pto_error* error) {
  if (!NAME_suits_processor)
    return NAME_fail(
        error, PTO_DEVICE_ERROR,
        "pto: NAME: this processor lacks " NAME_processor ", which it was exported for", 0, 0);
#ifdef _OPENMP
  pto_status first = PTO_OK;
#pragma omp parallel if (NAME_is_parallel)
  {
    pto_error own;
    const pto_status status =
        NAME_run_part(words, omp_get_thread_num(), omp_get_num_threads(), &own);
#pragma omp critical(NAME_failure)
    if (first == PTO_OK && status != PTO_OK) {
      first = status;
      if (error != NULL) *error = own;
    }
  }
  return first;
#else
  return NAME_run_part(words, 0, 1, error);
#endif
}
