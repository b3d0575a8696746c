// Kernels just large enough for a back end to divide them into stretches. Their numbers are small
// integers, so every result is exact unless it says otherwise.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

using Row = Tile<1, V, FP32>;

/// Launches a kernel that must be large enough to be divided, where kernels are.
template <class Kernel, class... Arguments>
void launch_divided(const Kernel& huge, const Device& device, const Arguments&... arguments) {
  huge(device, arguments...);
  if (device.name() != "ref" && !is_simulated(device))
    CHECK(contains(huge.source(device, arguments...), {"stretch"}));
}

/// Adds nothing in the end, in `steps` operations that cannot be folded away.
template <class T>
Tile<1, V, T> wander(Tile<1, V, T> x, int steps) {
  for (int step = 0; step < steps; step += 2) x = x + (step % 7 + 1) - (step % 7 + 1);
  return x;
}

DEVICE_TEST("a long chain feeds a maximum and a sum of exponentials", "[passes]") {
  const auto chain =
      kernel("chain", [](In<BF16, N, V> in, Out<BF16, N, V> out, Out<FP32, N, 1> sums) {
        for (const Index i : grid(size(N))) {
          const auto first = load<1, V>(in, {i, 0});
          const auto last = wander<BF16>(first, 700) + first;
          store(last, {i, 0}, out);
          const auto x = cast<FP32>(last);
          store(row_sum(exp(row_expand_sub(x, row_max(x)))), {i, 0}, sums);
        }
      });
  // Long enough for segments on a CPU, and for a peeled row and a running maximum on a GPU.
  const Int width = device.name() == "cpu" ? 70001 : 1101;
  const Values values = small_integers(2 * width, 1);
  const Tensor<BF16> out{device, {2, width}};
  const Tensor<FP32> sums{device, {2, 1}};
  launch_divided(chain, device, tensor_of<BF16>(device, {2, width}, values), out, sums);

  CHECK(
      is_equal(out, tabulate(2, width, [&](Int i, Int j) { return 2 * values[(i * width) + j]; })));
  Values expected(2);
  for (Int k = 0; k < 2 * width; ++k) expected[k / width] += std::exp((2 * values[k]) - 16);
  CHECK(is_close(sums, expected, 0, 1e-4));
}

DEVICE_TEST("values and a failed check cross many branches, loops and reductions", "[passes]") {
  // A multiple of 12. NVRTC is slow, and its kernels are divided sooner.
  const int count = device.name() == "cpu" ? 60 : 24;
  constexpr Int kWidth = 19;
  const auto steps = kernel("steps", [count](InOut<FP32, N, V> x, Index forbidden) {
    for (const Index i : grid(size(N))) {
      Row row = load<1, V>(x, {i, 0});
      Index taken = 0;
      for (int step = 0; step < count; ++step) {
        when((i + step) % 3 == 0, [&] {
          row += step;
          taken += 1;
        });
        for ([[maybe_unused]] const Index trip : range(i)) row += 1;
        if (step % 4 == 0) row = row_expand_sub(row, row_min(row));
        if (step == count - 4) check(taken != forbidden, "took {} branches", taken);
      }
      store(row + cast<FP32>(taken), {i, 0}, x);
    }
  });
  const auto x = tensor_of<FP32>(device, {3, kWidth}, counting(3 * kWidth));
  launch_divided(steps, device, x, -1);
  // The last subtraction leaves a column's number. Three steps follow it, and each row takes one.
  const Int last_taken[] = {count - 3, count - 1, count - 2};
  CHECK(is_equal(x, tabulate(3, kWidth, [&](Int i, Int j) {
                   return j + last_taken[i] + (3 * i) + (count / 3);
                 })));
  CHECK(throws(
      [&] {
        steps(device, x, (count / 3) - 1);
        device.synchronize();
      },
      {"took " + std::to_string((count / 3) - 1) + " branches", __FILE__}));
}

DEVICE_TEST("a sweep with many ragged accesses updates a row in place and swaps tiles",
            "[passes]") {
  constexpr int kTaps = 6;
  const auto taps =
      kernel("taps", [](In<FP32, V> in, InOut<FP32, V> x, Out<FP32, V> out, Index trips) {
        Row a = load<1, V>(in, {0});
        Row b = a * 2;
        for ([[maybe_unused]] const Index trip : range(trips)) {
          const Row old = load<1, V>(x, {0});
          Row sum = a;
          for (int tap = 1; tap <= kTaps; ++tap)
            sum = wander<FP32>(sum, 340) + load<1, V>(in, {tap}, {.fill = 0});
          store(sum, {0}, x);
          store(old - b, {0}, out);
          std::swap(a, b);
        }
      });
  // A GPU holds the first width on chip. The second, which it alone can afford, is in its
  // workspace.
  const bool is_gpu = device.name().starts_with("cuda") && !is_stand_in(device);
  for (const Int width : {Int{13}, Int{2'200'000}}) {
    if (width > 13 && !is_gpu) continue;
    const Values in = small_integers(width, 2);
    const auto window = [&](Int j) {
      return std::accumulate(in.begin() + j + 1, in.begin() + std::min(j + kTaps + 1, width), 0.0);
    };
    const Tensor<FP32> x{device, {width}}, out{device, {width}};
    launch_divided(taps, device, tensor_of<FP32>(device, {width}, in), x, out, 2);
    CHECK(is_equal(x, tabulate(1, width, [&](Int, Int j) { return (2 * in[j]) + window(j); })));
    CHECK(is_equal(out, tabulate(1, width, [&](Int, Int j) { return window(j); })));
  }
}

DEVICE_TEST("a long chain runs between two products", "[passes]") {
  const auto products =
      kernel("products", [](In<FP16, 16, 16> a, Out<FP32, 16, 16> out, Scalar<FP32> shift) {
        const auto factor = load<16, 16>(a, {0, 0});
        auto sum = matmul(factor, factor);
        for (int step = 0; step < 1050; ++step) sum = shift - (sum + 1);
        store(matmul(cast<FP16>(sum), factor), {0, 0}, out);
      });
  const Values doubling = tabulate(16, 16, [](Int i, Int j) { return j == (i + 1) % 16 ? 2 : 0; });
  const Tensor<FP32> out{device, {16, 16}};
  launch_divided(products, device, tensor_of<FP16>(device, {16, 16}, doubling), out, 3);
  CHECK(is_equal(out, tabulate(16, 16, [](Int i, Int j) { return j == (i + 3) % 16 ? 8 : 0; })));
}

DEVICE_TEST("a streamed chain of reductions does not start again for each", "[passes]") {
  if (!is_simulated(device)) skip("other devices hold a costly value from its first use");
  constexpr Int kWidth = 50000;
  const auto chain = [](int steps) {
    return kernel("chain", [steps](InOut<FP32, V> x) {
      Row row = load<1, V>(x, {0});
      for (int step = 0; step < steps; ++step) row = row_expand_sub(row * 3, row_min(row)) / 3;
      store(row_expand_sub(row, row_min(row)), {0}, x);
    });
  };
  const Values values = tabulate(1, kWidth, [](Int, Int j) { return j % 11; });
  const auto x = tensor_of<FP32>(device, {kWidth}, values);
  CHECK(chain(80).source(device, x).size() < 3 * chain(40).source(device, x).size());
  chain(40)(device, x);
  CHECK(is_equal(x, values));
}

}  // namespace
}  // namespace pto::test
