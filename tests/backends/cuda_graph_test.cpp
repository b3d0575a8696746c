// Capturing launches in a CUDA graph. The driver is found at run time, as pto itself finds it.
#include <dlfcn.h>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

template <class... Arguments>
int driver_status(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  REQUIRE(driver != nullptr);
  void* function = dlsym(driver, name);
  REQUIRE(function != nullptr);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  INFO(name);
  REQUIRE(driver_status(name, arguments...) == 0);
}

/// The launches that a function makes on a stream, captured and not run.
class Graph {
 public:
  Graph(const Stream& stream, const std::function<void()>& launch) : stream_(stream) {
    call_driver("cuStreamGetCtx", stream.native_handle(), &context_);
    call_driver("cuCtxPushCurrent_v2", context_);
    // In this mode anything that waits for the device breaks the capture.
    constexpr int kGlobalCapture = 0;
    call_driver("cuStreamBeginCapture_v2", stream.native_handle(), kGlobalCapture);
    CHECK_NOTHROW(launch());
    call_driver("cuStreamEndCapture", stream.native_handle(), &graph_);
    call_driver("cuGraphInstantiateWithFlags", &executable_, graph_, 0ULL);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    call_driver("cuGraphExecDestroy", executable_);
    call_driver("cuGraphDestroy", graph_);
    call_driver("cuCtxPopCurrent_v2", &context_);
  }

  void replay() const {
    call_driver("cuGraphLaunch", executable_, stream_.native_handle());
    stream_.synchronize();
  }

 private:
  Stream stream_;
  void* context_ = nullptr;
  void* graph_ = nullptr;
  void* executable_ = nullptr;
};

DEVICE_TEST("a captured loss and HVP replay with new logits and a new count", "[runtime]") {
  if (!device.name().starts_with("cuda:")) skip("only a GPU has graphs");
  const Stream stream{device};
  const Values u = normal(32, 1);
  const auto tangent = tensor_of<FP32>(device, {4, 8}, u);
  const Tensor<FP32> logits{device, {4, 8}};
  const Tensor<FP32> out{device, {4, 8}};
  const Tensor<FP32> loss{device, {1}};
  const Tensor<INT64> labels{device, {4}};
  const auto launch = [&] {
    kernels::cross_entropy(stream, logits, labels, loss, std::nullopt);
    kernels::ce_hvp(stream, logits, tangent, labels, out);
  };
  launch();
  out.fill(7);
  const Graph graph{stream, launch};
  CHECK(is_equal(out, 7));

  for (const Int counted : {3, 1}) {
    const Values x = normal(32, 10 + counted);
    logits.assign(x);
    labels.slice(0, counted, 4).fill(-100);
    graph.replay();
    const double share = 1 / static_cast<double>(counted);
    Values want = host_hvp(x, u, 8, share);
    std::fill(want.begin() + (8 * counted), want.end(), 0);
    CHECK(is_close(out, want, 1e-6));
    double mean = 0;
    for (Int row = 0; row < counted; ++row) mean -= std::log(host_softmax(x, 8)[8 * row]) * share;
    CHECK(is_close(loss, mean, 1e-5));
  }
}

DEVICE_TEST("a captured backward pass has workspace of its own on each replay", "[runtime]") {
  if (!device.name().starts_with("cuda:")) skip("only a GPU has graphs");
  const Stream stream{device};
  const auto x = filled<FP32>(device, {100, 8}, 1);
  const Tensor<FP32> grad_out{device, x.shape()}, grad_x{device, x.shape()};
  const Tensor<FP32> grad_weight{device, {8}};
  const auto launch = [&] {
    kernels::rms_norm_backward(stream, x, std::nullopt, grad_out, grad_x, grad_weight,
                               {.epsilon = 0});
  };
  launch();
  const Graph graph{stream, launch};
  for (const double upstream : {2, 3}) {
    grad_out.fill(upstream);
    graph.replay();
    CHECK(is_close(grad_weight, 100 * upstream, 1e-3));
  }
}

DEVICE_TEST("a launch that the driver refuses throws, and the next one runs", "[runtime]") {
  if (!device.name().starts_with("cuda:")) skip("only a GPU has a driver");
  const auto increment =
      kernel("increment", [](InOut<FP32, 8> x) { store(load<1, 8>(x, {0}) + 1, {0}, x); });
  const Tensor<FP32> x{device, {8}};
  increment(device, x);
  const Stream stream{device};
  void* context = nullptr;
  REQUIRE(driver_status("cuStreamGetCtx", stream.native_handle(), &context) == 0);
  REQUIRE(driver_status("cuCtxPushCurrent_v2", context) == 0);

  // The default stream takes no work while a stream that it would wait for is being captured.
  constexpr int kGlobalCapture = 0;
  CHECK(driver_status("cuStreamBeginCapture_v2", stream.native_handle(), kGlobalCapture) == 0);
  CHECK(throws([&] { increment(device, x); }, {"launch a kernel"}));
  void* graph = nullptr;
  CHECK(driver_status("cuStreamEndCapture", stream.native_handle(), &graph) != 0);
  CHECK(driver_status("cuCtxPopCurrent_v2", &context) == 0);

  increment(device, x);
  CHECK(is_equal(x, 2));
}

DEVICE_TEST("destroying a kernel does not break a capture", "[runtime]") {
  if (!device.name().starts_with("cuda:")) skip("only a GPU has graphs");
  const Stream stream{device};
  const Tensor<FP32> x{device, {1, 4}};
  std::optional doomed{
      kernel("doomed", [](Out<FP32, 1, 4> out) { check(false, "late"), write(1, {0, 0}, out); })};
  kernels::softmax(stream, x, x);
  x.fill(0);
  (*doomed)(stream, x);
  const Graph graph{stream, [&] {
                      doomed.reset();
                      kernels::softmax(stream, x, x);
                    }};
  CHECK(throws([&] { device.synchronize(); }, {"'doomed'", "late"}));
  graph.replay();
  CHECK(is_equal(x, 0.25));
}

}  // namespace
}  // namespace pto::test
