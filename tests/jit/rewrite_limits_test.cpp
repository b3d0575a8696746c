// Inputs at the edge of what a rewrite or a layout assumes.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("huge weights on masked logits do not overflow a merged sum", "[passes]") {
  const auto mean = kernel("mean_logit", [](In<FP32, N, V> logits, Out<FP32, N, 1> out) {
    for (const Index i : grid(size(N))) {
      auto x = load<1, V>(logits, {i, 0});
      auto e = row_expand_expdif(x, row_max(x));
      store(row_sum(row_expand_div(e, row_sum(e)) * x), {i, 0}, out);
    }
  });
  const Int width = 50257;
  const Values logits = tabulate(2, width, [](Int row, Int col) {
    return row == 0 && col < width - 8 ? std::numeric_limits<float>::lowest() : 1.0;
  });
  const Tensor<FP32> out{device, {2, 1}};
  mean(device, tensor_of<FP32>(device, {2, width}, logits), out);
  CHECK(is_close(out, 1.0, 1e-4));
}

DEVICE_TEST("a divisor that is a softmax's sum in only some columns stays inside a sum",
            "[passes]") {
  const auto k = kernel("k", [](In<FP32, 1, V> in, Out<FP32, 1, V> out) {
    const auto x = load<1, V>(in, {0, 0});
    const Tile e = row_expand_expdif(x, row_max(x));
    const Tile divisor = where(col_index<1, V>() < 3, row_expand<V>(row_sum(e)), 1);
    store(row_expand_mul(x, row_sum(e / divisor)), {0, 0}, out);
  });
  const Tensor<FP32> out{device, {1, 4}};
  k(device, filled<FP32>(device, {1, 4}, 2), out);
  CHECK(is_close(out, 2 * (0.75 + 1), 1e-6));
}

DEVICE_TEST("a narrow row that is held in place of its load is stored as it is", "[passes]") {
  const auto k = kernel("k", [](In<BF16, N, V> in, Out<BF16, N, V> first, Out<BF16, N, V> second) {
    for (const Index i : grid(size(N))) {
      const auto y = cast<BF16>(exp(tanh(sin(cast<FP32>(load<1, V>(in, {i, 0}))))));
      store(y, {i, 0}, first);
      const auto wide = cast<FP32>(y);
      const auto e = row_expand_expdif(wide, row_max(wide));
      store(where(row_expand_div(e, row_sum(e)) > 1e-5, y, 0), {i, 0}, second);
    }
  });
  const Dimensions shape{2, 32768};
  const Tensor<BF16> first{device, shape}, second{device, shape};
  k(device, filled<BF16>(device, shape, 0), first, second);
  CHECK(is_equal(first, 1));
  CHECK(is_equal(second, 1));
}

DEVICE_TEST("odd rows too long to hold are updated in place, one after another", "[passes]") {
  const auto shift = kernel("shift", [](InOut<FP32, N, V> rows, Out<FP32, N, V> out) {
    for (const Index i : range(size(N))) {
      auto x = load<1, V>(rows, {i, 0}) + 1;
      store(x, {i, 0}, rows);
      store(row_expand_sub(x, row_max(x)), {i, 0}, out);
    }
  });
  const Int width = 1100001;
  const Values before = small_integers(4 * width, 1);
  const Tensor<FP32> out{device, {4, width}};
  shift(device, tensor_of<FP32>(device, {4, width}, before), out);
  CHECK(is_equal(
      out, tabulate(4, width, [&](Int row, Int col) { return before[(row * width) + col] - 8; })));
}

DEVICE_TEST("a check after a loop that cannot run reports its own message", "[passes]") {
  const auto guarded = kernel("guarded", [](In<INT64, N> in, Index n, Out<INT64, 1> out) {
    Index sum = 0;
    for (const Index k : range(1, 1)) sum += read(in, {k});
    check(n < 5, "n is {}", n);
    write(sum, {0}, out);
  });
  const Tensor<INT64> in{device, {3}};
  const Tensor<INT64> out{device, {1}};
  CHECK(faults(device, [&] { guarded(device, in, 7, out); }, {"n is 7"}));
}

DEVICE_TEST("an empty row of bytes reduces to its own type's identity", "[passes]") {
  const auto extremes = kernel("extremes", [](In<INT8, 1, V> in, Out<INT8, 2> out) {
    store(row_max(load<1, V>(in, {0, 0})), {0}, out);
    store(row_min(load<1, V>(in, {0, 0})), {1}, out);
  });
  const Tensor<INT8> out{device, {2}};
  extremes(device, Tensor<INT8>{device, {1, 0}}, out);
  CHECK(is_equal(out, {-128, 127}));
}

}  // namespace
}  // namespace pto::test
