// Products whose rows or columns are a Dim. `ref` computes them whole, as they are written.
#include <pto/ad.hpp>

#include "tests/support/matrices.hpp"
#include "tests/support/offline_cuda.hpp"

namespace pto::test {
namespace {

constexpr Dim<"D"> D;
constexpr int kRows = 32;
constexpr int kHead = 16;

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

Attention attention_of(const Mix& mix) {
  return {"streamed", [mix](In<FP32, M, kHead> q, In<FP32, N, kHead> k, In<FP32, N, kHead> v,
                            In<FP32, M, N> bias, Scalar<FP32> scale, Index reach,
                            Out<FP32, M, kHead> out) {
            for (const Index i : grid(range(0, size(M), kRows))) {
              const Scores s = matmul_acc(load<kRows, N>(bias, {i, 0}), load<kRows, kHead>(q, {i, 0}),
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

Values attend(const Device& device, const Attention& attention, const Problem& problem) {
  const Tensors t{device, problem};
  attention(device, t.q, t.k, t.v, t.bias, problem.scale, problem.reach, t.out);
  return values_of(t.out);
}

Values tangent(const Device& device, const auto& forward, const Problem& problem) {
  const Tensors t{device, problem};
  const Tensors dt{device, problem, 10};
  forward(device, t.q, t.k, t.v, t.bias, problem.scale, problem.reach, t.out, dt.q, dt.k, dt.v,
          std::nullopt, dt.out);
  Values both = values_of(t.out);
  std::ranges::copy(values_of(dt.out), std::back_inserter(both));
  return both;
}

Verdict is_as_on_ref(const Device& device, const std::function<Values(const Device&)>& run,
                     double tolerance = 2e-4) {
  return is_close(run(device), run(Device{"ref"}), tolerance, tolerance);
}

Verdict attends_as_written(const Device& device, const Attention& attention, const Problem& problem,
                           double tolerance = 2e-4) {
  return is_as_on_ref(device, [&](const Device& on) { return attend(on, attention, problem); }, tolerance);
}

Scores weights_of(const Scores& s) { return row_expand_expdif(s, row_max(s)); }
Scores guarded_weights_of(const Scores& s) {
  const Column top = row_max(s);
  return row_expand_expdif(s, where(top == -INFINITY, 0, top));
}
Mixed normalised(const Scores& e, const Block& b) { return row_expand_div(matmul(e, b.v), row_sum(e)); }
Mixed softmax_mix(const Scores& s, const Block& b) { return normalised(weights_of(s), b); }
Scores softmax_of(const Scores& s) {
  const Scores e = weights_of(s);
  return row_expand_div(e, row_sum(e));
}
Tile<kRows, N, Bool> in_window(const Block& b) { return (b.behind >= 0) & (b.behind < b.reach); }
Mixed spread(const Column& column) { return row_expand<kHead>(column); }

struct Variant {
  const char* name;
  Mix mix;
  int loops = 1;
  bool skips = false;
  double tolerance = 2e-4;
};

const std::vector<Variant>& variants() {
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
       [](const Block& b) { return normalised(exp2(row_expand_sub(b.s, row_max(b.s)) * b.scale), b); }},
      {"scaled on both sides",
       [](const Block& b) {
         return normalised(exp2(row_expand_sub(b.s * b.scale, row_max(b.s) * b.scale)), b);
       }},
      {"causal", [](const Block& b) { return softmax_mix(where(b.behind >= 0, b.s * 0.25, -INFINITY), b); }, 1, true},
      {"a window, guarded and divided first",
       [](const Block& b) {
         const Scores e = guarded_weights_of(where(in_window(b), b.s * 0.25, -INFINITY));
         const Column total = row_sum(e);
         return matmul(row_expand_mul(e, where(total == 0, 0, recip(total))), b.v);
       },
       1, true},
      {"a band, added",
       [](const Block& b) {
         return softmax_mix(b.s + where(abs(b.behind) <= b.reach, zeros<kRows, N, FP32>(), -INFINITY), b);
       },
       1, true},
      {"masked before it is scaled",
       [](const Block& b) { return softmax_mix(where(b.behind < 0, -INFINITY, b.s) * abs(b.scale), b); }, 1, true},
      {"masked weights",
       [](const Block& b) -> Mixed {
         const Scores e = where(in_window(b), weights_of(where(in_window(b), b.s, -INFINITY)), 0);
         return row_expand_div(matmul(e, b.v), maximum(row_sum(e), 0.5));
       },
       1, true},
      {"masked probabilities",
       [](const Block& b) {
         return matmul(where(in_window(b), softmax_of(where(in_window(b), b.s, -INFINITY)), 0), b.v);
       },
       1, true},
      {"a finite mask", [](const Block& b) { return softmax_mix(where(b.behind < -300, b.s * 0.25, -1e30), b); }},
      {"ALiBi", [](const Block& b) { return softmax_mix(b.s * 0.25 - cast<FP32>(abs(b.behind)) * b.scale * 0.125, b); }},
      {"a cap", [](const Block& b) { return softmax_mix(tanh(b.s / 5) * 5, b); }},
      {"a sigmoid", [](const Block& b) { return matmul(where(b.behind >= 0, sigmoid(b.s - 4), 0), b.v); }, 1, true},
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
         return spread(row_sum(d * d) / 600 + row_min(b.s));
       },
       2},
  };
  return all;
}

/// Each row has a corner of its own.
double with_corners(Int query, Int key) {
  switch (query % 8) {
    case 1: return -kInf;
    case 2: return key < 400 ? -kInf : -200;
    case 3: return key > 2 ? -kInf : 0;
    case 4: return key == query - 1 ? kNaN : 0;
    case 5: return key == query - 1 ? kInf : 0;
    case 6: return static_cast<double>(key) / 4;
    default: return 0;
  }
}

DEVICE_TEST("attention may be written over whole rows of scores", "[matrix]") {
  const Problem problem{.queries = 40, .keys = 300};
  const auto matrix = [](Int rows, unsigned seed) { return normal_matrix(rows, kHead, seed, DType::FP32); };
  const Matrix e = (matrix(40, 1) * matrix(300, 2).transposed()).map([](double s) { return std::exp(s / 4); });
  const Matrix sums = e * matrix(300, 3);
  const Values totals = e.row_sums();
  CHECK(is_close(attend(device, attention_of(variants()[0].mix), problem),
                 Matrix{40, kHead, [&](Int i, Int d) { return sums(i, d) / totals[i]; }}, 1e-5));
}

DEVICE_TEST("streamed variants of attention give what is written", "[matrix]") {
  require_compiler(device);
  const Problem problems[] = {{},
                              {.queries = 330, .keys = 259, .scale = -0.125, .reach = 3},
                              {.queries = 3, .keys = 1},
                              {.queries = 3, .keys = 0},
                              {.bias = with_corners}};
  for (const Variant& variant : variants()) {
    const Attention attention = attention_of(variant.mix);
    for (const Problem& problem : problems) {
      INFO(variant.name << ", problem " << &problem - problems);
      CHECK(attends_as_written(device, attention, problem, variant.tolerance));
    }
  }
}

DEVICE_TEST("streamed variants of attention have tangents", "[derivatives]") {
  require_compiler(device);
  for (const Variant& variant : variants()) {
    INFO(variant.name);
    const auto forward = ad::jvp(attention_of(variant.mix));
    CHECK(is_as_on_ref(device, [&](const Device& on) { return tangent(on, forward, {.queries = 40, .keys = 300}); },
                       10 * variant.tolerance));
  }
}

TEST_CASE("explain says how a product is streamed", "[matrix]") {
  const Device device{"sim"};
  const Tensors t{device, {}};
  for (const Variant& variant : variants()) {
    INFO(variant.name);
    const Attention attention = attention_of(variant.mix);
    const std::string text = attention.explain(device, t.q, t.k, t.v, t.bias, 1, 1, t.out);
    const std::string of_tangent = ad::jvp(attention).explain(device, t.q, t.k, t.v, t.bias, 1, 1, t.out, t.q, t.k, t.v, std::nullopt, Tensors{device, {}}.out);
    for (const std::string& said : {text, of_tangent}) {
      INFO(said);
      CHECK(contains(said, {"streamed along N in " + std::to_string(variant.loops) + " loop"}));
      CHECK(static_cast<bool>(contains(said, {"hides are skipped"})) == variant.skips);
      CHECK_FALSE(contains(said, {"computed whole"}));
    }
  }
}

}  // namespace
}  // namespace pto::test
