/* Uses exported kernels and nothing else of pto. With ON_GPU they are cubins. */
#include <fenv.h>
#include <math.h>
#include <stdlib.h>

#include "backward.h"
#include "flip.h"
#include "gemm.h"
#include "peaks.h"
#include "softmax.h"
#include "weigh.h"

/* After the headers that it needs. */
#include "check.h"

#ifdef ON_GPU
static softmax_module softmax_code;
static gemm_module gemm_code;
static flip_module flip_code;
static weigh_module weigh_code;
static peaks_module peaks_code;
static backward_module backward_code;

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
  CHECK(weigh_load(&weigh_code, "weigh.cubin", &error) == PTO_OK);
  CHECK(peaks_load(&peaks_code, "peaks.cubin", &error) == PTO_OK);
  CHECK(backward_load(&backward_code, "backward.cubin", &error) == PTO_OK);
}
#else
#define RUN(name, ...) name(__VA_ARGS__, &error)

static void* allocate(size_t bytes) { return malloc(bytes); }
static void start(void) {}
#endif

static pto_tensor matrix(pto_dtype dtype, size_t element_bytes, int rows, int cols) {
  const pto_tensor tensor = {rows * cols > 0 ? allocate(element_bytes * rows * cols) : NULL,
                             dtype,
                             2,
                             {rows, cols},
                             {cols, 1}};
  return tensor;
}

/* Of 32-bit elements, whose bytes start as a number that no result is. */
static pto_tensor vector(pto_dtype dtype, int size) {
  const pto_tensor tensor = {
      size > 0 ? memset(allocate(4 * size), 0x55, 4 * size) : NULL, dtype, 1, {size}, {1}};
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

/* The largest is 2. */
static pto_tensor make_weights(void) {
  enum { kCount = 200000 };
  const pto_tensor weights = vector(PTO_FP32, kCount);
  for (int k = 0; k < kCount; ++k) ((float*)weights.data)[k] = k == 123456 ? 2 : 1;
  return weights;
}

static void test_weigh(const pto_tensor* weights, int rows, int width) {
  const pto_tensor in = matrix(PTO_FP32, 4, rows, width), out = matrix(PTO_FP32, 4, rows, width),
                   sums = vector(PTO_FP32, width);
  float *x = (float*)in.data, *y = (float*)out.data;
  /* Their sums are exact in any order. */
  for (int at = 0; at < rows * width; ++at) x[at] = (float)(rand() % 8 - 3);
  CHECK(RUN(weigh, &in, weights, &out, &sums) == PTO_OK);
  int wrong = 0;
  for (int col = 0; col < width; ++col) {
    float sum = 0;
    for (int at = col; at < rows * width; at += width) {
      wrong += y[at] != 2 * x[at];
      sum += 2 * x[at];
    }
    wrong += ((float*)sums.data)[col] != sum;
  }
  if (wrong > 0) printf("with %d rows of %d:\n", rows, width);
  CHECK(wrong == 0);
}

static void test_stages(void) {
  /* The way that the stripes' totals are added up depends on the number of rows. */
  const int sizes[][2] = {{0, 64},  {3, 0},     {1, 64},    {5, 8},      {20, 60},    {100, 64},
                          {400, 4}, {2000, 64}, {20000, 8}, {200000, 4}, {1100000, 4}};
  const pto_tensor weights = make_weights();
  for (size_t k = 0; k < sizeof sizes / sizeof *sizes; ++k)
    test_weigh(&weights, sizes[k][0], sizes[k][1]);

  enum { kRows = 5000, kWidth = 64 };
  const pto_tensor in = matrix(PTO_FP32, 4, kRows, kWidth),
                   out = matrix(PTO_FP32, 4, kRows, kWidth), sums = vector(PTO_FP32, kWidth);
  float* const x = (float*)in.data;
  for (int at = 0; at < kRows * kWidth; ++at) x[at] = 1.F / (float)(at % 97 + 1);
#ifndef ON_GPU
  float launched[kWidth];
  FILE* const file = fopen("launched_sums.bin", "rb");
  CHECK(fread(launched, sizeof launched, 1, file) == 1 && fclose(file) == 0);
  CHECK(RUN(weigh, &in, &weights, &out, &sums) == PTO_OK);
  CHECK(memcmp(sums.data, launched, sizeof launched) == 0);
#endif
  x[4321 * kWidth] = 500;
  REFUSED(RUN(weigh, &in, &weights, &out, &sums), PTO_FAILED_CHECK, "row 4321 is too large");
}

static void test_peaks(void) {
  enum { kRows = 1000, kWidth = 100 };
  const pto_tensor in = matrix(PTO_INT32, 4, kRows, kWidth), out = vector(PTO_INT32, kWidth);
  for (int at = 0; at < kRows * kWidth; ++at) ((int32_t*)in.data)[at] = at;
  for (int quarters = 0; quarters <= 4; ++quarters) {
    CHECK(RUN(peaks, &in, (float)quarters / 4, &out) == PTO_OK);
    const int last_row = kRows * quarters / 4 - 1;
    int wrong = 0;
    for (int col = 0; col < kWidth; ++col)
      wrong += ((int32_t*)out.data)[col] != (quarters > 0 ? last_row * kWidth + col : INT32_MIN);
    CHECK(wrong == 0);
  }
}

static void test_derived(void) {
  enum { kRows = 300, kWidth = 64 };
  const pto_tensor x = matrix(PTO_FP32, 4, kRows, kWidth), w = vector(PTO_FP32, kWidth),
                   of_x = matrix(PTO_FP32, 4, kRows, kWidth), of_w = vector(PTO_FP32, kWidth);
  for (int at = 0; at < kRows * kWidth; ++at) {
    ((float*)x.data)[at] = (float)(at % kWidth % 5);
    ((float*)of_x.data)[at] = -1;
  }
  for (int col = 0; col < kWidth; ++col) ((float*)w.data)[col] = (float)col;
  /* x is its own cotangent. */
  CHECK(RUN(backward, &x, &w, &x, &of_x, &of_w) == PTO_OK);
  int wrong = 0;
  for (int at = 0; at < kRows * kWidth; ++at) {
    const int col = at % kWidth, value = col % 5;
    wrong += ((float*)of_x.data)[at] != (float)(at < kWidth ? 0 : 6 * value * value * col);
    wrong += ((float*)of_w.data)[col] != (float)((kRows - 1) * 3 * value * value * value);
  }
  CHECK(wrong == 0);
}

int main(void) {
  start();
  test_softmax();
  test_gemm();
  test_flip();
  test_stages();
  test_peaks();
  test_derived();
  return failures > 0;
}
