// Attention over whole rows of scores, in many variants, for the tests of streamed products.
#pragma once

#include "tests/support/matrices.hpp"
#include "tests/support/test.hpp"

namespace pto::test::streaming {

inline constexpr Dim<"D"> D;
inline constexpr int kRows = 32;
inline constexpr int kHead = 16;

using Scores = Tile<kRows, N, FP32>;
using Column = Tile<kRows, 1, FP32>;
using Mixed = Tile<kRows, kHead, FP32>;

/// What a block of queries has to work with.
struct Block {
  Scores s;
  Tile<N, kHead, FP32> v;
  Tile<kRows, N, INT32> behind;  ///< How far each key is behind each query.
  Scalar<FP32> scale;
  Index reach;
};

using Mix = std::function<Mixed(const Block&)>;
using Attention = Kernel<In<FP32, M, kHead>, In<FP32, N, kHead>, In<FP32, N, kHead>, In<FP32, M, N>,
                         Scalar<FP32>, Index, Out<FP32, M, kHead>>;

inline Attention attention_of(const Mix& mix) {
  return {"streamed",
          [mix](In<FP32, M, kHead> q, In<FP32, N, kHead> k, In<FP32, N, kHead> v,
                In<FP32, M, N> bias, Scalar<FP32> scale, Index reach, Out<FP32, M, kHead> out) {
            for (const Index i : grid(range(0, size(M), kRows))) {
              const Scores s =
                  matmul_acc(load<kRows, N>(bias, {i, 0}), load<kRows, kHead>(q, {i, 0}),
                             transpose(load<N, kHead>(k, {0, 0})));
              store(mix({s, load<N, kHead>(v, {0, 0}),
                         row_index<kRows, N>() + i - col_index<kRows, N>(), scale, reach}),
                    {i, 0}, out);
            }
          }};
}

struct Problem {
  Int queries = 70;
  Int keys = 600;
  double scale = 0.25;
  Int reach = 40;
  std::function<double(Int, Int)> bias = [](Int, Int) { return 0.0; };
  std::function<double(Int key, double value)> value = [](Int, double usual) { return usual; };
};

struct Tensors {
  Tensor<FP32> q, k, v, bias, out;

  Tensors(const Device& device, const Problem& problem, unsigned seed = 0)
      : q(tensor_of<FP32>(device, normal_matrix(problem.queries, kHead, seed + 1, DType::FP32))),
        k(tensor_of<FP32>(device, normal_matrix(problem.keys, kHead, seed + 2, DType::FP32))),
        v(tensor_of<FP32>(device, values(problem, seed + 3))),
        bias(tensor_of<FP32>(device, Matrix{problem.queries, problem.keys, problem.bias})),
        out(filled<FP32>(device, {problem.queries, kHead}, 7)) {}

