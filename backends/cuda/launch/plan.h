/* How many blocks a launch takes, and the memory and tensor maps that go with them. The JIT and
   exported headers both compile this file, after record.h and cuda.h. */

/* A number, or if `word` is not negative that word of the launch. */
typedef struct pto_launch_number {
  int64_t number;
  int word;
} pto_launch_number;

/* A tile that each group keeps in the workspace. */
typedef struct pto_launch_tile {
  pto_launch_number rows, cols;
  int element_bytes;
} pto_launch_tile;

/* A tensor as TMA sees it, with its contiguous axis first. */
typedef struct pto_launch_map {
  int address_word, element_bytes, rounds_to_tf32, swizzle, lines;
  pto_launch_number sizes[5], strides[5];
} pto_launch_map;

/* All that the compiler decided. A crew is the blocks of one group, or one block with all its
   groups. */
typedef struct pto_launch_plan {
  int threads, shared_bytes;    /* Of a block. */
  int working_threads;          /* Those that are not producers. */
  int blocks, groups;           /* Of a crew. */
  int mail_bytes;               /* For a crew to exchange through. */
  int must_be_resident;         /* Whether crews stay, and share the grid. */
  int draws_tickets;            /* Whether they then count its iterations off in the mail. */
  int stage_bytes, most_stages; /* Of the loads that run ahead, which follow `shared_bytes`. */
  int tile_count, map_count;
  const pto_launch_tile* tiles;
  const pto_launch_map* maps;
} pto_launch_plan;

typedef struct pto_launch_size {
  int64_t crews, mail_bytes, workspace_per_group;
  int64_t bytes; /* Of temporary memory: the mail, which must be zeroed, then the workspace. */
  int shared_bytes;
} pto_launch_size;

static inline int64_t pto_launch_value(pto_launch_number number, const int64_t* words) {
  return number.word < 0 ? number.number : words[number.word];
}

