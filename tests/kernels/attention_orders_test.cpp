// Attention's options, each at every order.
#include "tests/kernels/attention_trial.hpp"

namespace pto::test::attention_trial {
namespace {

DEVICE_TEST("attention's derivatives in BF16, with grouped heads", "[attention]") {
  check_orders<BF16>(device, {2, 2, 1, 150, 140, 64});
}

DEVICE_TEST("attention's derivatives in FP32 and FP64", "[attention]") {
  check_orders<FP32>(device, {1, 2, 2, 70, 140, 37, Causal::bottom_right});
  check_orders<FP64>(device, {1, 1, 1, 40, 50, 16});
}

DEVICE_TEST("attention's derivatives under a causal mask, with large heads", "[attention]") {
  check_orders<BF16>(device, {1, 1, 1, 200, 170, 128, Causal::top_left});
}

DEVICE_TEST("attention's derivatives with the largest heads", "[attention]") {
  check_orders<FP16>(device, {1, 1, 1, 70, 70, 256});
}

DEVICE_TEST("attention's derivatives use nothing past a length, or outside a window",
            "[attention]") {
  Setting ragged{4, 2, 1, 140, 150, 16, Causal::bottom_right, {.left = 20}};
  ragged.query_lengths = {140, 1, 0, 129};
  ragged.key_lengths = {150, 128, 9, 0};
  check_orders<FP16>(device, ragged);
}

DEVICE_TEST("attention's derivatives in windows of any width", "[attention]") {
  for (const kernels::AttentionWindow window :
       {kernels::AttentionWindow{0, 0}, {130, 3}, {5, std::numeric_limits<Int>::max()}})
    check_orders<FP32>(device, {.queries = 290, .keys = 150, .head_size = 8, .window = window});
}

DEVICE_TEST("attention's derivatives with a cap, a bias, a mask and dropout", "[attention]") {
  check_orders<BF16>(device, {.batch = 2,
                              .heads = 2,
                              .queries = 70,
                              .keys = 136,
                              .softcap = 1.5,
                              .bias = {1, 2, 70, 136},
                              .mask = {2, 1, 70, 136},
                              .dropout = 0.25});
}

DEVICE_TEST("the gradient of a bias for each key is summed over heads and queries", "[attention]") {
  check_orders<FP32>(device, {.batch = 2,
                              .heads = 2,
                              .queries = 133,
                              .keys = 40,
                              .head_size = 8,
                              .scale = -0.3,
                              .bias = {2, 1, 1, 40},
                              .varying = "b"});
}

DEVICE_TEST("the gradient of a bias for each query is summed over sequences and keys",
            "[attention]") {
  check_orders<FP32>(device, {.batch = 2,
                              .heads = 2,
                              .queries = 30,
                              .keys = 140,
                              .head_size = 8,
                              .bias = {1, 2, 30, 1},
                              .varying = "qbg"});
}

DEVICE_TEST("attention's derivatives survive a bias that swamps its log-sum-exp", "[attention]") {
  check_orders<FP32>(device, {.queries = 40, .keys = 50, .bias = {1, 1, 40, 50}, .offset = -3e38});
}

DEVICE_TEST("a tangent of attention that is left out is zero", "[attention]") {
  for (const char* varying : {"q", "v", "g"})
    check_orders<BF16>(device, {.queries = 40, .keys = 50, .varying = varying});
}

DEVICE_TEST("attention's derivatives in TF32", "[attention]") {
  check_orders<FP32>(device, {.queries = 140, .keys = 150, .head_size = 64, .tf32 = true});
}

DEVICE_TEST("attention's derivatives with a single query", "[attention]") {
  check_orders<FP32>(device, {.batch = 2,
                              .heads = 6,
                              .groups = 2,
                              .queries = 1,
                              .keys = 70,
                              .mask = {1, 6, 1, 70},
                              .dropout = 0.5});
}

DEVICE_TEST("attention's gradients have the same bits on every run", "[attention]") {
  const Dimensions shape{2, 2, 150, 64};
  const auto random = [&](int seed) { return testing::randn<BF16>(device, shape, seed); };
  const kernels::SavedAttention<BF16> saved{random(1), random(2), random(3), random(0),
                                            Tensor<FP32>{device, {2, 2, 150}}};
  kernels::attention(device, saved.q, saved.k, saved.v, saved.out,
                     {.log_sum_exp = saved.log_sum_exp});
  const auto gradients = [&] {
    const Tensor<BF16> all{device, {3, 2, 2, 150, 64}};
    const auto part = [&](Int n) { return all.slice(0, n, n + 1).reshape(shape); };
    kernels::attention_backward(device, saved, {random(4)}, {part(0), part(1), part(2)});
    return values_of(all);
  };
  const Values first = gradients();
  for (int run = 0; run < 3; ++run) CHECK(is_identical(gradients(), first));
}

TEST_CASE("attention's derivatives refuse what does not fit, and write nothing", "[attention]") {
  const Device device{"ref"};
  const auto sevens = [&](const Dimensions& shape) { return filled<FP32>(device, shape, 7); };
  const Tensor<FP32> x = sevens({1, 1, 3, 8}), result = x;
  const kernels::SavedAttention<FP32> saved{x, x, x, x, sevens({1, 1, 3})};
  const auto refuses = [&](const kernels::OfAttentionInputs<FP32>& wanted,
                           const kernels::AttentionOptions<FP32>& options, const Words& words) {
    return throws([&] { kernels::attention_backward(device, saved, {x}, wanted, options); }, words);
  };
  CHECK(refuses({result, sevens({3, 8})}, {}, {"gradient of k", "[3, 8]", line(-2)}));
  CHECK(refuses({result, result}, {}, {"gradient of k", "overlaps the gradient of q"}));
  CHECK(refuses({result, {}, x}, {}, {"gradient of v", "overlaps q"}));
  CHECK(refuses({.q = result, .bias = sevens({3})}, {}, {"no bias"}));
  CHECK(refuses({result}, {.window = {-2, 0}}, {"window", "-2"}));
  CHECK(refuses({result}, {.softcap = 0}, {"softcap", "not 0"}));
  CHECK(refuses({result}, {.dropout = 1.5}, {"dropout", "1.5"}));
  CHECK(refuses({result}, {.mask = Tensor<Bool>{device, {2, 3}}}, {"mask", "[2, 3]"}));
  CHECK(is_equal(result, 7));
}

}  // namespace
}  // namespace pto::test::attention_trial
