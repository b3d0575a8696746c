#include <numeric>

#include "tests/kernels/layers.hpp"

namespace pto::test {
namespace {

using kernels::Reduction;
constexpr Int kIgnored = -100;

/// The loss of [rows, width] logits.
struct Loss {
  Int width;
  std::vector<Int> labels;
  Reduction reduction = Reduction::mean;
  double smoothing = 0;
  double z = 0;
  Values weights = {};
  std::optional<double> softcap = {};

  Values operator()(Arrays inputs) const {
    if (softcap)
      for (double& logit : inputs[0]) logit = *softcap * std::tanh(logit / *softcap);
    const auto weight = [&](Int label) { return weights.empty() ? 1 : weights[label]; };
    const Values p = host_softmax(inputs[0], width);
    Values losses(labels.size());
    double divisor = 0;
    for (Int row = 0; row < std::ssize(labels); ++row) {
      if (labels[row] == kIgnored) continue;
      const Int picked = (row * width) + labels[row];
      const double lse = inputs[0][picked] - std::log(p[picked]);
      losses[row] =
          weight(labels[row]) * ((z * lse * lse) - ((1 - smoothing) * std::log(p[picked])));
      for (Int c = 0; c < width && smoothing > 0; ++c)
        losses[row] -=
            smoothing / static_cast<double>(width) * weight(c) * std::log(p[(row * width) + c]);
      divisor += weight(labels[row]);
    }
    if (reduction == Reduction::none) return losses;
    const double sum = std::accumulate(losses.begin(), losses.end(), 0.0);
    return {reduction == Reduction::mean ? sum / divisor : sum};
  }

  /// The loss and the gradient, which replaces the logits.
  template <class T = FP32>
  [[nodiscard]] std::vector<Rounded> run(const Device& device, const Values& values,
                                         const Values& upstream = {1}) const {
    using Real = accum_t<T>;
    const Int rows = std::ssize(labels);
    const auto logits = tensor_of<T>(device, {rows, width}, values);
    const Tensor<INT64> targets{device, {rows}, labels};
    const auto class_weights = tensor_of<Real>(device, {std::ssize(weights)}, weights);
    kernels::CrossEntropyOptions<Real> options{
        .reduction = reduction, .label_smoothing = smoothing, .z_loss = z, .softcap = softcap};
    if (!weights.empty()) options.class_weights = class_weights;
    const auto loss = filled<Real>(device, {std::ssize(upstream)}, -1);
    const auto saved = unwritten<Real>(device, {rows, kernels::kCrossEntropySaved});
    kernels::cross_entropy(device, logits, targets, loss, saved, options);
    kernels::cross_entropy_backward(device, logits, targets, saved,
                                    tensor_of<Real>(device, loss.shape(), upstream), logits,
                                    options);
    return {loss, logits};
  }

