// Losses and norms as a user would write them, on inputs that other systems have got wrong.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

template <Extent C, class T>
void cross_entropy(In<T, N, V> logits, In<INT64, N> labels, Out<FP32, N> losses) {
  for (const Index i : grid(size(N))) {
    const auto x = cast<FP32>(load<1, C>(logits, {i, 0}));
    const auto top = row_max(x);
    const auto target = cast<FP32>(read(logits, {i, read(labels, {i})}));
    store(log(row_sum(row_expand_expdif(x, top))) - (target - top), {i}, losses);
  }
}

template <Extent C = V, class T>
Values losses_of(const TensorView<T>& logits, const Values& labels) {
  const Device& device = logits.device();
  const Tensor<FP32> losses{device, {labels.size()}};
  static const auto loss = kernel("cross_entropy", cross_entropy<C, T>);
  loss(device, logits, tensor_of<INT64>(device, {labels.size()}, labels), losses);
  return values_of(losses);
}

template <class T>
void rms_norm(In<T, N, V> in, Out<T, N, V> out) {
  for (const Index i : grid(size(N))) {
    const auto x = cast<FP32>(load<1, V>(in, {i, 0}));
    store(cast<T>(row_expand_mul(x, rsqrt(row_sum(x * x) / cast<FP32>(size(V))))), {i, 0}, out);
  }
}

DEVICE_TEST("a loss ignores the padding of its tile and cannot pick a label from it", "[kernels]") {
  const auto logits = filled<FP32>(device, {2, 5}, -20);
  CHECK(is_close(losses_of<8>(logits, {0, 4}), std::log(5), 1e-6));
  CHECK(faults(device, [&] { losses_of<8>(logits, {5, 0}); }, {"offset 5", "size is 5"}));
  CHECK(faults(device, [&] { losses_of<8>(logits, {0, -4}); }, {"offset -4", "size is 5"}));
}

DEVICE_TEST("a loss survives a large common offset and masked logits", "[kernels]") {
  CHECK(is_close(losses_of(filled<FP32>(device, {1, 3}, -1e7), {0}), std::log(3), 1e-6));
  const auto masked = filled<FP32>(device, {1, 4096}, -kInf);
  masked.slice(1, 4094, 4096).fill(0);
  CHECK(is_close(losses_of(masked, {4095}), std::log(2), 1e-6));
}

DEVICE_TEST("a loss is right at an odd width and a misaligned base", "[kernels]") {
  const Tensor<BF16> storage{device, {(3 * 50257) + 1}};
  for (const int shift : {0, 1}) {
    const TensorView<BF16> logits{device, storage.data() + shift, {3, 50257}};
    CHECK(is_close(losses_of(logits, {0, 1, 50256}), std::log(50257), 1e-5));
  }
}

DEVICE_TEST("the mean of many 16-bit losses does not overflow", "[kernels]") {
  const auto mean = kernel("mean", [](In<FP16, N> losses, Out<FP32, 1> out) {
    store(row_sum(load<1, N>(losses, {0})) / cast<FP32>(size(N)), {0}, out);
  });
  const Values losses = losses_of(Tensor<FP16>{device, {16384, 128}}, Values(16384));
  const Tensor<FP32> out{device, {1}};
  mean(device, tensor_of<FP16>(device, {16384}, losses), out);
  CHECK(is_close(out, rounded(std::log(128), DType::FP16), 1e-4));
}

DEVICE_TEST("the gradient of a loss takes one upstream value for each row", "[kernels]") {
  const auto backward = kernel("backward", [](In<FP32, N, V> logits, In<INT64, N> labels,
                                              In<FP32, N> upstream, Out<FP32, N, V> out) {
    for (const Index i : grid(size(N))) {
      const auto x = load<1, V>(logits, {i, 0});
      const auto e = row_expand_expdif(x, row_max(x));
      const auto one_hot = cast<FP32>(col_index<1, V>() == read(labels, {i}));
      store((row_expand_div(e, row_sum(e)) - one_hot) * read(upstream, {i}), {i, 0}, out);
    }
  });
  const Tensor<FP32> logits{device, {2, 2}};
  const Tensor<FP32> out{device, {2, 2}};
  backward(device, logits, Tensor<INT64>{device, {2}, {0, 1}}, Tensor<FP32>{device, {2}, {0, 3}},
           out);
  CHECK(is_close(out, {0, 0, 1.5, -1.5}, 1e-6));
  CHECK(is_equal(logits, 0));
}

DEVICE_TEST("a softmax of huge scaled logits is not NaN", "[kernels]") {
  const auto scaled = kernel("scaled", [](InOut<FP32, V> row) {
    const auto x = load<1, V>(row, {0}) * 0.3;
    const auto e = exp(row_expand_sub(x, row_max(x)));
    store(row_expand_div(e, row_sum(e)), {0}, row);
  });
  const auto row = tensor_of<FP32>(device, {3}, {1e14, 2e14, 3e14});
  scaled(device, row);
  CHECK(is_equal(row, {0, 0, 1}));
}

DEVICE_TEST("a layer norm does not cancel under a large mean", "[kernels]") {
  const auto layer_norm = kernel("layer_norm", [](InOut<FP32, V> row) {
    const auto x = load<1, V>(row, {0});
    const auto count = cast<FP32>(size(V));
    const auto deviation = row_expand_sub(x, row_sum(x) / count);
    store(row_expand_div(deviation, sqrt(row_sum(deviation * deviation) / count + 1e-5)), {0}, row);
  });
  const auto row = tensor_of<FP32>(device, {4}, counting(4, 10000));
  layer_norm(device, row);
  CHECK(is_close(row, {-1.341635, -0.447212, 0.447212, 1.341635}, 2e-6));
}

DEVICE_TEST("an RMS norm squares in FP32 and reads a transposed input", "[kernels]") {
  const auto halves = filled<FP16>(device, {1, 8}, 300);
  kernel("rms_norm", rms_norm<FP16>)(device, halves, halves);
  CHECK(is_equal(halves, 1));

  const Tensor<FP32> in{device, {2, 2}, {3, 6, 4, 8}};
  const Tensor<FP32> out{device, {2, 2}};
  kernel("rms_norm", rms_norm<FP32>)(device, in.permute({1, 0}), out);
  CHECK(is_close(out, {0.848528, 1.131371, 0.848528, 1.131371}, 2e-6));
}

DEVICE_TEST("a weight gradient in BF16 is summed in FP32", "[kernels]") {
  const auto gradient =
      kernel("gradient", [](In<BF16, 3, 8> x, In<BF16, 3, 8> upstream, Out<FP32, 8> out) {
        store(col_sum(load<3, 8>(x, {0, 0}) * load<3, 8>(upstream, {0, 0})), {0}, out);
      });
  Values order = {-512, 1, 512};
  do {
    const Values upstream = tabulate(3, 8, [&](Int row, Int) { return order[row]; });
    const Tensor<FP32> out{device, {8}};
    gradient(device, filled<BF16>(device, {3, 8}, 1), tensor_of<BF16>(device, {3, 8}, upstream),
             out);
    CHECK(is_equal(out, 1));
  } while (std::ranges::next_permutation(order).found);
}

}  // namespace
}  // namespace pto::test
