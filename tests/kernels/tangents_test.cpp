// The tangent of each row kernel and of its backward pass, against differences of those kernels.
#include "tests/derivatives/checks.hpp"
#include "tests/kernels/layers.hpp"

namespace pto::test {
namespace {

constexpr Int kPositions = 3;

/// Runs kernels on the inputs, and gives some outputs. With `d`, it gives their tangents.
template <class T>
struct Call {
  using Tensors = std::vector<Tensor<T>>;

  Device device;
  Tensors in, d;

  [[nodiscard]] Tensor<T> like(int input) const { return unwritten<T>(device, in[input].shape()); }
};

/// The first `matrices` inputs are [kPositions, width], and the next `vectors` are [width].
template <class Plain, class Tangent>
void check_tangents(const Device& device, int matrices, int vectors, const Plain& plain,
                    const Tangent& tangent) {
  const auto check = [&]<class T>(T, Int width) {
    const auto make = [&]<class Of>(Of, const Device& on, unsigned seed, double step) {
      std::vector<Tensor<Of>> tensors;
      for (int k = 0; k < matrices + vectors; ++k) {
        const Int count = k < matrices ? kPositions * width : width;
        tensors.push_back(tensor_of<Of>(
            on, k < matrices ? Dimensions{kPositions, width} : Dimensions{width},
            moved(coarse_normal(count, seed + k), step, coarse_normal(count, 100 + k))));
      }
      return tensors;
    };
    const auto joined = [](const auto& tensors) {
      Values all;
      for (const auto& tensor : tensors)
        std::ranges::copy(values_of(tensor), std::back_inserter(all));
      return all;
    };
    const Device ref{"ref"};
    const Values want = differences([&](double step) {
      return joined(plain(Call<FP64>{ref, make(FP64{}, ref, 0, step), {}}));
    });
    const Values got =
        joined(tangent(Call<T>{device, make(T{}, device, 0, 0), make(T{}, device, 100, 0)}));
    CHECK(is_close_in_norm(got, want, std::ssize(want), detail::is_half(T::dtype) ? 2e-2 : 2e-5));
  };
  for_types<FP32>(device, [&](auto type) { check(type, 37); });
  if (!is_stand_in(device)) for_types<BF16>(device, [&](auto type) { check(type, 5000); });
}

DEVICE_TEST("softmax and its backward pass have tangents", "[kernels]") {
  for (const bool is_log : {false, true}) {
    const auto plain = [&]<class T>(const Call<T>& c) {
      const auto out = c.like(0), grad = c.like(0);
      (is_log ? kernels::log_softmax<T> : kernels::softmax<T>)(c.device, c.in[0], out);
      (is_log ? kernels::log_softmax_backward<T> : kernels::softmax_backward<T>)(c.device, out,
                                                                                 c.in[1], grad);
      return std::vector{out, grad};
    };
    check_tangents(device, 2, 0, plain, [&]<class T>(const Call<T>& c) {
      const auto out = plain(c)[0], d_out = c.like(0), d_grad = c.like(0);
      (is_log ? kernels::log_softmax_jvp<T> : kernels::softmax_jvp<T>)(c.device, out, c.d[0],
                                                                       d_out);
      (is_log ? kernels::log_softmax_backward_jvp<T>
              : kernels::softmax_backward_jvp<T>)(c.device, out, c.in[1], d_out, c.d[1], d_grad);
      return std::vector{d_out, d_grad};
    });
  }
}

DEVICE_TEST("the gates and their backward passes have tangents", "[kernels]") {
  check_tangents(
      device, 3, 0,
      [](const auto& c) {
        std::vector out{c.like(0), c.like(0), c.like(0)};
        kernels::swiglu(c.device, c.in[0], c.in[1], out[0]);
        kernels::swiglu_backward(c.device, c.in[0], c.in[1], c.in[2], out[1], out[2]);
        return out;
      },
      [](const auto& c) {
        std::vector out{c.like(0), c.like(0), c.like(0)};
        kernels::swiglu_jvp(c.device, c.in[0], c.in[1], c.d[0], c.d[1], out[0]);
        kernels::swiglu_backward_jvp(c.device, c.in[0], c.in[1], c.in[2], c.d[0], c.d[1], c.d[2],
                                     out[1], out[2]);
        return out;
      });
  for (const kernels::GegluOptions options : {kernels::GegluOptions{false}, {true}}) {
    check_tangents(
        device, 3, 0,
        [&](const auto& c) {
          std::vector out{c.like(0), c.like(0), c.like(0)};
          kernels::geglu(c.device, c.in[0], c.in[1], out[0], options);
          kernels::geglu_backward(c.device, c.in[0], c.in[1], c.in[2], out[1], out[2], options);
          return out;
        },
        [&](const auto& c) {
          std::vector out{c.like(0), c.like(0), c.like(0)};
          kernels::geglu_jvp(c.device, c.in[0], c.in[1], c.d[0], c.d[1], out[0], options);
          kernels::geglu_backward_jvp(c.device, c.in[0], c.in[1], c.in[2], c.d[0], c.d[1], c.d[2],
                                      out[1], out[2], options);
          return out;
        });
  }
}

DEVICE_TEST("the norms and their backward passes have tangents", "[kernels]") {
  check_tangents(
      device, 2, 2,
      [](const auto& c) {
        std::vector out{c.like(0), c.like(0), c.like(2), c.like(2)};
        kernels::layer_norm(c.device, c.in[0], c.in[2], c.in[3], out[0]);
        kernels::layer_norm_backward(c.device, c.in[0], c.in[2], c.in[1], out[1], out[2], out[3]);
        return out;
      },
      [](const auto& c) {
        std::vector out{c.like(0), c.like(0), c.like(2), c.like(2)};
        kernels::layer_norm_jvp(c.device, c.in[0], c.in[2], c.d[0], c.d[2], c.d[3], out[0]);
        kernels::layer_norm_backward_jvp(c.device, c.in[0], c.in[2], c.in[1], c.d[0], c.d[2],
                                         c.d[1], out[1], out[2], out[3]);
        return out;
      });
  check_tangents(
      device, 2, 0,
      [](const auto& c) {
        std::vector out{c.like(0), c.like(0)};
        kernels::rms_norm(c.device, c.in[0], std::nullopt, out[0]);
        kernels::rms_norm_backward(c.device, c.in[0], std::nullopt, c.in[1], out[1], std::nullopt);
        return out;
      },
      [](const auto& c) {
        std::vector out{c.like(0), c.like(0)};
        kernels::rms_norm_jvp(c.device, c.in[0], std::nullopt, c.d[0], std::nullopt, out[0]);
        kernels::rms_norm_backward_jvp(c.device, c.in[0], std::nullopt, c.in[1], c.d[0],
                                       std::nullopt, c.d[1], out[1], std::nullopt);
        return out;
      });
  const auto added = [](const auto& c) {
    std::vector out{c.like(0), c.like(0), c.like(0), c.like(4)};
    kernels::add_rms_norm(c.device, c.in[0], c.in[1], c.in[4], out[0], out[1]);
    kernels::add_rms_norm_backward(c.device, out[0], c.in[4], c.in[2], c.in[3], out[2], out[3]);
    return out;
  };
  check_tangents(device, 4, 1, added, [&](const auto& c) {
    const auto sum = added(c)[0];
    std::vector out{c.like(0), c.like(0), c.like(0), c.like(4)};
    kernels::add_rms_norm_jvp(c.device, sum, c.in[4], c.d[0], c.d[1], c.d[4], out[0], out[1]);
    kernels::add_rms_norm_backward_jvp(c.device, sum, c.in[4], c.in[3], out[0], c.d[4], c.d[2],
                                       c.d[3], out[2], out[3]);
    return out;
  });
}

/// The first element of the second input is the gradient of the loss.
template <class T>
std::vector<Tensor<FP64>> loss_and_gradient(const Call<T>& c, bool has_options) {
  using Real = accum_t<T>;
  const Int width = c.in[0].shape()[1];
  kernels::CrossEntropyOptions<Real> options;
  if (has_options)
    options = {.label_smoothing = 0.25,
               .z_loss = 0.125,
               .class_weights = tensor_of<Real>(
                   c.device, {width}, tabulate(1, width, [](Int, Int k) { return 1 + (k % 3); }))};
  const auto labels = tensor_of<INT64>(c.device, {kPositions}, {5, -100, 30});
  const auto first_of = [&](const Tensor<T>& tensor) {
    return filled<Real>(c.device, {1}, values_of(tensor)[0]);
  };
  const auto loss = unwritten<Real>(c.device, {1}),
             saved = unwritten<Real>(c.device, {kPositions, kernels::kCrossEntropySaved});
  const auto gradient = c.like(0);
  kernels::cross_entropy(c.device, c.in[0], labels, loss, saved, options);
  if (c.d.empty()) {
    kernels::cross_entropy_backward(c.device, c.in[0], labels, saved, first_of(c.in[1]), gradient,
                                    options);
  } else {
    kernels::cross_entropy_jvp(c.device, c.in[0], labels, saved, c.d[0], loss, options);
    kernels::cross_entropy_backward_jvp(c.device, c.in[0], labels, saved, first_of(c.in[1]), c.d[0],
                                        first_of(c.d[1]), gradient, options);
  }
  const Device ref{"ref"};
  return {tensor_of<FP64>(ref, {1}, values_of(loss)),
          tensor_of<FP64>(ref, gradient.shape(), values_of(gradient))};
}

DEVICE_TEST("the cross-entropy and its backward pass have tangents", "[kernels]") {
  for (const bool has_options : {false, true}) {
    for (const int which : {0, 1}) {
      const auto run = [&](const auto& c) {
        return std::vector{loss_and_gradient(c, has_options)[which]};
      };
      check_tangents(device, 2, 0, run, run);
    }
  }
}

DEVICE_TEST("a tangent that is left out is zero, and one of another shape is refused",
            "[kernels]") {
  const auto x = tensor_of<FP32>(device, {1, 2}, {0, 0}), ones = filled<FP32>(device, {1, 2}, 1),
             out = unwritten<FP32>(device, {1, 2});
  kernels::swiglu_jvp(device, x, ones, ones, std::nullopt, out);
  CHECK(is_equal(out, 0.5));
  CHECK(throws([&] { kernels::swiglu_jvp(device, x, x, x, x.slice(1, 0, 1), out); },
               {"swiglu_jvp", "d_up", "[1, 1]", line()}));
  CHECK(throws([&] { kernels::rms_norm_jvp(device, x, std::nullopt, x, x, out); },
               {"rms_norm_jvp", "d_weight", "[1, 2]", line()}));
}

}  // namespace
}  // namespace pto::test