  static Matrix values(const Problem& problem, unsigned seed) {
    const Matrix usual = normal_matrix(problem.keys, kHead, seed, DType::FP32);
    return {problem.keys, kHead, [&](Int j, Int d) { return problem.value(j, usual(j, d)); }};
  }
};

inline void skip_the_oracle(const Device& device) {
  if (device.name() == "ref") skip("this device gives the expected values");
}

inline Verdict is_as_on_ref(const Device& device, const std::function<Values(const Device&)>& run,
                            double tolerance = 2e-4) {
  return is_close(run(device), run(Device{"ref"}), tolerance, tolerance);
}

inline Scores weights_of(const Scores& s) { return row_expand_expdif(s, row_max(s)); }
inline Scores guarded_weights_of(const Scores& s) {
  const Column top = row_max(s);
  return row_expand_expdif(s, where(top == -INFINITY, 0, top));
}
inline Mixed normalised(const Scores& e, const Block& b) {
  return row_expand_div(matmul(e, b.v), row_sum(e));
}
inline Mixed softmax_mix(const Scores& s, const Block& b) { return normalised(weights_of(s), b); }
inline Scores softmax_of(const Scores& s) {
  const Scores e = weights_of(s);
  return row_expand_div(e, row_sum(e));
}
inline Tile<kRows, N, Bool> in_window(const Block& b) {
  return (b.behind >= 0) & (b.behind < b.reach);
}
inline Mixed spread(const Column& column) { return row_expand<kHead>(column); }

struct Variant {
  const char* name;
  Mix mix;
  int loops = 1;
  bool skips = false;
  double tolerance = 2e-4;
  int more_loops_for_tangent = 0;
};

inline const std::vector<Variant>& variants() {
  static const std::vector<Variant> all = {
      {"plain", [](const Block& b) { return softmax_mix(b.s * 0.25, b); }},
      {"a scale of the launch", [](const Block& b) { return softmax_mix(b.s * b.scale, b); }},
      {"weights in BF16",
       [](const Block& b) -> Mixed {
         const Scores e = weights_of(b.s / 4);
         return row_expand_div(matmul(cast<BF16>(e), cast<BF16>(b.v)), row_sum(e));
       },
       1, false, 2e-2},
      {"divided first", [](const Block& b) { return matmul(softmax_of(b.s * 0.25), b.v); }},
      {"exp2, scaled after the difference",
       [](const Block& b) {
         return normalised(exp2(row_expand_sub(b.s, row_max(b.s)) * b.scale), b);
       }},
      {"scaled on both sides",
       [](const Block& b) {
         return normalised(exp2(row_expand_sub(b.s * b.scale, row_max(b.s) * b.scale)), b);
       }},
      {"causal",
       [](const Block& b) { return softmax_mix(where(b.behind >= 0, b.s * 0.25, -INFINITY), b); },
       1, true},
      {"a window, guarded and divided first",
       [](const Block& b) {
         const Scores e = guarded_weights_of(where(in_window(b), b.s * 0.25, -INFINITY));
         const Column total = row_sum(e);
         return matmul(row_expand_mul(e, where(total == 0, 0, recip(total))), b.v);
       },
       1, true},
      {"a band, added",
       [](const Block& b) {
         return softmax_mix(
             b.s + where(abs(b.behind) <= b.reach, zeros<kRows, N, FP32>(), -INFINITY), b);
       },
       1, true},
      {"masked before it is scaled",
       [](const Block& b) {
         return softmax_mix(where(b.behind < 0, -INFINITY, b.s) * abs(b.scale), b);
       },
       1, true},
      {"masked weights",
       [](const Block& b) -> Mixed {
         const Scores e = where(in_window(b), weights_of(where(in_window(b), b.s, -INFINITY)), 0);
         return where(spread(row_sum(e)) == 0, 0, normalised(e, b));
       },
       1, true},
      {"masked probabilities",
       [](const Block& b) {
         return matmul(where(in_window(b), softmax_of(where(in_window(b), b.s, -INFINITY)), 0),
                       b.v);
       },
       1, true},
      {"a window, guarded twice",
       [](const Block& b) -> Mixed {
         const Scores e = guarded_weights_of(where(in_window(b), b.s * 0.25, -INFINITY));
         const Column total = row_sum(e);
         return row_expand_div(matmul(e, b.v), where(total > 0, total, 1));
       },
       1, true},
      {"the exponential of a log-softmax",
       [](const Block& b) {
         const Column top = row_max(b.s);
         return matmul(row_expand_expdif(b.s, top + log(row_sum(row_expand_expdif(b.s, top)))),
                       b.v);
       },
       1, false, 2e-4, 1},
      {"a finite mask",
       [](const Block& b) { return softmax_mix(where(b.behind < -300, b.s * 0.25, -1e30), b); }},
      {"ALiBi",
       [](const Block& b) {
         return softmax_mix(b.s * 0.25 - cast<FP32>(abs(b.behind)) * b.scale * 0.125, b);
       }},
      {"a cap", [](const Block& b) { return softmax_mix(tanh(b.s / 5) * 5, b); }},
      {"a sigmoid",
       [](const Block& b) { return matmul(where(b.behind >= 0, sigmoid(b.s - 4), 0), b.v); }, 1,
       true},
      {"a sink",
       [](const Block& b) -> Mixed {
         const Scores s = b.s * 0.25;
         const Column top = maximum(row_max(s), b.scale * 12);
         const Scores e = row_expand_expdif(s, top);
         return row_expand_div(matmul(e, b.v), row_sum(e) + exp(b.scale * 12 - top));
       }},
      {"a guarded log-sum-exp",
       [](const Block& b) {
         const Column top = row_max(b.s);
         const Column shift = where(abs(top) < INFINITY, top, 0);
         return spread(shift + log(row_sum(row_expand_expdif(b.s, shift))));
       }},
      {"two temperatures",
       [](const Block& b) -> Mixed {
         const Scores d = row_expand_sub(b.s, row_max(b.s));
         return normalised(exp(d), b) - normalised(exp(d / 3), b);
       }},
      {"an entropy",
       [](const Block& b) {
         const Scores d = row_expand_sub(b.s, row_max(b.s));
         return spread(row_sum(exp(d) * d));
       },
       2},
      {"a variance",
       [](const Block& b) {
         const Scores d = row_expand_sub(b.s, row_sum(b.s) / 600);
         return spread(row_sum(d * d) / 600);
       },
       2},
  };
  return all;
}

/// A stand-in only compiles its kernels, which is slow, so it takes every `step`th.
inline std::vector<Variant> variants_for(const Device& device, std::size_t step) {
  std::vector<Variant> taken;
  for (std::size_t k = 0; k < variants().size(); k += is_stand_in(device) ? step : 1)
    taken.push_back(variants()[k]);
  return taken;
}

}  // namespace pto::test::streaming