static inline int64_t pto_launch_least(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int pto_launch_shared_bytes(const pto_launch_plan* plan, int stages) {
  return plan->shared_bytes + stages * plan->stage_bytes;
}

/* The fewer blocks a multiprocessor has, the further ahead each must load to keep memory busy. */
static inline int pto_launch_count_stages(const pto_launch_plan* plan, int64_t blocks) {
  const int64_t bytes_in_flight = 48 << 10;
  int stages = 2;
  while (stages < plan->most_stages &&
         blocks * (stages - 1) * plan->stage_bytes < bytes_in_flight &&
         blocks * pto_launch_shared_bytes(plan, 2 * stages) <= 4 * bytes_in_flight)
    stages *= 2;
  return stages;
}

/* `resident` is how many of its blocks a multiprocessor holds with two stages, and `iterations` is
   negative if only the kernel can tell. Crews loop over the grid, so their number only bears on
   speed and memory. */
static inline pto_launch_size pto_launch_measure(const pto_launch_plan* plan, int multiprocessors,
                                                 int resident, int64_t iterations,
                                                 const int64_t* words) {
  const int64_t busy_threads = 1024, workspace_budget = (int64_t)1 << 30;
  const int64_t filling =
      (busy_threads * multiprocessors - 1) / ((int64_t)plan->working_threads * plan->blocks) + 1;
  pto_launch_size size = {iterations < 0 ? filling : (iterations - 1) / plan->groups + 1, 0, 0, 0,
                          0};
  for (int k = 0; k < plan->tile_count; ++k) {
    const pto_launch_tile* tile = &plan->tiles[k];
    const int64_t rows = pto_launch_value(tile->rows, words);
    const int64_t row_bytes = pto_launch_value(tile->cols, words) * tile->element_bytes;
    /* A size that wrapped could be allocated, and would then be overrun. */
    const int64_t room = ((int64_t)1 << 52) - size.workspace_per_group;
    size.workspace_per_group +=
        rows > 0 && row_bytes > room / rows ? room : (rows * row_bytes + 15) / 16 * 16;
  }
  const int64_t workspace = size.workspace_per_group * plan->groups;
  if (workspace > 0)
    size.crews =
        pto_launch_least(size.crews, pto_launch_least(filling, workspace_budget / workspace));
  if (plan->must_be_resident)
    size.crews = pto_launch_least(size.crews, (int64_t)resident * multiprocessors / plan->blocks);
  /* Even an empty grid has checks before it. */
  size.crews = size.crews < 1 ? 1 : pto_launch_least(size.crews, INT32_MAX / plan->blocks);
  size.mail_bytes = size.crews * plan->mail_bytes;
  if (plan->draws_tickets && (iterations < 0 || iterations > size.crews)) size.mail_bytes = 16;
  size.bytes = size.mail_bytes + size.crews * workspace;
  const int64_t neighbours =
      pto_launch_least(resident, (size.crews * plan->blocks - 1) / multiprocessors + 1);
  size.shared_bytes = pto_launch_shared_bytes(plan, pto_launch_count_stages(plan, neighbours));
  return size;
}

static inline pto_launch_record pto_launch_fill_record(pto_launch_fault* fault,
                                                       pto_launch_origin origin,
                                                       const pto_launch_size* size, void* memory) {
  const pto_launch_record record = {fault,
                                    origin,
                                    size->mail_bytes > 0 ? (unsigned long long*)memory : NULL,
                                    (char*)memory + size->mail_bytes,
                                    size->workspace_per_group,
                                    0};
  return record;
}

/* cuTensorMapEncodeTiled, which the JIT finds at run time. */
typedef CUresult (*pto_launch_encoder)(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*,
                                       const cuuint64_t*, const cuuint64_t*, const cuuint32_t*,
                                       const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,
                                       CUtensorMapL2promotion, CUtensorMapFloatOOBfill);

/* False if the tensor is beyond TMA; the kernel then loads it by hand. */
static inline bool pto_launch_encode_map(pto_launch_encoder encode, const pto_launch_map* map,
                                         const int64_t* words, uint64_t* encoded) {
  const cuuint32_t box[5] = {(cuuint32_t)(map->swizzle / map->element_bytes),
                             (cuuint32_t)map->lines, 1, 1, 1};
  const cuuint32_t steps[5] = {1, 1, 1, 1, 1};
  const CUtensorMapDataType types[] = {
      CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16, CU_TENSOR_MAP_DATA_TYPE_UINT32,
      CU_TENSOR_MAP_DATA_TYPE_TFLOAT32};
  const CUtensorMapSwizzle swizzles[] = {CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B,
                                         CU_TENSOR_MAP_SWIZZLE_128B};
  cuuint64_t sizes[5], strides[5];
  for (int k = 0; k < 5; ++k) {
    sizes[k] = (cuuint64_t)pto_launch_value(map->sizes[k], words);
    strides[k] =
        (cuuint64_t)pto_launch_value(map->strides[k], words) * (cuuint64_t)map->element_bytes;
    /* Coordinates are 32-bit, and a box may reach past the tensor. */
    if (sizes[k] == 0 || sizes[k] > (cuuint64_t)1 << 30 || strides[k] >= (cuuint64_t)1 << 40)
      return false;
  }
  return encode((CUtensorMap*)(void*)encoded, types[map->element_bytes / 2 + map->rounds_to_tf32],
                5, (void*)(intptr_t)words[map->address_word], sizes, strides + 1, box, steps,
                CU_TENSOR_MAP_INTERLEAVE_NONE, swizzles[map->swizzle / 64],
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

/* The kernel's second parameter takes this many words, and this many more for each map. */
enum { pto_launch_map_words = 16 };

/* Writes that parameter at the first 64-byte boundary of `storage`, and returns it: a bit for each
   usable map, and 64 bytes later the maps. */
static inline void* pto_launch_encode_maps(pto_launch_encoder encode, const pto_launch_plan* plan,
                                           const int64_t* words, uint64_t* storage) {
  uint64_t* const parameter = storage + (64 - (uintptr_t)storage % 64) / 8;
  parameter[0] = 0;
  for (int k = 0; k < plan->map_count; ++k)
    if (pto_launch_encode_map(encode, &plan->maps[k], words,
                              parameter + 8 + k * pto_launch_map_words))
      parameter[0] |= (uint64_t)1 << k;
  return parameter;
}
