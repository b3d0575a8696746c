// What is compiled, and how often.
#include "tests/support/compilations.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("a fault in a cached binary names the kernel that was launched", "[runtime]") {
  const auto first = kernel("first", [](Index k) { check(k > 0, "too small"); });
  const auto second = kernel("second", [](Index k) { check(k > 0, "too small"); });
  CHECK(faults(device, [&] { first(device, 0); }, {"'first'", line(-2)}));
  CHECK(faults(device, [&] { second(device, 0); }, {"'second'", line(-2)}));
}

DEVICE_TEST("every width from 1 to 4096 takes at most 40 compilations", "[runtime]") {
  const auto softmax =
      kernel("softmax", [](In<FP32, N, V> in, Scalar<FP32> scale, Out<FP32, N, V> out) {
        for (const Index i : grid(size(N))) {
          const auto x = load<1, V>(in, {i, 0});
          const auto e = row_expand_expdif(x, row_max(x));
          store(row_expand_div(e, row_sum(e)) * scale, {i, 0}, out);
        }
      });
  require_compiler(device);
  const Values logits = normal(8192, 1);
  const auto in = tensor_of<FP32>(device, {8192}, logits);
  const Tensor<FP32> out{device, {8192}};
  const JitStatistics before = jit_statistics();
  for (Int width = 1; width <= 4096; ++width) {
    CAPTURE(width);
    const TensorView<FP32> result{device, out.data(), {2, width}};
    softmax(device, TensorView<FP32>{device, in.data(), {2, width}}, 1, result);
    const Values want = host_softmax({logits.begin(), logits.begin() + (2 * width)}, width);
    REQUIRE(is_close(result, want, 0, 1e-5));
  }
  const JitStatistics after = jit_statistics();
  const Int binaries =
      after.compilations + after.disk_hits - before.compilations - before.disk_hits;
  CHECK(binaries >= 1);
  CHECK(binaries <= 40);

  const TensorView<FP32> rows{device, in.data(), {3, 100}};
  const TensorView<FP32> result{device, out.data(), {3, 100}};
  CHECK(work_done_by([&] { softmax(device, rows, 2.5, result); }) == "0 compiled, 0 from disk");
}

DEVICE_TEST("a cached launch does not allocate", "[runtime]") {
  require_compiler(device);
  const Tensor<FP32> x{device, {4, 100}};
  const Tensor<FP32> out{device, {4, 100}};
  const Tensor<INT64> labels{device, {4}};
  const Tensor<FP32> small{device, {8}};
  const auto add_one = adder(1);
  const auto allocations = [&] {
    const Int before = allocation_count();
    add_one(device, small);
    kernels::softmax(device, x, out);
    // A GPU counts the labels in a stage of its own, and a launch in stages borrows memory.
    if (device.uses_host_memory()) kernels::ce_hvp(device, x, x, labels, out);
    return allocation_count() - before;
  };
  CHECK(allocations() > 0);
  CHECK(allocations() == 0);
}

template <int Width>
void strided_exp_sum(In<FP32, Width, 2> in, Out<FP32, 1> out) {
  store(row_sum(exp(load<1, Width>(permute<1, 0>(in), {1, 0}))), {0}, out);
}

DEVICE_TEST("generated code does not grow with the tile", "[runtime]") {
  const auto code_size = [&](const auto& sum, Int width) {
    const Tensor<FP32> in{device, {width, 2}};
    const Tensor<FP32> out{device, {1}};
    sum(device, in, out);
    CHECK(is_equal(out, static_cast<double>(width)));
    return sum.source(device, in, out).size();
  };
  const std::size_t smallest = code_size(kernel("small", strided_exp_sum<256>), 256);
  CHECK(code_size(kernel("middling", strided_exp_sum<4096>), 4096) < 4 * smallest);
  const auto large = kernel("large", strided_exp_sum<65536>);
  // Only the simulated core must hold a fixed tile in a buffer.
  if (is_simulated(device))
    CHECK(throws([&] { code_size(large, 65536); }, {"[1, 65536]", "bytes"}));
  else
    CHECK(code_size(large, 65536) < 4 * smallest);
}

DEVICE_TEST("PTO_DUMP writes the traced program and the source on a cache hit too", "[runtime]") {
  const Tensor<FP32> x{device, {8}};
  const auto add_one = adder(1);
  add_one(device, x);
  const TemporaryFolder dumps;
  const ScopedVariable folder{"PTO_DUMP", dumps.path()};
  add_one(device, x);

  Words contents;
  for (const std::string& path : dumps.files()) contents.push_back(read_file(path));
  REQUIRE(contents.size() >= 2);
  CHECK(contains(dumps.files()[0], {"adder", "traced"}));
  CHECK(contains(contents[0], {"load", "exp", "store"}));
  CHECK(std::ranges::count(contents, add_one.source(device, x)) >= 1);
}

DEVICE_TEST("the source for 16-bit floats needs no header", "[runtime]") {
  const auto mix = kernel("mix", [](InOut<FP16, 8> x, InOut<BF16, 8> y) {
    store(load<1, 8>(x, {0}) + 1, {0}, x);
    store(load<1, 8>(y, {0}) + 1, {0}, y);
  });
  const Tensor<FP16> x{device, {8}};
  const Tensor<BF16> y{device, {8}};
  CHECK(mix.source(device, x, y).find("#include") == std::string::npos);
  mix(device, x, y);
  CHECK((is_equal(x, 1) && is_equal(y, 1)));
}

}  // namespace
}  // namespace pto::test
