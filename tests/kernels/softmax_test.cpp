#include "tests/support/test.hpp"

namespace pto::test {
namespace {

Values softmax_on(const Device& device, const Values& logits, Int width) {
  const Dimensions shape{std::ssize(logits) / width, width};
  const auto out = filled<FP32>(device, shape, -1);
  kernels::softmax(device, tensor_of<FP32>(device, shape, logits), out);
  return values_of(out);
}

DEVICE_TEST("the 64 x 64 softmax matches FP64 with and without scratch tiles", "[kernels]") {
  const auto plain = kernel("softmax", [](In<FP32, 64, 64> a, Out<FP32, 64, 64> out) {
    const Tile<64, 64, FP32> x = load<64, 64>(a, {0, 0});
    const Tile<64, 1, FP32> top = row_max(x);
    const Tile<64, 64, FP32> e = exp(row_expand_sub(x, top));
    store(row_expand_div(e, row_sum(e)), {0, 0}, out);
  });
  const auto with_scratch = kernel("softmax", [](In<FP32, 64, 64> a, Out<FP32, 64, 64> out) {
    const auto scratch = create_tile<64, 64, FP32>(MemorySpace::Vec);
    const auto x = load<64, 64>(a, {0, 0});
    const auto e = exp(row_expand_sub(x, row_max(x, scratch)));
    store(row_expand_div(e, row_sum(e, scratch)), {0, 0}, out);
  });
  const Values logits = normal(4096, 1, 3);
  for (const auto& softmax : {plain, with_scratch}) {
    const Tensor<FP32> out{device, {64, 64}};
    softmax(device, tensor_of<FP32>(device, {64, 64}, logits), out);
    CHECK(is_close(out, host_softmax(logits, 64), 0, 1e-5));
  }
}

DEVICE_TEST("softmax matches FP64 at every kind of width", "[kernels]") {
  for (const Int width : {1, 2, 7, 64, 100, 256, 781, 4096, 30522, 50257, 262144, 1100000}) {
    CAPTURE(width);
    const Int rows = width < 1000 ? 67 : 2;
    const Values logits = normal(rows * width, 2, 3);
    CHECK(is_close(softmax_on(device, logits, width), host_softmax(logits, width), 0, 1e-5));
  }
}

DEVICE_TEST("softmax is within one rounding in every float type", "[kernels]") {
  for_types<FP64, FP16, BF16>(device, [&]<class T>(T) {
    for (const Int width : {100, 4096, 50257}) {
      CAPTURE(width);
      const auto x = tensor_of<T>(device, {3, width}, normal(3 * width, 3, 3));
      const Tensor<T> out{device, {3, width}};
      kernels::softmax(device, x, out);
      const Values want = host_softmax(values_of(x), width);
      const double arithmetic = T::dtype == DType::FP64 ? 1e-12 : 1e-5;
      CHECK(is_within(
          out, want, [&](Int k) { return (ulp(want[k], T::dtype) / 2) + (arithmetic * want[k]); }));
    }
  });
}

DEVICE_TEST("a stretch of -inf adds nothing to a softmax wherever it lies", "[kernels]") {
  for (const Int width : kRowWidths) {
    CAPTURE(width);
    // Far below zero, so that a running maximum that starts from 0 loses the row.
    const Values logits = tabulate(3, width, [&](Int row, Int col) {
      const Int first_finite[] = {width - 2, 0, width / 2};
      return col == first_finite[row] || col == first_finite[row] + 1 ? -1000 : -kInf;
    });
    CHECK(is_close(softmax_on(device, logits, width), host_softmax(logits, width), 0, 1e-6));
  }
}

DEVICE_TEST("a row of -inf or with NaN or +inf is NaN and spares its neighbours", "[kernels]") {
  for (const Int width : {3, 781, 50257, 300000}) {
    CAPTURE(width);
    Values logits(4 * width);
    std::fill_n(logits.begin(), width, -kInf);
    logits[(3 * width) - 1] = kNaN;
    logits[(3 * width) + 1] = kInf;
    const Values want = tabulate(
        4, width, [&](Int row, Int) { return row == 1 ? 1 / static_cast<double>(width) : kNaN; });
    CHECK(is_close(softmax_on(device, logits, width), want, 0, 1e-5));
  }
}

DEVICE_TEST("softmax survives the largest finite logits", "[kernels]") {
  CHECK(is_equal(softmax_on(device, {-3e38, 0, 3e38, 1e14, 2e14, 3e14}, 3), {0, 0, 1, 0, 0, 1}));
  CHECK(is_close(softmax_on(device, {3e38, 3e38, 3e38, -3e38, -3e38, -3e38}, 3), 1.0 / 3, 1e-7));
}

DEVICE_TEST("softmax takes any rank and any strides", "[kernels]") {
  const auto base = tensor_of<FP32>(device, {2, 3, 4, 5, 9}, normal(1080, 4));
  const TensorView<FP32> views[] = {base.view(),
                                    base.slice(4, 1, 8),
                                    base.slice(2, 1, 3),
                                    base.permute({4, 3, 2, 1, 0}),
                                    {device, base.data(), {37}},
                                    {device, base.data() + 36, {3, 37}, {40, -1}},
                                    {device, base.data(), {3, 4}, {0, 0}}};
  for (const TensorView<FP32>& x : views) {
    INFO(detail::to_string(x.shape()) << " by " << detail::to_string(x.strides()));
    const Tensor<FP32> out{device, x.shape()};
    kernels::softmax(device, x, out);
    CHECK(is_close(out, host_softmax(values_of(x), x.shape().back()), 0, 1e-5));
  }
}

DEVICE_TEST("softmax takes large inputs whose rows run across memory", "[kernels]") {
  const auto base = tensor_of<FP32>(device, {2, 131, 3, 5, 67}, normal(2 * 131 * 3 * 5 * 67, 4));
  const TensorView<FP32> views[] = {base.permute({4, 0, 2, 3, 1}),
                                    base.permute({3, 2, 0, 4, 1}),
                                    {device, base.data(), {263, 1000}, {1, 263}}};
  for (const TensorView<FP32>& x : views) {
    INFO(detail::to_string(x.shape()) << " by " << detail::to_string(x.strides()));
    const Values expected = host_softmax(values_of(x), x.shape().back());
    const Tensor<FP32> out{device, x.shape()};
    kernels::softmax(device, x, out);
    CHECK(is_close(out, expected, 0, 1e-5));
    kernels::softmax(device, x, x);
    CHECK(is_close(x, expected, 0, 1e-5));
  }
}

DEVICE_TEST("softmax works in place on a misaligned view and touches nothing else", "[kernels]") {
  for (const Int width : {7, 781, 4096, 50257, 300000}) {
    CAPTURE(width);
    const auto storage = filled<FP32>(device, {3, width + 4}, kNaN);
    const auto x = storage.slice(1, 1, width + 1);
    const Values logits = normal(3 * width, 5);
    x.assign(logits);
    kernels::softmax(device, x, x);
    CHECK(is_close(x, host_softmax(logits, width), 0, 1e-5));
    CHECK(is_equal(storage.slice(1, 0, 1), kNaN));
    CHECK(is_equal(storage.slice(1, width + 1, width + 4), kNaN));
  }
}

DEVICE_TEST("softmax of no rows or no columns writes nothing", "[kernels]") {
  const auto x = filled<FP32>(device, {2, 8}, 1);
  const auto out = filled<FP32>(device, {2, 8}, 5);
  for (const int axis : {0, 1})
    kernels::softmax(device, x.slice(axis, 0, 0), out.slice(axis, 0, 0));
  kernels::softmax(device, Tensor<FP32>{device, {0, 8}}, Tensor<FP32>{device, {0, 8}});
  CHECK(is_equal(out, 5));
}

DEVICE_TEST("softmax refuses a wrong or broadcast output and leaves it untouched", "[kernels]") {
  const auto x = filled<FP32>(device, {3, 4}, 1);
  const auto out = filled<FP32>(device, {4, 3}, 5);
  const TensorView<FP32> broadcast{device, out.data(), {3, 4}, {0, 1}};
  CHECK(throws([&] { kernels::softmax(device, x, out); }, {"softmax", "[3, 4]", "[4, 3]", line()}));
  CHECK(throws([&] { kernels::softmax(device, x, broadcast); }, {"softmax", "broadcast", line()}));
  CHECK(is_equal(out, 5));
}

}  // namespace
}  // namespace pto::test
