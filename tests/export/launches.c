/* What a GPU export asks of the driver. The functions here watch that, and
   tests/support/fake_driver has the others, so nothing is computed. */
#include <stdlib.h>

#include "softmax.h"
#include "weigh.h"

/* After the headers that it needs. */
#include "check.h"

/* In order, 'a' for an allocation, 'f' for its release and a digit for the launch of that stage. */
static char calls[64];
/* The call of this number goes wrong. */
static int failing_call = -1;
static int stream_object;
static const CUstream kStream = (CUstream)&stream_object;
static const CUdeviceptr kMemory = 1 << 20;

static char cubin[4 << 20];
static size_t cubin_bytes;
/* What each stage was last launched with. */
static weigh_launch_record records[weigh_stage_count];

static CUresult note(char call, CUstream stream) {
  const int number = (int)strlen(calls);
  calls[number] = call;
  CHECK(stream == kStream);
  return number == failing_call ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuDeviceGet(device, 0); }

CUresult cuMemFreeHost(void* memory) {
  (void)memory;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  FILE* const file = fopen(path, "rb");
  cubin_bytes = fread(cubin, 1, sizeof cubin, file);
  fclose(file);
  *module = (CUmodule)cubin;
  return CUDA_SUCCESS;
}

/* A function is its name, which ends in its stage's number. */
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  char section[64];
  const size_t bytes = (size_t)sprintf(section, ".text.%s", name) + 1;
  *function = (CUfunction)name;
  for (size_t at = 0; at + bytes <= cubin_bytes; ++at)
    if (memcmp((const char*)module + at, section, bytes) == 0) return CUDA_SUCCESS;
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  CHECK(bytes > 0);
  *address = kMemory;
  return note('a', stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  CHECK(address == kMemory);
  return note('f', stream);
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads_x,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  const int stage = atoi(strrchr((const char*)function, '_') + 1);
  (void)shared_bytes, (void)extra;
  CHECK(x * y * z > 0 && threads_x * threads_y * threads_z > 0);
  memcpy(&records[stage], parameters[0], sizeof records[stage]);
  return note((char)('0' + stage), stream);
}

/* With addresses that are aligned and far apart. */
static pto_tensor tensor(int number, int rank, int64_t first, int64_t second) {
  const pto_tensor described = {(void*)((intptr_t)number << 32),
                                PTO_FP32,
                                rank,
                                {first, second},
                                {rank == 1 ? 1 : second, 1}};
  return described;
}

static weigh_module weigh_code;

static pto_status weigh_rows(int64_t rows) {
  const pto_tensor in = tensor(1, 2, rows, 64), weights = tensor(2, 1, 8, 0),
                   out = tensor(3, 2, rows, 64), sums = tensor(4, 1, 64, 0);
  memset(calls, 0, sizeof calls);
  return weigh(&weigh_code, kStream, &in, &weights, &out, &sums, &error);
}

static void test_one_launch(void) {
  const pto_tensor in = tensor(1, 2, 5, 1000), out = tensor(2, 2, 5, 1000);
  softmax_module code;
  CHECK(softmax_load(&code, "softmax.cubin", &error) == PTO_OK);
  CHECK(softmax(&code, kStream, &in, NULL, 1, &out, &error) == PTO_OK && strcmp(calls, "0") == 0);
  softmax_unload(&code);
}

static void test_stages(void) {
  REFUSED(weigh_load(&weigh_code, "gemm.cubin", &error), PTO_DEVICE_ERROR, "with this header");
  REFUSED(weigh_rows(5), PTO_BAD_ARGUMENT, "not loaded");
  CHECK(weigh_load(&weigh_code, "weigh.cubin", &error) == PTO_OK);
  /* The weights, the rows, and then what suits the number of partial totals. */
  CHECK(weigh_rows(0) == PTO_OK && strcmp(calls, "a01f") == 0);
  CHECK(weigh_rows(5) == PTO_OK && strcmp(calls, "a012f") == 0);
  CHECK(weigh_rows(100) == PTO_OK && strcmp(calls, "a014f") == 0);
  CHECK(weigh_rows(20000) == PTO_OK && strcmp(calls, "a0157f") == 0);

  /* As if the kernel's own check had failed, which is in the second stage. */
  int check = 0;
  while (strstr(weigh_faults[1][check], "too large") == NULL) ++check;
  const weigh_launch_fault fault = {weigh_launch_has_fault, records[1].origin, check, {77}};
  *records[1].fault = fault;
  REFUSED(weigh_wait(&weigh_code, kStream, &error), PTO_FAILED_CHECK, "row 77 is too large");

  failing_call = 0;
  REFUSED(weigh_rows(5), PTO_OUT_OF_MEMORY, "allocate temporary tensors");
  CHECK(strcmp(calls, "a") == 0);
  failing_call = 2;
  REFUSED(weigh_rows(5), PTO_OUT_OF_MEMORY, "launch the kernel");
  CHECK(strcmp(calls, "a01f") == 0);
}

int main(void) {
  test_one_launch();
  test_stages();
  return failures > 0;
}
