// What `explain` says of the compiler's choices.
#include <pto/ad.hpp>

#include "tests/support/offline_cuda.hpp"
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

const std::string kLoadLine = line(3);
void softmax_rows(In<FP32, N, V> x, Out<FP32, N, V> out) {
  for (Index i : grid(size(N))) {
    const auto row = load<1, V>(x, {i, 0});
    const auto e = row_expand_expdif(row, row_max(row));
    store(row_expand_div(e, row_sum(e)), {i, 0}, out);
  }
}

bool has_gpu_target() {
  if (!has_nvrtc()) WARN("skipped: there is no NVRTC");
  return has_nvrtc();
}

/// Nothing touches the elements, so the view may be larger than any memory here.
TensorView<FP32> pretend(Int start, const Dimensions& shape, const Dimensions& strides) {
  return {Device{"ref"}, reinterpret_cast<float*>(start << 40), shape, strides};
}

std::string softmax_on_gpu(Int width, Int step = 1, const KernelOptions& options = {}) {
  return kernel("softmax", softmax_rows, options)
      .explain("sm_90", Device{"ref"}, pretend(1, {64, width}, {width * step, step}),
               pretend(2, {64, width}, {width, 1}));
}

TEST_CASE("explain says by line how a GPU that is not here would run a kernel", "[host]") {
  if (!has_gpu_target()) return;
  const std::string held = softmax_on_gpu(4096);
  CHECK(contains(
      held,
      {"'softmax' on sm_90 takes 1 launch", "256 to a row", "registers", "fused into 2 passes",
       kLoadLine.substr(kLoadLine.rfind('/') + 1) + "\n  load reads argument 1 16 bytes at a time",
       "is held in"}));
  CHECK_FALSE(contains(held, {"Slow"}));
  CHECK(contains(softmax_on_gpu(50304), {"form a cluster"}));
  CHECK(contains(softmax_on_gpu(1 << 23), {"Slow: 2 passes each read argument 1", "To avoid it"}));
  CHECK(contains(softmax_on_gpu(4096, 3), {"Slow: load reads argument 1 one element at a time"}));
  const std::string idle = softmax_on_gpu(4096, 1, {.approximate_functions = true, .warps = 8});
  CHECK(contains(idle, {"The option .warps has no effect"}));
  CHECK_FALSE(contains(idle, {"approximate_functions"}));
}

TEST_CASE("explain tells of tensor cores, scratch memory and further launches", "[host]") {
  if (!has_gpu_target()) return;
  const Device device{"ref"};
  const auto k = kernel("product", [](In<FP32, N, 64> x, Out<FP32, 64, 64> out) {
    for (Index i : grid(range(0, size(N), 64))) {
      const auto tile = load<64, 64>(x, {i, 0});
      grid_sum(matmul(transpose(row_expand_sub(tile, row_max(tile))), tile), {0, 0}, out);
    }
  });
  const auto x = pretend(1, {6400, 64}, {64, 1}), out = pretend(2, {64, 64}, {64, 1});
  CHECK(contains(k.explain("sm_90", device, x, out),
                 {"takes 2 launches", "Launch 2 adds up", "not on the tensor cores",
                  "the option .tf32", "transpose passes a [64, 64] tile through shared memory"}));
  CHECK(contains(k.with_options({.tf32 = true}).explain("sm_80", device, x, out),
                 {"matmul runs on the tensor cores"}));
  CHECK(throws([&] { std::ignore = k.explain("sm_7", device, x, out); },
               {"explain", "no target 'sm_7'", line()}));
}

TEST_CASE("explain calls a narrow access slow only below 4 bytes", "[host]") {
  if (!has_gpu_target()) return;
  for (const auto& [width, words] : {std::pair{10, "only 8 bytes"}, {127, "only 4 bytes"}}) {
    const std::string text = softmax_on_gpu(width);
    CHECK(contains(text, {words}));
    CHECK_FALSE(contains(text, {"Slow"}));
  }
  const auto twice = kernel("twice", [](In<BF16, N, V> x, Out<BF16, N, V> out) {
    for (Index i : grid(size(N))) store(load<1, V>(x, {i, 0}) * 2, {i, 0}, out);
  });
  const Device device{"ref"};
  const Tensor<BF16> x{device, {64, 11}}, out = x;
  CHECK(contains(twice.explain("sm_90", device, x, out),
                 {"Slow: load reads argument 1 only 2 bytes", "multiples of 16 bytes"}));
}

/// For a kernel from one square matrix to another.
std::string on_gpu(const auto& body) {
  return kernel("square", body)
      .explain("sm_90", Device{"ref"}, pretend(1, {4096, 4096}, {4096, 1}),
               pretend(2, {4096, 4096}, {4096, 1}));
}

