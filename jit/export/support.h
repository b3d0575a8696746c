#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* These types are the same in every exported header. */
#ifndef PTO_EXPORTED_TYPES
#define PTO_EXPORTED_TYPES

typedef enum pto_dtype {
  PTO_FP64 = 1,
  PTO_FP32,
  PTO_FP16,
  PTO_BF16,
  PTO_INT8,
  PTO_UINT8,
  PTO_INT32,
  PTO_INT64,
  PTO_BOOL
} pto_dtype;

typedef struct pto_tensor {
  void* data;
  pto_dtype dtype;
  int rank;
  int64_t shape[5];
  int64_t strides[5]; /* In elements. */
} pto_tensor;

typedef enum pto_status {
  PTO_OK,
  PTO_BAD_ARGUMENT, /* Nothing was written. */
  PTO_FAILED_CHECK, /* Part of the output may have been. */
  PTO_OUT_OF_MEMORY,
  PTO_DEVICE_ERROR
} pto_status;

typedef struct pto_error {
  char message[512];
} pto_error;

#endif

/* Apart from the rest, since a header that lacks them may have been included first. */
#define PTO_FP8_E4M3 ((pto_dtype)10)
#define PTO_FP8_E5M2 ((pto_dtype)11)

/* Puts `values` in place of the `{}`s of `text`, where `{{` stands for a brace. `error` may be
 * null. */
static inline pto_status NAME_report(pto_error* error, pto_status status, const char* text,
                                     const int64_t* values) {
  const size_t longest_number = 21;
  size_t length = 0;
  if (error == NULL) return status;
  for (; *text != '\0' && length + longest_number < sizeof error->message; ++text) {
    if (text[0] == '{' && text[1] == '}') {
      length +=
          (size_t)snprintf(error->message + length, longest_number, "%lld", (long long)*values++);
      ++text;
    } else {
      error->message[length++] = *text;
      if (text[0] == '{' && text[1] == '{') ++text;
    }
  }
  error->message[length] = '\0';
  return status;
}

static inline pto_status NAME_fail(pto_error* error, pto_status status, const char* text,
                                   int64_t first, int64_t second) {
  const int64_t values[] = {first, second};
  return NAME_report(error, status, text, values);
}

static inline bool NAME_is_empty(const pto_tensor* tensor) {
  for (int axis = 0; axis < tensor->rank; ++axis)
    if (tensor->shape[axis] == 0) return true;
  return false;
}

/* A larger count could overflow a size in bytes. */
static inline bool NAME_is_countable(const pto_tensor* tensor) {
  double count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis)
    if (tensor->shape[axis] > 0) count *= (double)tensor->shape[axis];
  return count <= (double)((int64_t)1 << 56);
}

static inline uint64_t NAME_step(const pto_tensor* tensor, int axis) {
  const int64_t stride = tensor->strides[axis];
  return stride < 0 ? 0 - (uint64_t)stride : (uint64_t)stride;
}

/* False if each axis steps over all that the axes of smaller stride cover. */
static inline bool NAME_may_repeat(const pto_tensor* tensor) {
  for (int axis = 0; axis < tensor->rank && !NAME_is_empty(tensor); ++axis) {
    uint64_t covered = 0;
    for (int inner = 0; inner < tensor->rank; ++inner)
      if (inner != axis && NAME_step(tensor, inner) <= NAME_step(tensor, axis))
        covered += NAME_step(tensor, inner) * (uint64_t)(tensor->shape[inner] - 1);
    if (tensor->shape[axis] > 1 && NAME_step(tensor, axis) <= covered) return true;
  }
  return false;
}

static inline bool NAME_is_same_view(const pto_tensor* a, const pto_tensor* b) {
  for (int axis = 0; axis < a->rank; ++axis)
    if (a->shape[axis] != b->shape[axis] ||
        (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]))
      return false;
  return a->data == b->data;
}

/* The address of the tensor's lowest byte, or the one past its highest. */
static inline uint64_t NAME_edge(const pto_tensor* tensor, uint64_t bytes, bool is_high) {
  uint64_t address = (uintptr_t)tensor->data + (is_high ? bytes : 0);
  for (int axis = 0; axis < tensor->rank; ++axis)
    if ((tensor->strides[axis] > 0) == is_high)
      address += (uint64_t)tensor->strides[axis] * (uint64_t)(tensor->shape[axis] - 1) * bytes;
  return address;
}

static inline bool NAME_lie_apart(const pto_tensor* a, uint64_t a_bytes, const pto_tensor* b,
                                  uint64_t b_bytes) {
  return NAME_is_empty(a) || NAME_is_empty(b) ||
         NAME_edge(a, a_bytes, true) <= NAME_edge(b, b_bytes, false) ||
         NAME_edge(b, b_bytes, true) <= NAME_edge(a, a_bytes, false);
}