  template <class T>
  void check(T type, const Device& device) const {
    CAPTURE(reduction, smoothing, z, weights.size());
    const Layer layer{
        *this,
        {coarse_normal(std::ssize(labels) * width, 1)},
        reduction == Reduction::none ? counting(std::ssize(labels), -2) : Values{1.5}};
    layer.check(type, device, [&]<class U>(U, const Device& on) {
      return run<U>(on, layer.inputs[0], layer.upstream);
    });
  }
};

Values uneven_weights(Int width) {
  return tabulate(1, width, [](Int, Int c) { return static_cast<double>(1 + (c % 5)) / 4; });
}

DEVICE_TEST("cross_entropy and its gradient match FP64, plain and with every option", "[kernels]") {
  for_row_cases(device, [&](auto type, Int width) {
    const std::vector<Int> labels = {width - 1, kIgnored, 0, width / 2};
    Loss{width, labels}.check(type, device);
    Loss{width, labels, Reduction::mean, 0.25, 0.125, uneven_weights(width)}.check(type, device);
  });
}

DEVICE_TEST("each option of cross_entropy works alone, under each reduction", "[kernels]") {
  const std::vector<Int> labels = {3, 36, kIgnored, 0, 3};
  for (const Reduction reduction : {Reduction::none, Reduction::sum, Reduction::mean}) {
    Loss{37, labels, reduction, 1}.check(FP32{}, device);
    if (is_stand_in(device)) return;
    Loss{37, labels, reduction, 0, 0.5}.check(FP32{}, device);
    Loss{37, labels, reduction, 0, 0, {}, 1.5}.check(FP32{}, device);
    Loss{37, labels, reduction, 0, 0, uneven_weights(37)}.check(FP32{}, device);
  }
}

DEVICE_TEST("cross_entropy also gives its z-loss, and the first likeliest class", "[kernels]") {
  const auto logits = tensor_of<BF16>(device, {3, 4}, Values{0, 3, 3, 1, 9, 0, 0, 0, 0, 0, 0, 0});
  const Tensor<INT64> labels{device, {3}, std::vector<Int>{0, kIgnored, 2}};
  const auto loss = unwritten<FP32>(device, {1}), part = unwritten<FP32>(device, {1});
  const Tensor<INT64> predicted{device, {3}};
  kernels::cross_entropy(
      device, logits, labels, loss, std::nullopt,
      {.z_loss = 0.5, .softcap = 2, .z_loss_part = part, .predicted = predicted});
  const double first =
      std::log(1 + (2 * std::exp(2 * std::tanh(1.5))) + std::exp(2 * std::tanh(0.5)));
  const double last = std::log(4), want = 0.5 * ((first * first) + (last * last)) / 2;
  CHECK(is_within(part, Values{want}, [](Int) { return 1e-5; }));
  CHECK(is_within(loss, Values{want + ((first + last) / 2)}, [](Int) { return 1e-5; }));
  CHECK(is_equal(predicted, Values{1, -1, 0}));
}

DEVICE_TEST("cross_entropy keeps its precision under offsets and masks", "[kernels]") {
  CHECK(is_close(Loss{5, {0}}.run(device, Values(5, -20))[0].values, 1.609438, 1e-6));
  for (const double smoothing : {0.0, 0.5}) {
    const auto got = Loss{3, {0}, Reduction::mean, smoothing}.run(device, Values(3, -1e7));
    CHECK(is_close(got[0].values, 1.098612, 1e-6));
    const double other = (1 - smoothing) / 3;
    CHECK(is_close(got[1].values, {-2 * other, other, other}, 1e-6));
    CHECK(is_equal(Loss{3, {0}, Reduction::mean, smoothing}.run(device, {-kInf, 1, 2})[0].values,
                   kInf));
  }

  Values masked(4096, -kInf), gradient(4096);
  masked[4094] = masked[4095] = 0;
  gradient[4094] = 0.5;
  gradient[4095] = -0.5;
  const auto got = Loss{4096, {4095}}.run(device, masked);
  CHECK(is_close(got[0].values, 0.693147, 1e-6));
  CHECK(is_close(got[1].values, gradient, 0, 1e-6));
}

DEVICE_TEST("a mean over many FP16 rows does not overflow", "[kernels]") {
  const Tensor<FP32> loss{device, {1}};
  kernels::cross_entropy(device, Tensor<FP16>{device, {16384, 128}}, Tensor<INT64>{device, {16384}},
                         loss, std::nullopt);
  CHECK(is_close(loss, 4.852030, 0, 1e-5));
}

DEVICE_TEST("cross_entropy takes odd rows at any alignment", "[kernels]") {
  const Tensor<BF16> storage{device, {(3 * 50257) + 1}};
  for (const int start : {0, 1}) {
    const Tensor<FP32> loss{device, {1}};
    kernels::cross_entropy<BF16>(device, {device, storage.data() + start, {3, 50257}},
                                 Tensor<INT64>{device, {3}}, loss, std::nullopt);
    CHECK(is_close(loss, 10.824905, 1e-5));
  }
}

DEVICE_TEST("ignored positions are not read, and alone give NaN, zero and no gradient",
            "[kernels]") {
  for (const std::vector<Int>& labels : {std::vector<Int>{kIgnored, kIgnored}, {}}) {
    const Values logits(5 * labels.size(), kNaN);
    const auto mean = Loss{5, labels}.run(device, logits);
    CHECK(is_equal(mean[0].values, kNaN));
    if (!labels.empty()) CHECK(is_identical(mean[1].values, 0));
    CHECK(is_equal(Loss{5, labels, Reduction::sum}.run(device, logits)[0].values, 0));
  }
}

DEVICE_TEST("each position has its own upstream gradient without a reduction", "[kernels]") {
  const auto got = Loss{2, {0, 1}, Reduction::none}.run(device, Values(4), {0, 3});
  CHECK(is_close(got[1].values, {0, 0, 1.5, -1.5}, 1e-6));
}

DEVICE_TEST("cross_entropy shifts the labels of a batch, with any ignore_index", "[kernels]") {
  const Loss flat{5, {1, kIgnored, kIgnored, 4, 0, kIgnored}};
  const Layer layer{flat, {coarse_normal(30, 1)}, {2}};
  layer.check(FP32{}, device, [&]<class T>(T, const Device& on) -> std::vector<Rounded> {
    const auto storage = unwritten<T>(on, {3, 2, 5});
    const auto logits = storage.permute({1, 0, 2});
    logits.assign(layer.inputs[0]);
    const Tensor<INT64> labels{on, {2, 3}, {99, 1, 2, -7, 4, 0}};
    const kernels::CrossEntropyOptions<T> options{.ignore_index = 2, .shift = true};
    const auto loss = unwritten<T>(on, {1}), gradient = unwritten<T>(on, {2, 3, 5});
    const auto saved = unwritten<T>(on, {2, 3, kernels::kCrossEntropySaved});
    kernels::cross_entropy(on, logits, labels, loss, saved, options);
    kernels::cross_entropy_backward(on, logits, labels, saved, filled<T>(on, {1}, 2), gradient,
                                    options);
    CHECK(is_equal(logits, layer.inputs[0]));
    return {loss, gradient};
  });
}

DEVICE_TEST("cross_entropy reports bad labels and arguments, and writes nothing", "[kernels]") {
  const auto logits = filled<FP32>(device, {2, 5}, 7), loss = filled<FP32>(device, {1}, 7);
  const auto saved = filled<FP32>(device, {2, kernels::kCrossEntropySaved}, 7);
  const Tensor<INT64> labels{device, {2}};
  const auto forward = [&](const kernels::CrossEntropyOptions<FP32>& options = {}) {
    return [=, &logits, &labels, &loss, &saved] {
      kernels::cross_entropy(logits.device(), logits, labels, loss, saved, options);
    };
  };
  const auto backward = [&] {
    kernels::cross_entropy_backward(device, logits, labels, saved, loss, logits);
  };
  CHECK(throws(forward({.reduction = Reduction::none}), {"cross_entropy", "loss", "[2]", "[1]"}));
  CHECK(throws(forward({.label_smoothing = 1.5}), {"label_smoothing", "1.5"}));
  CHECK(throws(forward({.z_loss = kNaN}), {"z_loss", "nan"}));
  CHECK(throws(forward({.class_weights = loss}), {"class_weights", "[5]", "[1]"}));
  CHECK(throws([&] { kernels::cross_entropy(device, logits, labels, loss, logits); },
               {"saved", "[2, 4]", "[2, 5]"}));
  for (const Int bad : {5, -4}) {
    labels.assign({0, bad});
    const Words words = {"label " + std::to_string(bad), "position 1", "[0, 5)"};
    CHECK(faults(device, forward(), words));
    CHECK(faults(device, backward, words));
  }
  for (const auto* tensor : {&logits, &loss, &saved}) CHECK(is_equal(*tensor, 7));
}

DEVICE_TEST("a bad label among many stops both directions too", "[kernels]") {
  const auto logits = filled<FP32>(device, {300, 5}, 7);
  const auto saved = filled<FP32>(device, {300, kernels::kCrossEntropySaved}, 7);
  const auto loss = filled<FP32>(device, {1}, 7);
  const auto labels = tensor_of<INT64>(
      device, {300}, tabulate(1, 300, [](Int, Int k) { return k == 299 ? 5 : 0; }));
  const Words words = {"label 5 at position 299"};
  CHECK(
      faults(device, [&] { kernels::cross_entropy(device, logits, labels, loss, saved); }, words));
  CHECK(faults(
      device, [&] { kernels::cross_entropy_backward(device, logits, labels, saved, loss, logits); },
      words));
  for (const auto* tensor : {&logits, &loss, &saved}) CHECK(is_equal(*tensor, 7));
}

}  // namespace
}  // namespace pto::test
