/* Uses exported kernels and nothing else of pto. With ON_GPU they are cubins. */
#include <fenv.h>
#include <math.h>
#include <stdlib.h>

#include "flip.h"
#include "gemm.h"
#include "softmax.h"

static int failures;
static pto_error error;

#define CHECK(condition) \
  ((condition) ? 0       \
               : (++failures, printf("line %d: %s\n  %s\n", __LINE__, #condition, error.message)))
#define REFUSED(call, status, words) \
  CHECK((call) == (status) && strstr(error.message, words) != NULL)

#ifdef ON_GPU
static softmax_module softmax_code;
static gemm_module gemm_code;
static flip_module flip_code;

#define RUN(name, ...)                                                \
  ((status = name(&name##_code, NULL, __VA_ARGS__, &error)) != PTO_OK \
       ? status                                                       \
       : name##_wait(&name##_code, NULL, &error))
static pto_status status;

static void* allocate(size_t bytes) {
  CUdeviceptr memory = 0;
  CHECK(cuMemAllocManaged(&memory, bytes, CU_MEM_ATTACH_GLOBAL) == CUDA_SUCCESS);
  return (void*)memory;
}

static void start(void) {
  CUdevice device;
  CUcontext context;
  CHECK(!cuInit(0) && !cuDeviceGet(&device, 0) && !cuDevicePrimaryCtxRetain(&context, device) &&
        !cuCtxSetCurrent(context));
  REFUSED(softmax_load(&softmax_code, "gemm.cubin", &error), PTO_DEVICE_ERROR, "with this header");
  CHECK(softmax_load(&softmax_code, "softmax.cubin", &error) == PTO_OK);
  CHECK(gemm_load(&gemm_code, "gemm.cubin", &error) == PTO_OK);
  CHECK(flip_load(&flip_code, "flip.cubin", &error) == PTO_OK);
}
#else
#define RUN(name, ...) name(__VA_ARGS__, &error)

static void* allocate(size_t bytes) { return malloc(bytes); }
static void start(void) {}
#endif

static pto_tensor matrix(pto_dtype dtype, size_t element_bytes, int rows, int cols) {
  const pto_tensor tensor = {
      allocate(element_bytes * rows * cols), dtype, 2, {rows, cols}, {cols, 1}};
  return tensor;
}

static void test_softmax(void) {
  enum { kRows = 37, kWidth = 1000 };
  const pto_tensor in = matrix(PTO_FP32, 4, kRows, kWidth),
                   out = matrix(PTO_FP32, 4, kRows, kWidth);
  float *x = (float*)in.data, *y = (float*)out.data;
  for (int k = 0; k < kRows * kWidth; ++k) x[k] = (float)(rand() % 64) / 8;
  CHECK(RUN(softmax, &in, NULL, 0.5F, &out) == PTO_OK);
  int wrong = 0;
  for (int row = 0; row < kRows; ++row, x += kWidth, y += kWidth) {
    double total = 0;
    for (int k = 0; k < kWidth; ++k) total += exp(0.5 * x[k]);
    for (int k = 0; k < kWidth; ++k) wrong += !(fabs(y[k] * total / exp(0.5 * x[k]) - 1) < 1e-5);
  }
  CHECK(wrong == 0);

  /* The caller's rounding mode changes nothing. */
  const pto_tensor upward = matrix(PTO_FP32, 4, kRows, kWidth);
  fesetround(FE_UPWARD);
  CHECK(RUN(softmax, &in, NULL, 0.5F, &upward) == PTO_OK && fegetround() == FE_UPWARD);
  fesetround(FE_TONEAREST);
  CHECK(memcmp(upward.data, out.data, 4 * kRows * kWidth) == 0);

  pto_tensor bad;
#define WITH(change, words) \
  (bad = out, bad.change, REFUSED(RUN(softmax, &in, NULL, 1, &bad), PTO_BAD_ARGUMENT, words))
  WITH(dtype = PTO_FP16, "argument 4 has another element type than FP32 [N, V]");
  WITH(rank = 3, "argument 4 has rank 3");
  WITH(shape[0] = 36, "argument 4 has the size 36 in dimension 0, but must have 37");
  WITH(strides[1] = 2, "argument 4 has the stride 2 in dimension 1, but was exported for 1");
  WITH(strides[0] = 0, "argument 4 is an output whose elements overlap");
  WITH(data = NULL, "its pointer is null");
  WITH(data = (char*)out.data + 1, "argument 4 starts 1 bytes past a multiple of");
  WITH(data = in.data, "argument 4 reaches into the memory of argument 1");
#ifdef ON_GPU
  WITH(data = (char*)out.data + 4, "argument 4 starts 4 bytes past a multiple of 16");
  WITH(strides[0] = 1001, "but was exported for multiples of 4");
#endif
  REFUSED(RUN(softmax, &in, &in, 1, &out), PTO_BAD_ARGUMENT, "argument 2 is present");
  bad = in;
  bad.shape[1] = 10000;
  REFUSED(RUN(softmax, &bad, NULL, 1, &out), PTO_BAD_ARGUMENT,
          "size 10000 in dimension 1, but was exported for 0 to");
}

static void test_gemm(void) {
  enum { kM = 150, kN = 200, kK = 208 };
  const pto_tensor a = matrix(PTO_INT8, 1, kM, kK), b = matrix(PTO_INT8, 1, kN, kK),
                   c = matrix(PTO_INT32, 4, kM, kN);
  int8_t *left = (int8_t*)a.data, *right = (int8_t*)b.data;
  for (int k = 0; k < kM * kK; ++k) left[k] = (int8_t)(rand() % 256 - 128);
  for (int k = 0; k < kN * kK; ++k) right[k] = (int8_t)(rand() % 256 - 128);
  CHECK(RUN(gemm, &a, &b, &c) == PTO_OK);
  int wrong = 0;
  for (int at = 0; at < kM * kN; ++at) {
    int32_t sum = 0;
    for (int k = 0; k < kK; ++k) sum += left[at / kN * kK + k] * right[at % kN * kK + k];
    wrong += ((int32_t*)c.data)[at] != sum;
  }
  CHECK(wrong == 0);
}

static void test_flip(void) {
  enum { kSide = 296 };
  const pto_tensor x = matrix(PTO_INT32, 4, kSide, kSide),
                   other = matrix(PTO_INT32, 4, kSide, kSide);
  int32_t* const elements = (int32_t*)x.data;
  for (int at = 0; at < kSide * kSide; ++at) elements[at] = at;
  REFUSED(RUN(flip, &x, 5, &x), PTO_FAILED_CHECK,
          "'{} pto_launch_{{': check: \"NAME\" */ 87615 is over 5, not {} (");
  REFUSED(RUN(flip, &x, 5, &other), PTO_BAD_ARGUMENT, "exported as the very same view");
  CHECK(RUN(flip, &x, 87615, &x) == PTO_OK);
  int wrong = 0;
  for (int at = 0; at < kSide * kSide; ++at)
    wrong += elements[at] != at % kSide * kSide + at / kSide + 1;
  CHECK(wrong == 0);
}

int main(void) {
  start();
  test_softmax();
  test_gemm();
  test_flip();
  return failures > 0;
}