TEST_CASE("explain calls a long loop with no grid slow on a GPU", "[host]") {
  if (!has_gpu_target()) return;
  const auto over_rows = [](const std::function<Index()>& count) {
    return on_gpu([&](In<FP32, N, V> x, Out<FP32, N, V> out) {
      for (Index i : range(count())) {
        const auto row = load<1, V>(x, {i, 0});
        store(row_expand_sub(row, row_max(row)), {i, 0}, out);
      }
    });
  };
  const Words alarm{"Slow: There is no grid", "in place of the range"};
  CHECK(contains(over_rows([] { return size(N); }), alarm));
  CHECK(contains(over_rows([] { return Index{4096}; }), alarm));
  CHECK_FALSE(contains(over_rows([] { return Index{4}; }), {"Slow"}));
}

TEST_CASE("explain calls a deep product with no grid slow on a GPU", "[host]") {
  if (!has_gpu_target()) return;
  const auto corner = [](bool has_grid) {
    return on_gpu([=](In<FP32, N, V> x, Out<FP32, N, V> out) {
      const auto multiply = [&](Index i) {
        const auto rows = load<64, V>(x, {i, 0});
        store(matmul(rows, transpose(rows)), {i, 0}, out);
      };
      if (!has_grid) return multiply(0);
      for (Index i : grid(range(0, 64, 64))) multiply(i);
    });
  };
  CHECK(contains(corner(false), {"Slow: There is no grid", "even if there is only one"}));
  const std::string remedied = corner(true);
  CHECK(contains(remedied, {"into shares"}));
  CHECK_FALSE(contains(remedied, {"no grid"}));
}

TEST_CASE("explain calls a column across memory slow on a GPU, unless it is minor", "[host]") {
  if (!has_gpu_target()) return;
  CHECK(contains(on_gpu([](In<FP32, N, V> x, Out<FP32, V, N> out) {
                   for (Index i : grid(size(N) - 1))
                     store(transpose(load<1, V>(x, {i, 0})), {0, i}, out);
                 }),
                 {"Slow: store writes argument 2 one element at a time"}));
  CHECK_FALSE(contains(on_gpu([](In<FP32, N, V> x, Out<FP32, N, V> out) {
                         for (Index i : grid(range(0, size(N), 32)))
                           store(row_sum(load<32, 128>(x, {i, 0})), {i, 0}, out);
                       }),
                       {"Slow"}));
}

DEVICE_TEST("explain does not blame a kernel for the temporaries of its totals", "[host]") {
  const auto totals = kernel("totals", [](In<FP32, N, V> x, Out<FP32, 1> all, Out<FP32, V> each) {
    for (Index i : grid(size(N))) {
      const auto row = load<1, V>(x, {i, 0});
      grid_sum(row_sum(row), {0}, all);
      grid_sum(row, {0}, each);
    }
  });
  const std::string text = totals.explain(device, Tensor<FP32>{device, {512, 512}},
                                          Tensor<FP32>{device, {1}}, Tensor<FP32>{device, {512}});
  INFO(text);
  if (device.name() == "cpu")
    CHECK(contains(text, {"grid_sum reads a temporary tensor one element at a time"}));
  CHECK_FALSE(contains(text, {"Slow"}));
}

DEVICE_TEST("a costly tile that a loop does not change is computed before it", "[host]") {
  const auto decay =
      kernel("decay", [](In<FP32, 64> rates, In<FP32, M, 64> in, Out<FP32, M, 64> out) {
        const auto kept = exp2(load<1, 64>(rates, {0}));
        for (const Index t : range(size(M))) store(kept * load<1, 64>(in, {t, 0}), {t, 0}, out);
      });
  const Tensor<FP32> rates = filled<FP32>(device, {64}, 0), x = filled<FP32>(device, {5, 64}, 3);
  const Tensor<FP32> out{device, {5, 64}};
  decay(device, rates, x, out);
  CHECK(is_close(out, 3, 1e-5));
  const std::string held = "result of exp2 is held";
  if (device.name() == "cpu") CHECK(contains(decay.explain(device, rates, x, out), {held}));
  if (has_gpu_target()) CHECK(contains(decay.explain("sm_90", device, rates, x, out), {held}));
}

TEST_CASE("explain says which tensors a derived kernel reads and writes", "[host]") {
  if (!has_gpu_target()) return;
  const auto square = kernel("square", [](In<FP32, N, V> x, Out<FP32, N, V> y) {
    for (Index i : grid(size(N))) store(load<1, V>(x, {i, 0}) * load<1, V>(x, {i, 0}), {i, 0}, y);
  });
  const Device device{"ref"};
  const Tensor<FP32> x{device, {64, 512}}, cotangent = x, gradient = x;
  CHECK(contains(ad::vjp(square).explain("sm_90", device, x, cotangent, gradient),
                 {"store reads argument 2", "load writes argument 3"}));
}

DEVICE_TEST("every device explains itself", "[host]") {
  const Tensor<FP32> x{device, {4, 100}}, out = x;
  CHECK(contains(kernel("softmax", softmax_rows, {.tf32 = true}).explain(device, x, out),
                 {"on " + device.name(), ".tf32 has no effect"}));
}

}  // namespace
}  // namespace pto::test
