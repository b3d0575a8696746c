// Capturing launches in a CUDA graph. The driver is found at run time, as pto itself finds it.
#include <dlfcn.h>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  INFO(name);
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  REQUIRE(driver != nullptr);
  void* function = dlsym(driver, name);
  REQUIRE(function != nullptr);
  const int status = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  REQUIRE(status == 0);
}

DEVICE_TEST("a captured ce_hvp replays with new logits and a new count", "[runtime]") {
  if (!device.name().starts_with("cuda:")) skip("only a GPU has graphs");
  const Stream stream{device};
  const Values u = normal(32, 1);
  const auto tangent = tensor_of<FP32>(device, {4, 8}, u);
  const Tensor<FP32> logits{device, {4, 8}};
  const Tensor<FP32> out{device, {4, 8}};
  const Tensor<INT64> labels{device, {4}};
  kernels::ce_hvp(stream, logits, tangent, labels, out);
  out.fill(7);

  void* context = nullptr;
  call_driver("cuStreamGetCtx", stream.native_handle(), &context);
  call_driver("cuCtxPushCurrent_v2", context);
  // In this mode anything that waits for the device breaks the capture.
  constexpr int kGlobalCapture = 0;
  void* graph = nullptr;
  void* executable = nullptr;
  call_driver("cuStreamBeginCapture_v2", stream.native_handle(), kGlobalCapture);
  CHECK_NOTHROW(kernels::ce_hvp(stream, logits, tangent, labels, out));
  call_driver("cuStreamEndCapture", stream.native_handle(), &graph);
  call_driver("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  CHECK(is_equal(out, 7));

  for (const int counted : {3, 1}) {
    const Values x = normal(32, 10 + counted);
    logits.assign(x);
    labels.slice(0, counted, 4).fill(-100);
    call_driver("cuGraphLaunch", executable, stream.native_handle());
    stream.synchronize();
    Values want = host_hvp(x, u, 8, 1.0 / counted);
    std::fill(want.begin() + (8 * counted), want.end(), 0);
    CHECK(is_close(out, want, 1e-6));
  }
  call_driver("cuGraphExecDestroy", executable);
  call_driver("cuGraphDestroy", graph);
  call_driver("cuCtxPopCurrent_v2", &context);
}

}  // namespace
}  // namespace pto::test
