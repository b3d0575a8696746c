// Checks each first attempt against ref at ragged sizes, and times it beside what limits it.
#include "bench/advice/first_attempts.hpp"

#include <cmath>

#include <pto/kernels.hpp>
#include <pto/testing.hpp>

namespace advice {
namespace {

constexpr testing::Tolerance kHalf{.rtol = 8e-3, .atol = 1e-4};
constexpr testing::Tolerance kSingle{.rtol = 1e-5, .atol = 1e-5};

struct Attempt {
  std::function<void()> verify;
  Contest contest;
};

/// Its contest starts with a copy of as many bytes as all its tensors have.
Attempt attempt(const Rig& rig, testing::Tolerance tolerance, const auto& k,
                const auto&... tensors) {
  const Int bytes = ((tensors.size() * Int{sizeof(*tensors.data())}) + ...);
  return {[=, &rig] { testing::assert_matches_ref(tolerance, k, rig.device, tensors...); },
          {rig.copy_of(bytes), rig.run(k.name(), k, tensors...)}};
}

Contender product_of(const Rig& rig, Int m, Int n, Int k) {
  const auto a = rig.randn<BF16>({m, k}), b = rig.randn<BF16>({n, k}), c = rig.blank<BF16>({m, n});
  return {"kernels::matmul", [=, &rig] { kernels::matmul(rig.device, a, b.permute({1, 0}), c); }};
}

Attempt attempt_group_norm(const Rig& rig, bool small) {
  const Int b = small ? 2 : rig.pick(64, 16), g = small ? 3 : 32, c = small ? 5 : 10,
            n = small ? 77 : 4096;
  return attempt(rig, kHalf, group_norm, rig.randn<BF16>({b, g, c, n}), rig.randn<FP32>({g, c}),
                 rig.randn<FP32>({g, c}), rig.blank<BF16>({b, g, c, n}));
}

Attempt attempt_sparsemax(const Rig& rig, bool small) {
  const Int m = small ? 5 : rig.pick(8192, 1024), n = small ? 333 : 4096;
  return attempt(rig, kSingle, sparsemax, rig.randn<FP32>({m, n}), rig.blank<FP32>({m, n}));
}

Attempt attempt_jsd(const Rig& rig, bool small) {
  const Int m = small ? 5 : rig.pick(2048, 128), v = small ? 1003 : 128256;
  return attempt(rig, {.rtol = 8e-3, .atol = 1e-7}, jsd, rig.randn<BF16>({m, v}),
                 rig.randn<BF16>({m, v}), rig.blank<FP32>({m}), rig.blank<BF16>({m, v}));
}

Attempt attempt_dyt_backward(const Rig& rig, bool small) {
  const Int m = small ? 37 : rig.pick(16384, 4096), n = small ? 203 : 4096;
  return attempt(rig, kHalf, dyt_backward, rig.randn<BF16>({m, n}), rig.randn<BF16>({m, n}),
                 Tensor<FP32>{rig.device, {1}, {0.5}}.view(), rig.randn<BF16>({n}),
                 rig.blank<BF16>({m, n}), rig.blank<FP32>({1}), rig.blank<FP32>({n}),
                 rig.blank<FP32>({n}));
}

Attempt attempt_causal_conv(const Rig& rig, bool small) {
  const Int b = small ? 2 : rig.pick(8, 2), t = small ? 45 : 2048, c = small ? 150 : 4096;
  return attempt(rig, kHalf, causal_conv, rig.randn<BF16>({b, t, c}), rig.randn<BF16>({c, 4}),
                 rig.randn<BF16>({c}), rig.blank<BF16>({b, t, c}));
}

Attempt attempt_swiglu_fp8(const Rig& rig, bool small) {
  const Int m = small ? 5 : rig.pick(8192, 2048), g = small ? 3 : 56;
  return attempt(rig, {.rtol = 0.13, .atol = 2e-3}, swiglu_fp8, rig.randn<BF16>({m, 2, g, 128}),
                 rig.blank<FP8_E4M3>({m, g, 128}), rig.blank<FP32>({m, g}));
}

Attempt attempt_moe_combine(const Rig& rig, bool small) {
  const Int t = small ? 7 : rig.pick(4096, 1024), n = small ? 203 : 7168;
  std::vector<int> slots(t * 8);
  for (Int k = 0; k < t * 8; ++k) slots[k] = k * 7919 % (t * 8);
  return attempt(rig, kHalf, moe_combine, rig.randn<BF16>({t * 8, n}),
                 Tensor<INT32>{rig.device, {t, 8}, slots}.view(), rig.randn<FP32>({t, 8}),
                 rig.blank<BF16>({t, n}));
}

Attempt attempt_jagged_mean(const Rig& rig, bool small) {
  const Int b = small ? 9 : rig.pick(8192, 2048), n = small ? 150 : 256;
  std::vector<Int> offsets{0};
  for (Int length : testing::randint<INT64>(Device{"ref"}, {b}, 0, 128, 1).to_vector())
    offsets.push_back(offsets.back() + length);
  return attempt(rig, kSingle, jagged_mean, rig.randn<FP32>({offsets.back(), n}),
                 Tensor<INT64>{rig.device, {b + 1}, offsets}.view(), rig.blank<FP32>({b, n}));
}

Attempt attempt_linear_attention(const Rig& rig, bool small) {
  const Int b = small ? 2 : rig.pick(128, 8), t = small ? 150 : rig.pick(4096, 2048);
  const Dimensions shape{b, t, 128};
  Attempt chunked =
      attempt(rig, {.rtol = 8e-3, .atol = 0.1}, linear_attention, rig.randn<BF16>(shape),
              rig.randn<BF16>(shape), rig.randn<BF16>(shape), rig.blank<BF16>(shape));
  // A token takes 128 * (64 + 64 + 128 + 128) multiply-adds, if the scores are found once.
  if (!small)
    chunked.contest.push_back(product_of(rig, b * t * 128 * 384 / (1024 * 1024), 1024, 1024));
  return chunked;
}

Attempt attempt_gated_product(const Rig& rig, bool small) {
  const Int m = small ? 150 : rig.pick(4096, 512), n = small ? 136 : rig.pick(14336, 2048),
            k = small ? 200 : rig.pick(4096, 1024);
  const auto x = rig.randn<BF16>({m, k}), gate = rig.randn<BF16>({n, k}, 1 / std::sqrt(k)),
             up = rig.randn<BF16>({n, k}, 1 / std::sqrt(k)), out = rig.blank<BF16>({m, n});
  Attempt gated = attempt(rig, kHalf, gated_product, x, gate, up, out);
  gated.contest.front() = product_of(rig, m, 2 * n, k);
  return gated;
}

}  // namespace

void time_first_attempts(const Rig& rig) {
  const auto check_and_time = [&](const std::string& name, Attempt (*make)(const Rig&, bool)) {
    rig.check("check/" + name, [&] { make(rig, true).verify(); });
    rig.time("attempts/" + name, [&] { return make(rig, false).contest; });
  };
  check_and_time("group_norm", attempt_group_norm);
  check_and_time("sparsemax", attempt_sparsemax);
  check_and_time("jsd", attempt_jsd);
  check_and_time("dyt_backward", attempt_dyt_backward);
  check_and_time("causal_conv", attempt_causal_conv);
  check_and_time("swiglu_fp8", attempt_swiglu_fp8);
  check_and_time("moe_combine", attempt_moe_combine);
  check_and_time("jagged_mean", attempt_jagged_mean);
  check_and_time("linear_attention", attempt_linear_attention);
  check_and_time("gated_product", attempt_gated_product);
}

}  // namespace advice
