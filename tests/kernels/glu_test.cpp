#include <numbers>

#include "tests/kernels/layers.hpp"

namespace pto::test {
namespace {

enum class Gate : std::uint8_t { Silu, Gelu, TanhGelu };

double activation(Gate gate, double x) {
  if (gate == Gate::Silu) return x / (1 + std::exp(-x));
  if (gate == Gate::Gelu) return x / 2 * std::erfc(-x / std::numbers::sqrt2);
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x))));
}

/// `gate` and `up` are the halves of one tensor, which their gradients then replace.
template <class T>
std::vector<Rounded> run(Gate kind, const Device& device, Int width, const Layer& layer) {
  const Int rows = std::ssize(layer.upstream) / width;
  const Tensor<T> both{device, {rows, 2 * width}};
  const auto gate = both.slice(1, 0, width), up = both.slice(1, width, 2 * width);
  gate.assign(layer.inputs[0]);
  up.assign(layer.inputs[1]);
  const auto out = unwritten<T>(device, {rows, width});
  const auto upstream = tensor_of<T>(device, out.shape(), layer.upstream);
  if (kind == Gate::Silu) {
    kernels::swiglu(device, gate, up, out);
    kernels::swiglu_backward(device, gate, up, upstream, gate, up);
  } else {
    const kernels::GegluOptions options{.tanh_approximation = kind == Gate::TanhGelu};
    kernels::geglu(device, gate, up, out, options);
    kernels::geglu_backward(device, gate, up, upstream, gate, up, options);
  }
  return {out, gate, up};
}

DEVICE_TEST("gated units and their gradients match FP64", "[kernels]") {
  for_row_cases(device, [&](auto type, Int width) {
    for (const Gate kind : {Gate::Silu, Gate::Gelu, Gate::TanhGelu}) {
      CAPTURE(kind);
      const auto definition = [&](const Arrays& in) {
        return tabulate(1, 2 * width,
                        [&](Int, Int k) { return activation(kind, in[0][k]) * in[1][k]; });
      };
      const Layer layer{definition,
                        {coarse_normal(2 * width, 1), coarse_normal(2 * width, 2)},
                        coarse_normal(2 * width, 3)};
      layer.check(type, device,
                  [&]<class T>(T, const Device& on) { return run<T>(kind, on, width, layer); });
    }
  });
}

DEVICE_TEST("a saturated gate is open or shut, and so is its gradient", "[kernels]") {
  Values gates(37, -200);
  std::ranges::copy(Values{-0x1p100, -1e4, 200, 1e4, 0x1p100}, gates.begin());
  const Layer layer{{}, {gates, Values(37, 1)}, Values(37, 1)};
  const Values open = tabulate(1, 37, [&](Int, Int k) { return gates[k] > 0 ? 1 : 0; });
  const Values passed = tabulate(1, 37, [&](Int, Int k) { return std::max(gates[k], 0.0); });
  for (const Gate kind : {Gate::Silu, Gate::Gelu, Gate::TanhGelu}) {
    CAPTURE(kind);
    const std::vector<Rounded> got = run<FP32>(kind, device, 37, layer);
    CHECK(is_close(got[0].values, passed, 1e-30, 1e-6));
    CHECK(is_close(got[1].values, open, 1e-30, 1e-6));
    CHECK(is_close(got[2].values, passed, 1e-30, 1e-6));
  }
}

DEVICE_TEST("gated units refuse arguments that do not fit and write nothing", "[kernels]") {
  const auto x = filled<FP32>(device, {3, 4}, 1), out = filled<FP32>(device, {3, 4}, 5);
  const auto narrow = x.slice(1, 0, 3);
  CHECK(
      throws([&] { kernels::swiglu(device, x, narrow, out); }, {"swiglu", "up", "[3, 3]", line()}));
  CHECK(throws([&] { kernels::geglu_backward(device, x, x, x, out, out); },
               {"geglu_backward", "grad_gate and grad_up overlap"}));
  CHECK(is_equal(out, 5));
}

}  // namespace
}  // namespace pto::test
