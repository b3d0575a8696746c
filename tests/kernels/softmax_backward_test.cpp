#include "tests/kernels/layers.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("softmax and log_softmax have the gradients that differences give", "[kernels]") {
  for_row_cases(device, [&]<class T>(T type, Int width) {
    const Dimensions shape{3, width};
    for (const bool is_log : {false, true}) {
      CAPTURE(is_log);
      const auto definition = [&](const Arrays& inputs) {
        Values y = host_softmax(inputs[0], width);
        if (is_log) std::ranges::transform(y, y.begin(), [](double p) { return std::log(p); });
        return y;
      };
      const Layer layer{definition,
                        {coarse_normal(3 * width, 1)},
                        coarse_normal(3 * width, 2),
                        2 * ulp(1, T::dtype)};
      layer.check(type, device, [&]<class U>(U, const Device& on) -> std::vector<Rounded> {
        const auto y = unwritten<U>(on, shape);
        const auto grad_x = unwritten<U>(on, shape);
        (is_log ? kernels::log_softmax<U>
                : kernels::softmax<U>)(on, tensor_of<U>(on, shape, layer.inputs[0]), y);
        (is_log ? kernels::log_softmax_backward<U>
                : kernels::softmax_backward<U>)(on, y, tensor_of<U>(on, shape, layer.upstream),
                                                grad_x);
        return {y, grad_x};
      });
    }
  });
}

DEVICE_TEST("log_softmax keeps its logarithm under a large offset, and keeps -inf", "[kernels]") {
  const auto x = tensor_of<FP32>(device, {2, 3}, {-1e7, -1e7, -1e7, -kInf, 5, 5});
  kernels::log_softmax(device, x, x);
  CHECK(is_close(x, {-1.098612, -1.098612, -1.098612, -kInf, -0.693147, -0.693147}, 1e-6));
}

DEVICE_TEST("softmax_backward works in place on rows that no one stride reaches", "[kernels]") {
  const auto y = tensor_of<FP32>(device, {2, 3, 5}, host_softmax(normal(30, 1), 5));
  const auto storage = tensor_of<FP32>(device, {3, 2, 5}, normal(30, 2));
  const auto gradient = storage.permute({1, 0, 2});
  const Values want = host_hvp(normal(30, 1), values_of(gradient), 5, 1);
  kernels::softmax_backward(device, y, gradient, gradient);
  CHECK(is_close(gradient, want, 1e-6));
  CHECK(throws([&] { kernels::softmax_backward(device, y, storage, y); },
               {"softmax_backward", "grad_out", "[2, 3, 5]", "[3, 2, 5]"}));
}

}  // namespace
}  // namespace pto::test
