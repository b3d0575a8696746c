/* The function that a compiled CPU kernel exports, and how to call it. The JIT and exported headers
   both compile this file, after stdint.h and stdlib.h. */

typedef void (*pto_launch_segment)(void* captures, int64_t number);
/* Calls `segment` with each number below `count`, in any order and on any threads. */
typedef void (*pto_launch_spread)(pto_launch_segment segment, void* captures, int64_t count);

enum { pto_launch_finished = 0, pto_launch_faulted = -1 };

/* Runs share `part` of `parts` equal shares of the grid. Before doing anything, it returns the
   bytes of scratch that it needs if it was given fewer. `fault` gets a failed check's number and
   values. */
typedef int64_t pto_launch_entry(const int64_t* words, void* scratch, int64_t scratch_bytes,
                                 int64_t part, int64_t parts, int64_t fault[7],
                                 pto_launch_spread spread);

/* One thread's, which starts as zeros. Its owner frees `memory`. */
typedef struct pto_launch_scratch {
  void* memory;
  int64_t bytes; /* From the first cache line on. */
} pto_launch_scratch;

static inline void pto_launch_in_order(pto_launch_segment segment, void* captures, int64_t count) {
  for (int64_t number = 0; number < count; ++number) segment(captures, number);
}

/* Calls `entry`, with scratch grown as it asks. A positive result is the bytes that were not there.
 */
static inline int64_t pto_launch_part(pto_launch_entry* entry, const int64_t* words,
                                      pto_launch_scratch* scratch, int64_t part, int64_t parts,
                                      int64_t fault[7], pto_launch_spread spread) {
  const uintptr_t line = 64;
  for (;;) {
    const uintptr_t start = ((uintptr_t)scratch->memory + line - 1) / line * line;
    const int64_t result = entry(words, (void*)start, scratch->bytes, part, parts, fault, spread);
    if (result <= 0) return result;
    free(scratch->memory);
    scratch->memory = malloc((size_t)result + line);
    scratch->bytes = scratch->memory != NULL ? result : 0;
    if (scratch->memory == NULL) return result;
  }
}
