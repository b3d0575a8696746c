/* A tensor that passes from one stage to another. Its lines run along `unit_axis`, and start on
   multiples of `lanes` elements. */
typedef struct NAME_temporary_tensor {
  int element_bytes, lanes, rank, unit_axis;
  int64_t extents[5];
} NAME_temporary_tensor;

enum { NAME_temporary_alignment = 256 };

/* A size that wrapped could be allocated, and would then be overrun. */
static inline int64_t NAME_capped_product(int64_t a, int64_t b) {
  const int64_t most = (int64_t)1 << 56;
  return a > 0 && b > most / a ? most : a * b;
}

static inline int64_t NAME_next_multiple(int64_t size, int64_t factor) {
  return (size + factor - 1) / factor * factor;
}

/* Writes the tensor's address and strides at `words`. Returns the address of the next one. */
static inline uint64_t NAME_place_temporary(const NAME_temporary_tensor* tensor, uint64_t address,
                                            int64_t* words) {
  int64_t* const strides = words + 1;
  int64_t stride = NAME_next_multiple(tensor->extents[tensor->unit_axis], tensor->lanes);
  words[0] = (int64_t)address;
  strides[tensor->unit_axis] = 1;
  for (int axis = tensor->rank - 1; axis >= 0; --axis) {
    if (axis == tensor->unit_axis) continue;
    strides[axis] = stride;
    stride = NAME_capped_product(stride, tensor->extents[axis]);
  }
  return address + (uint64_t)NAME_next_multiple(NAME_capped_product(stride, tensor->element_bytes),
                                                NAME_temporary_alignment);
}
