// Derivatives of products whose rows or columns are a Dim, against `ref`, which computes them
// whole.
#include <pto/ad.hpp>

#include "tests/lang/matmul_stream.hpp"
#include "tests/support/offline_cuda.hpp"

namespace pto::test::streaming {
namespace {

Values tangent(const Device& device, const auto& forward, const Problem& problem) {
  const Tensors t{device, problem};
  const Tensors dt{device, problem, 10};
  forward(device, t.q, t.k, t.v, t.bias, problem.scale, problem.reach, t.out, dt.q, dt.k, dt.v,
          std::nullopt, dt.out);
  Values both = values_of(t.out);
  std::ranges::copy(values_of(dt.out), std::back_inserter(both));
  return both;
}

DEVICE_TEST("streamed variants of attention have tangents", "[derivatives]") {
  skip_the_oracle(device);
  for (const Variant& variant : variants_for(device, 7)) {
    INFO(variant.name);
    const auto forward = ad::jvp(attention_of(variant.mix));
    CHECK(is_as_on_ref(
        device,
        [&](const Device& on) { return tangent(on, forward, {.queries = 40, .keys = 300}); },
        10 * variant.tolerance));
  }
}

void attend_with_tangent(In<BF16, M, 64> q, In<BF16, N, 64> k, In<BF16, M, 64> dq,
                         In<BF16, N, 64> dk, Out<FP32, M, 64> out) {
  for (const Index i : grid(range(0, size(M), 64))) {
    const auto attention = [](const auto& queries, const auto& keys) {
      const auto s = matmul(queries, transpose(keys)) / 8;
      const auto e = row_expand_expdif(s, row_max(s));
      return row_expand_div(matmul(cast<BF16>(e), keys), row_sum(e));
    };
    const auto [y, dy] =
        ad::jvp(attention, std::tuple{load<64, 64>(q, {i, 0}), load<N, 64>(k, {0, 0})},
                std::tuple{load<64, 64>(dq, {i, 0}), load<N, 64>(dk, {0, 0})});
    store(y + dy, {i, 0}, out);
  }
}

DEVICE_TEST("a tangent inside a kernel is streamed with its value", "[derivatives]") {
  skip_the_oracle(device);
  const auto forward = kernel("forward", attend_with_tangent);
  CHECK(is_as_on_ref(
      device,
      [&](const Device& on) {
        const auto input = [&](Int rows, unsigned seed) {
          return tensor_of<BF16>(on, normal_matrix(rows, 64, seed, DType::BF16));
        };
        const Tensor<FP32> out{on, {70, 64}};
        forward(on, input(70, 1), input(300, 2), input(70, 3), input(300, 4), out);
        return values_of(out);
      },
      2e-2));
  if (!has_nvrtc()) return;
  const Tensor<BF16> x{device, {256, 64}};
  const std::string text =
      forward.explain("sm_90", device, x, x, x, x, Tensor<FP32>{device, {256, 64}});
  INFO(text);
  CHECK(contains(text, {"in 1 loop"}));
  CHECK_FALSE(contains(text, {"Slow"}));
  CHECK_FALSE(contains(text, {"transpose"}));
}

DEVICE_TEST("a loss over a vocabulary has a tangent and gradients, and stores no logit",
            "[derivatives]") {
  skip_the_oracle(device);
  const auto loss =
      kernel("loss", [](In<FP32, M, D> hidden, In<FP32, N, D> weight, Out<FP32, M> losses) {
        for (const Index i : grid(range(0, size(M), kRows))) {
          const Scores s =
              matmul(load<kRows, D>(hidden, {i, 0}), transpose(load<N, D>(weight, {0, 0})));
          store(row_max(s) + log(row_sum(weights_of(s))) -
                    row_gather(s, (row_index<kRows, 1>() + i) * 4),
                {i}, losses);
        }
      });
  const auto forward = ad::jvp(loss);
  const auto backward = ad::vjp(loss);
  CHECK(is_as_on_ref(
      device,
      [&](const Device& on) {
        const Tensors t{on, {.keys = 300}}, u{on, {.keys = 300}, 10};
        const Tensor<FP32> losses{on, {70}}, tangents{on, {70}};
        forward(on, t.q, t.k, losses, u.q, u.k, tangents);
        backward(on, t.q, t.k, tangents, u.q, u.k);
        if (!is_stand_in(device) && on.name() != "ref") {
          CHECK(contains(forward.explain(on, t.q, t.k, losses, u.q, u.k, tangents),
                         {"along N in 1 loop"}));
          CHECK_FALSE(
              contains(backward.explain(on, t.q, t.k, tangents, u.q, u.k), {"computed whole"}));
        }
        Values all = values_of(u.q);
        std::ranges::copy(values_of(u.k), std::back_inserter(all));
        return all;
      },
      1e-3));
}

DEVICE_TEST("streamed attention has gradients, and second tangents", "[derivatives]") {
  skip_the_oracle(device);
  const Problem problem{.queries = 70, .keys = 300};
  const Attention attention = attention_of(
      [](const Block& b) { return softmax_mix(where(b.behind > -200, b.s * 0.25, -INFINITY), b); });
  const auto backward = ad::vjp(attention);
  CHECK(is_as_on_ref(device, [&](const Device& on) {
    const Tensors t{on, problem};
    const Tensors g{on, problem, 10};
    backward(on, t.q, t.k, t.v, t.bias, 1, 1, Tensors{on, problem, 20}.q, g.q, g.k, g.v, g.bias);
    Values all;
    for (const Tensor<FP32>& gradient : {g.q, g.k, g.v, g.bias})
      std::ranges::copy(values_of(gradient), std::back_inserter(all));
    return all;
  }));
  const auto second = ad::jvp(ad::jvp(attention));
  CHECK(is_as_on_ref(
      device,
      [&](const Device& on) {
        const Tensors t{on, problem}, u{on, problem, 10}, w{on, problem, 20}, r{on, problem, 30};
        constexpr auto none = std::nullopt;
        second(on, t.q, t.k, t.v, t.bias, 1, 1, t.out, u.q, u.k, u.v, none, u.out, w.q, w.k, w.v,
               none, w.out, none, none, none, none, r.out);
        return values_of(r.out);
      },
      2e-3));
}

}  // namespace
}  // namespace pto::test::streaming
