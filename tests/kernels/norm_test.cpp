#include <valarray>

#include "tests/kernels/layers.hpp"

namespace pto::test {
namespace {

constexpr kernels::NormOptions kOptions{.epsilon = 0.125};
constexpr auto kNone = std::nullopt;

/// An empty weight or bias is left out.
Values host_norm(Values x, Int width, bool centres, const Values& weight, const Values& bias = {}) {
  for (auto row = x.begin(); row != x.end(); row += width) {
    double mean = 0;
    double variance = 0;
    for (Int k = 0; k < width && centres; ++k) mean += row[k] / static_cast<double>(width);
    for (Int k = 0; k < width; ++k)
      variance += (row[k] - mean) * (row[k] - mean) / static_cast<double>(width);
    for (Int k = 0; k < width; ++k)
      row[k] = ((row[k] - mean) / std::sqrt(variance + kOptions.epsilon) *
                (weight.empty() ? 1 : weight[k])) +
               (bias.empty() ? 0 : bias[k]);
  }
  return x;
}

/// Several stripes and a short last one, where that is cheap.
Int rows_for(Int width) { return width <= 1024 ? 70 : 3; }

DEVICE_TEST("rms_norm and its gradients match FP64", "[kernels]") {
  for_row_cases(device, [&](auto type, Int width) {
    const Dimensions shape{rows_for(width), width};
    const Layer layer{[&](const Arrays& in) { return host_norm(in[0], width, false, in[1]); },
                      {coarse_normal(shape[0] * width, 1), coarse_normal(width, 2)},
                      coarse_normal(shape[0] * width, 3)};
    layer.check(type, device, [&]<class T>(T, const Device& on) -> std::vector<Rounded> {
      const auto x = tensor_of<T>(on, shape, layer.inputs[0]);
      const auto weight = tensor_of<T>(on, {width}, layer.inputs[1]);
      const auto out = unwritten<T>(on, shape), grad_x = out,
                 grad_weight = unwritten<T>(on, {width});
      kernels::rms_norm(on, x, weight, out, kOptions);
      kernels::rms_norm_backward(on, x, weight, tensor_of<T>(on, shape, layer.upstream), grad_x,
                                 grad_weight, kOptions);
      return {out, grad_x, grad_weight};
    });
  });
}

DEVICE_TEST("add_rms_norm and its gradients match FP64, in place", "[kernels]") {
  for_row_cases(device, [&](auto type, Int width) {
    const Dimensions shape{rows_for(width), width};
    const Int count = shape[0] * width;
    // The result is the sum, and then its norm.
    const auto definition = [&](const Arrays& in) {
      Values result = tabulate(1, count, [&](Int, Int k) { return in[0][k] + in[1][k]; });
      const Values norm = host_norm(result, width, false, in[2]);
      result.insert(result.end(), norm.begin(), norm.end());
      return result;
    };
    const Layer layer{definition,
                      {coarse_normal(count, 1), coarse_normal(count, 2), coarse_normal(width, 3)},
                      coarse_normal(2 * count, 4)};
    layer.check(type, device, [&]<class T>(T, const Device& on) -> std::vector<Rounded> {
      const auto result = unwritten<T>(on, {2 * shape[0], width});
      const auto upstream = tensor_of<T>(on, result.shape(), layer.upstream);
      const auto half = [&](const Tensor<T>& both, int k) {
        return both.slice(0, k * shape[0], (k + 1) * shape[0]);
      };
      const auto residual = half(result, 0), x = half(result, 1), grad_x = half(upstream, 0);
      x.assign(layer.inputs[0]);
      residual.assign(layer.inputs[1]);
      const auto weight = tensor_of<T>(on, {width}, layer.inputs[2]);
      const auto grad_weight = unwritten<T>(on, {width});
      kernels::add_rms_norm(on, x, residual, weight, residual, x, kOptions);
      kernels::add_rms_norm_backward(on, residual, weight, grad_x, half(upstream, 1), grad_x,
                                     grad_weight, kOptions);
      return {result, grad_x, grad_x, grad_weight};
    });
  });
}

DEVICE_TEST("layer_norm and its gradients match FP64", "[kernels]") {
  for_row_cases(device, [&](auto type, Int width) {
    const Dimensions shape{rows_for(width), width};
    const Layer layer{
        [&](const Arrays& in) { return host_norm(in[0], width, true, in[1], in[2]); },
        {coarse_normal(shape[0] * width, 1), coarse_normal(width, 2), coarse_normal(width, 3)},
        coarse_normal(shape[0] * width, 4)};
    layer.check(type, device, [&]<class T>(T, const Device& on) -> std::vector<Rounded> {
      const auto x = tensor_of<T>(on, shape, layer.inputs[0]);
      const auto weight = tensor_of<T>(on, {width}, layer.inputs[1]);
      const auto out = unwritten<T>(on, shape), grad_x = out;
      const auto grad_weight = unwritten<T>(on, {width}), grad_bias = grad_weight;
      kernels::layer_norm(on, x, weight, tensor_of<T>(on, {width}, layer.inputs[2]), out, kOptions);
      kernels::layer_norm_backward(on, x, weight, tensor_of<T>(on, shape, layer.upstream), grad_x,
                                   grad_weight, grad_bias, kOptions);
      return {out, grad_x, grad_weight, grad_bias};
    });
  });
}

DEVICE_TEST("a norm takes any strides, and does without a weight or either gradient", "[kernels]") {
  const Dimensions shape{2, 3, 7, 5};
  const Layer layer{[](const Arrays& in) { return host_norm(in[0], 5, true, {}, in[1]); },
                    {coarse_normal(210, 1), coarse_normal(5, 2)},
                    coarse_normal(210, 3)};
  layer.check(FP32{}, device, [&]<class T>(T, const Device& on) -> std::vector<Rounded> {
    const auto storage = unwritten<T>(on, {5, 7, 2, 3});
    const auto x = storage.permute({2, 3, 1, 0});
    x.assign(layer.inputs[0]);
    const auto upstream = tensor_of<T>(on, shape, layer.upstream);
    const auto out = unwritten<T>(on, shape), grad_x = out, grad_bias = unwritten<T>(on, {5});
    kernels::layer_norm(on, x, kNone, tensor_of<T>(on, {5}, layer.inputs[1]), out, kOptions);
    kernels::layer_norm_backward(on, x, kNone, upstream, grad_x, kNone, grad_bias, kOptions);
    kernels::layer_norm_backward(on, x, kNone, upstream, x, kNone, kNone, kOptions);
    CHECK(is_close(x, grad_x, 1e-6));
    return {out, grad_x, grad_bias};
  });

  const auto columns = tensor_of<FP32>(device, {2, 2}, {3, 6, 4, 8});
  const Tensor<FP32> out{device, {2, 2}};
  kernels::rms_norm(device, columns.permute({1, 0}), kNone, out, {.epsilon = 0});
  CHECK(is_close(out, {0.848528, 1.131371, 0.848528, 1.131371}, 1e-6));
}

DEVICE_TEST("norms neither cancel under a large mean nor overflow in FP16", "[kernels]") {
  const auto offset = tensor_of<FP32>(device, {4}, {10000, 10001, 10002, 10003});
  kernels::layer_norm(device, offset, kNone, kNone, offset);
  CHECK(is_close(offset, {-1.341635, -0.447212, 0.447212, 1.341635}, 1e-6));

  const auto large = filled<FP16>(device, {1, 8}, 300);
  kernels::rms_norm(device, large, kNone, large);
  CHECK(is_equal(large, 1));
}

DEVICE_TEST("layer_norm and its gradient are as accurate whatever the means of their rows",
            "[kernels]") {
  // Neighbouring rows fall on either side of where a second pass is taken.
  const Values means = {0, 0.9, -1e4, 1.1, 0.3, 30, -3};
  const Int count = std::ssize(means);
  for (const Int width : {7, 100, 4096, 50257}) {
    CAPTURE(width);
    const Dimensions shape{width <= 4096 ? count * count : count, width};
    const auto rows_about = [&](const auto& mean_of, int seed) {
      const Values noise = normal(shape[0] * width, seed);
      return tabulate(shape[0], width, [&](Int i, Int j) {
        return rounded(mean_of(i) + noise[(i * width) + j], DType::FP32);
      });
    };
    const Values x = rows_about([&](Int i) { return means[i % count]; }, 1);
    const Values dy = rows_about([&](Int i) { return means[(i + 2 + (i / count)) % count]; }, 2);
    const Values y = host_norm(x, width, true, {});
    Values dx;
    for (Int first = 0; first < shape[0] * width; first += width) {
      const auto centred = [&](const Values& all) -> std::valarray<double> {
        const std::valarray<double> row(&all[first], width);
        return row - (row.sum() / static_cast<double>(width));
      };
      const auto mean = [&](const std::valarray<double>& row) {
        return row.sum() / static_cast<double>(width);
      };
      const auto d = centred(x), g = centred(dy);
      const double variance = mean(d * d) + kOptions.epsilon;
      const std::valarray<double> row = (g - (d * mean(d * g) / variance)) / std::sqrt(variance);
      dx.insert(dx.end(), std::begin(row), std::end(row));
    }
    const auto in = tensor_of<FP32>(device, shape, x);
    const Tensor<FP32> out{device, shape};
    kernels::layer_norm(device, in, kNone, kNone, out, kOptions);
    CHECK(is_close_in_norm(out, y, width, 1e-6));
    kernels::layer_norm_backward(device, in, kNone, tensor_of<FP32>(device, shape, dy), out,
                                 Tensor<FP32>{device, {width}}, kNone, kOptions);
    CHECK(is_close_in_norm(out, dx, width, 1e-6));
  }
}

DEVICE_TEST("layer_norm takes a row whose squares overflow and whose deviations' do not",
            "[kernels]") {
  const auto x = tensor_of<FP32>(device, {4}, {1.3e19, -0.4e19, 1.3e19, -0.4e19});
  kernels::layer_norm(device, x, kNone, kNone, x);
  CHECK(is_close(x, {1, -1, 1, -1}, 1e-6));
}

DEVICE_TEST("so does its gradient, where products overflow until their means are taken off",
            "[kernels]") {
  constexpr Int kWidth = 4096;
  const auto gradient = [&](int x_exponent, int dy_exponent) {
    const auto row = [&](int seed, int exponent) {
      Values values = normal(kWidth, seed);
      for (double& value : values) value = std::ldexp(value + 0.5, exponent);
      return tensor_of<FP32>(device, {kWidth}, values);
    };
    const Tensor<FP32> dx{device, {kWidth}};
    kernels::layer_norm_backward(device, row(1, x_exponent), kNone, row(2, dy_exponent), dx, kNone,
                                 kNone, {.epsilon = 0});
    Values unscaled;
    for (const float value : dx.to_vector())
      unscaled.push_back(std::ldexp(value, x_exponent - dy_exponent));
    return unscaled;
  };
  CHECK(is_close(gradient(53, 66), gradient(0, 0), 2e-6));
}

DEVICE_TEST("a constant row has no deviations, whatever its width", "[kernels]") {
  for (const Int width : {41, 47, 55, 61}) {
    const auto x = filled<FP32>(device, {width}, 65536);
    kernels::layer_norm(device, x, kNone, kNone, x);
    CHECK(is_equal(x, 0));
  }
}

DEVICE_TEST("a weight's gradient is summed in FP32, within a stripe and across them", "[kernels]") {
  for (const Int spacing : {1, 100}) {
    const auto x = filled<BF16>(device, {3 * spacing, 8}, 1);
    const Tensor<BF16> grad_x{device, x.shape()}, grad_weight{device, {8}};
    Values terms = {-512, 1, 512};
    do {
      const Values upstream = tabulate(3 * spacing, 8, [&](Int row, Int) {
        return row % spacing == 0 ? terms[row / spacing] : 0;
      });
      kernels::rms_norm_backward(device, x, kNone, tensor_of<BF16>(device, x.shape(), upstream),
                                 grad_x, grad_weight, {.epsilon = 0});
      CHECK(is_equal(grad_weight, 1));
    } while (std::ranges::next_permutation(terms).found);
  }
}

DEVICE_TEST("a weight and its gradient may be FP32 beside rows of 16 bits", "[kernels]") {
  const auto x = filled<BF16>(device, {257, 8}, 1), out = unwritten<BF16>(device, {257, 8});
  const auto weight = filled<FP32>(device, {8}, 3), grad_weight = unwritten<FP32>(device, {8});
  kernels::rms_norm<BF16, FP32>(device, x, weight, out, {0});
  CHECK(is_equal(out, Values(Int{257} * 8, 3)));
  kernels::rms_norm_backward<BF16, FP32>(device, x, weight, x, out, grad_weight, {0});
  CHECK(is_within(grad_weight, Values(8, 257), [](Int) { return 1e-3; }));
}

DEVICE_TEST("every row counts once in a bias's gradient, however they are striped", "[kernels]") {
  constexpr Int kWidth = 7;
  for (const Int rows : {0, 1, 9, 1000, 5003}) {
    CAPTURE(rows);
    const Values upstream = small_integers(rows * kWidth, 1);
    Values sums(kWidth);
    for (Int k = 0; k < rows * kWidth; ++k) sums[k % kWidth] += upstream[k];
    const auto dy = tensor_of<FP32>(device, {rows, kWidth}, upstream);
    const auto grad_x = unwritten<FP32>(device, dy.shape());
    const auto grad_bias = unwritten<FP32>(device, {kWidth});
    kernels::layer_norm_backward(device, dy, kNone, dy, grad_x, kNone, grad_bias);
    CHECK(is_equal(grad_bias, sums));
  }
}

DEVICE_TEST("a norm's gradients have the same bits on every run", "[kernels]") {
  require_compiler(device);
  const Dimensions shape{8, 257, 64};
  const auto x = testing::randn<FP32>(device, shape, 1);
  const auto upstream = testing::randn<FP32>(device, shape, 2);
  const auto gradients = [&] {
    const Tensor<FP32> grad_x{device, shape}, grad_weight{device, {64}}, grad_bias{device, {64}};
    kernels::layer_norm_backward(device, x, kNone, upstream, grad_x, grad_weight, grad_bias);
    return Arrays{values_of(grad_x), values_of(grad_weight), values_of(grad_bias)};
  };
  const Arrays first = gradients();
  for (int run = 0; run < 30; ++run) CHECK((gradients() == first));
}

DEVICE_TEST("the gradient of a weight over no rows is zero", "[kernels]") {
  const Tensor<FP32> none{device, {0, 37}};
  const auto weight = filled<FP32>(device, {37}, 1), grad_weight = weight;
  kernels::rms_norm(device, none, weight, none);
  kernels::rms_norm_backward(device, none, weight, none, none, grad_weight);
  CHECK(is_equal(grad_weight, 0));
}

DEVICE_TEST("norms refuse arguments that do not fit and write nothing", "[kernels]") {
  const auto x = filled<FP32>(device, {3, 4}, 1), out = filled<FP32>(device, {3, 4}, 5);
  const Tensor<FP32> four{device, {4}}, three{device, {3}};
  const TensorView<FP32> repeated{device, four.data(), {4}, {0}};
  using namespace kernels;
  CHECK(throws([&] { rms_norm(device, x, three, out); }, {"rms_norm", "weight", "[4]", line()}));
  CHECK(throws([&] { layer_norm(device, x, four, three, out); }, {"bias", "[4]", "[3]"}));
  CHECK(throws([&] { rms_norm(device, x, four, out, {.epsilon = -1e-9}); }, {"epsilon", "-1e-09"}));
  CHECK(throws([&] { add_rms_norm(device, x, four, four, x, out); }, {"residual", "[3, 4]"}));
  CHECK(throws([&] { add_rms_norm(device, x, x, four, out, out); }, {"sum and out overlap"}));
  CHECK(throws([&] { rms_norm_backward(device, x, four, x, out, three); }, {"grad_weight", "[3]"}));
  CHECK(throws([&] { rms_norm_backward(device, x, four, x, out, repeated); }, {"broadcast"}));
  CHECK(throws([&] { layer_norm_backward(device, x, kNone, x, out, four, four); },
               {"layer_norm_backward", "grad_weight and grad_bias overlap"}));
  CHECK(is_equal(out, 5));
}

}  // namespace
}  // namespace pto::test
