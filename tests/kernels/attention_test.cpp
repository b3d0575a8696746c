#include "tests/support/attention_oracle.hpp"
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

using kernels::Causal;

struct Problem {
  Int batch = 1, heads = 1, groups = 1, queries = 0, keys = 0, head_size = 0;
  Causal causal = Causal::none;
  std::optional<double> scale = {};
  Values query_lengths = {}, key_lengths = {};
  bool has_bias = false;  ///< Of shape [H, Sq, Sk], with some entries and one whole row at -inf.
  bool has_log_sum_exp = false;
  bool heads_inside = false;  ///< Stores q, k, v and out as [B, S, H, D].
  Int checked_every = 1;      ///< The host works out only some queries of a large problem.

  [[nodiscard]] Int queries_of(Int b) const {
    return query_lengths.empty() ? queries : static_cast<Int>(query_lengths[b]);
  }
  [[nodiscard]] Int keys_of(Int b) const {
    return key_lengths.empty() ? keys : static_cast<Int>(key_lengths[b]);
  }
  [[nodiscard]] Int keys_seen(Int b, Int i) const {
    if (i >= queries_of(b)) return 0;
    if (causal == Causal::none) return keys_of(b);
    const Int last = i + (causal == Causal::bottom_right ? keys_of(b) - queries_of(b) : 0);
    return std::clamp<Int>(last + 1, 0, keys_of(b));
  }
};

/// One of q, k and v: a matrix for each head of each sequence, with NaN past the sequence's end.
template <class T>
struct Operand {
  std::vector<Matrix> by_head;
  Tensor<T> memory;
  TensorView<T> view;

  Operand(const Device& device, const Problem& p, Int heads, Int length, const Values& lengths,
          unsigned seed)
      : memory(device, p.heads_inside ? Dimensions{p.batch, length, heads, p.head_size}
                                      : Dimensions{p.batch, heads, length, p.head_size}),
        view(p.heads_inside ? memory.permute({0, 2, 1, 3}) : memory.view()) {
    Values all;
    for (Int n = 0; n < p.batch * heads; ++n) {
      const Int present = lengths.empty() ? length : static_cast<Int>(lengths[n / heads]);
      by_head.push_back(normal_matrix(present, p.head_size, seed + (3 * n), T::dtype)
                            .block(0, 0, length, p.head_size, kNaN));
      all.insert(all.end(), by_head.back().values.begin(), by_head.back().values.end());
    }
    view.assign(all);
  }
};

Matrix bias_for(const Problem& p) {
  if (!p.has_bias) return {0, 0, Values{}};
  const Matrix steps = exact_matrix(p.heads * p.queries, p.keys, 4);
  return {steps.rows, steps.cols,
          [&](Int i, Int j) { return i == 2 || steps(i, j) < -6 ? -kInf : steps(i, j) / 4; }};
}

template <class T>
void check_attention(const Device& device, const Problem& p) {
  CAPTURE(detail::name_of(T::dtype), p.queries, p.keys, p.head_size, static_cast<int>(p.causal));
  const Operand<T> q{device, p, p.heads, p.queries, p.query_lengths, 1};
  const Operand<T> k{device, p, p.groups, p.keys, p.key_lengths, 2};
  const Operand<T> v{device, p, p.groups, p.keys, p.key_lengths, 3};
  const Operand<T> out{device, p, p.heads, p.queries, Values(p.batch, 0), 0};
  const Matrix bias = bias_for(p);
  const Tensor<T> biases =
      tensor_of<T>(device, {p.has_bias ? p.heads : 0, p.queries, p.keys}, bias.values);
  const auto query_lengths =
      tensor_of<INT32>(device, {std::ssize(p.query_lengths)}, p.query_lengths);
  const auto key_lengths = tensor_of<INT32>(device, {std::ssize(p.key_lengths)}, p.key_lengths);
  const auto logarithms = filled<accum_t<T>>(device, {p.batch, p.heads, p.queries}, kNaN);
  kernels::AttentionOptions<T> options{.causal = p.causal, .scale = p.scale};
  if (query_lengths.size() > 0) options.query_lengths = query_lengths;
  if (key_lengths.size() > 0) options.key_lengths = key_lengths;
  if (p.has_bias) options.bias = biases;
  if (p.has_log_sum_exp) options.log_sum_exp = logarithms;
  kernels::attention(device, q.view, k.view, v.view, out.view, options);

  const Values all = values_of(out.view);
  const Values all_logarithms = values_of(logarithms);
  Values got, want, got_logarithms, want_logarithms;
  for (Int row = 0; row < p.batch * p.heads * p.queries; row += p.checked_every) {
    const Int i = row % p.queries;
    const Int h = row / p.queries % p.heads;
    const Int b = row / p.queries / p.heads;
    const Int shared = (b * p.groups) + (h / (p.heads / p.groups));
    const Attended result =
        attend(q.by_head[row / p.queries].block(i, 0, 1, p.head_size), k.by_head[shared],
               v.by_head[shared], p.scale.value_or(1 / std::sqrt(p.head_size)),
               bias.block((h * p.queries) + i, 0, 1, p.keys_seen(b, i)).values);
    got.insert(got.end(), all.begin() + (row * p.head_size),
               all.begin() + ((row + 1) * p.head_size));
    want.insert(want.end(), result.out.begin(), result.out.end());
    got_logarithms.push_back(all_logarithms[row]);
    want_logarithms.push_back(result.log_sum_exp);
  }
  // A 16-bit kernel rounds the weights and the result; a wider one is limited by its sums.
  const double tolerance = ulp(1, T::dtype) * (detail::is_half(T::dtype) ? 1.5 : 64);
  CHECK(is_close_in_norm(got, want, p.head_size, tolerance));
  if (p.has_log_sum_exp)
    CHECK(is_close(got_logarithms, want_logarithms, 256 * ulp(1, accum_t<T>::dtype)));
}

DEVICE_TEST("attention of every type, over ragged queries and keys", "[matrix]") {
  for_float_types(device, [&]<class T>(T) {
    check_attention<T>(device, {2, 2, 2, 150, 290, 64, Causal::none, {}, {}, {}, false, true});
  });
}

DEVICE_TEST("attention takes head sizes from 16 to 256", "[matrix]") {
  for (const Int head_size : {16, 80, 96, 128, 160, 256})
    check_attention<BF16>(device, {1, 2, 1, 70, 150, head_size});
  check_attention<FP16>(device, {1, 1, 1, 70, 150, 37});
  check_attention<FP32>(device, {1, 1, 1, 70, 150, 80});
  check_attention<FP32>(device, {1, 1, 1, 40, 70, 256});
}

DEVICE_TEST("causal attention in both alignments, with more keys or more queries", "[matrix]") {
  for (const Causal causal : {Causal::top_left, Causal::bottom_right})
    for (const auto& [queries, keys] : {std::pair{260, 260}, {70, 300}, {300, 70}, {1, 200}}) {
      check_attention<BF16>(device, {1, 2, 1, queries, keys, 64, causal});
      if (queries != keys) check_attention<FP32>(device, {1, 1, 1, queries, keys, 16, causal});
    }
}

DEVICE_TEST("attention never uses what lies past a sequence's length", "[matrix]") {
  Problem ragged{.batch = 5,
                 .heads = 4,
                 .groups = 2,
                 .queries = 140,
                 .keys = 150,
                 .head_size = 32,
                 .query_lengths = {140, 1, 0, 129, 60},
                 .key_lengths = {150, 128, 9, 0, 33},
                 .has_log_sum_exp = true,
                 .heads_inside = true};
  check_attention<FP16>(device, ragged);
  ragged.causal = Causal::bottom_right;
  check_attention<BF16>(device, ragged);
  check_attention<FP32>(device, ragged);
}

DEVICE_TEST("attention takes a bias, and any scale", "[matrix]") {
  Problem biased{.batch = 2,
                 .heads = 2,
                 .queries = 70,
                 .keys = 136,
                 .head_size = 32,
                 .has_bias = true,
                 .has_log_sum_exp = true};
  check_attention<FP32>(device, biased);
  biased.causal = Causal::top_left;
  check_attention<BF16>(device, biased);
  for (const double scale : {0.4, 0.0, -0.3})
    check_attention<FP16>(device, {1, 1, 1, 70, 136, 32, Causal::none, scale});
}

DEVICE_TEST("attention over long sequences, and more tiles than a GPU runs at once", "[matrix]") {
  require_compiler(device);
  for (const Causal causal : {Causal::none, Causal::top_left}) {
    check_attention<BF16>(device, {.batch = 2,
                                   .heads = 16,
                                   .groups = 4,
                                   .queries = 1100,
                                   .keys = 1100,
                                   .head_size = 128,
                                   .causal = causal,
                                   .checked_every = 37});
    check_attention<FP32>(device, {.heads = 2,
                                   .queries = 1100,
                                   .keys = 1100,
                                   .head_size = 64,
                                   .causal = causal,
                                   .checked_every = 7});
  }
  check_attention<FP16>(device,
                        {.queries = 130, .keys = 20000, .head_size = 64, .checked_every = 9});
}

/// With q and k zero, each query averages the values that it sees. Row j of v is `rows[j]`.
Values averages(const Device& device, Int queries, const Values& rows,
                const kernels::AttentionOptions<FP32>& options) {
  const Dimensions shape{1, 1, std::ssize(rows), 16};
  const Matrix v = Matrix{shape[2], 1, rows}.repeated(shape[2], 16);
  const Tensor<FP32> out = filled<FP32>(device, {1, 1, queries, 16}, kNaN);
  kernels::attention(device, Tensor<FP32>{device, out.shape()},
                     tensor_of<FP32>(device, shape, (0 * v).values),
                     tensor_of<FP32>(device, shape, v.values), out, options);
  return values_of(out.slice(3, 15, 16));
}

DEVICE_TEST("attention's corner cases, worked by hand", "[matrix]") {
  const Tensor<INT32> three = filled<INT32>(device, {1}, 3);
  CHECK(
      is_close(averages(device, 2, {1, 2, 3, kNaN, kNaN, kNaN, kNaN, kNaN}, {.key_lengths = three}),
               2, 1e-6));
  CHECK(is_close(averages(device, 2, counting(5, 1), {Causal::top_left}), {1, 1.5}, 1e-6));
  CHECK(is_close(averages(device, 2, counting(5, 1), {Causal::bottom_right}), {2.5, 3}, 1e-6));
  CHECK(is_equal(averages(device, 3, {7}, {Causal::bottom_right}), {0, 0, 7}));
  CHECK(is_equal(averages(device, 3, {}, {}), 0));

  const Tensor<FP32> empty{device, {0, 2, 3, 16}};
  CHECK_NOTHROW(kernels::attention(device, empty, empty, empty, Tensor<FP32>{empty}));
}

DEVICE_TEST("attention with huge scores picks the largest", "[matrix]") {
  // Each key is larger than those before it, by tiles that grow from small scores to huge ones.
  const Int keys = 300;
  for (const double sign : {1, -1}) {
    const auto of_keys = [&](const auto& number) {
      return tensor_of<BF16>(device, {1, 1, keys, 16}, tabulate(keys, 16, number));
    };
    const Tensor<BF16> k = of_keys([&](Int j, Int /*d*/) {
      return sign * std::exp2(0.2 * static_cast<double>(sign > 0 ? j : keys + 100 - j));
    });
    const Tensor<BF16> v = of_keys([&](Int j, Int /*d*/) { return j == keys - 1 ? 3 : 1; });
    const Tensor<BF16> q = filled<BF16>(device, {1, 1, 2, 16}, 1);
    const Tensor<FP32> logarithms{device, {1, 1, 2}};
    kernels::attention(device, q, k, v, q, {.scale = 0.3, .log_sum_exp = logarithms});
    CHECK(is_close(q, 3, ulp(3, DType::BF16)));
    CHECK(is_close(logarithms, 16 * 0.3 * values_of(k).back(), 0, 1e-6));
  }
}

DEVICE_TEST("attention takes 65536 sequences", "[matrix]") {
  require_compiler(device);
  const Tensor<BF16> ones = filled<BF16>(device, {65536, 1, 1, 16}, 1);
  const Tensor<BF16> out = filled<BF16>(device, ones.shape(), kNaN);
  kernels::attention(device, ones, ones, ones, out);
  CHECK(is_equal(out, 1));
}

DEVICE_TEST("attention gives the same bits on every run, and may overwrite q", "[matrix]") {
  const Dimensions shape{1, 1, 257, 64};
  const Tensor<BF16> q = testing::randn<BF16>(device, shape, 1);
  const Tensor<BF16> k = testing::randn<BF16>(device, shape, 2);
  const Tensor<BF16> v = testing::randn<BF16>(device, shape, 3);
  const Tensor<BF16> first{device, shape};
  kernels::attention(device, q, k, v, first);
  for (int run = 0; run < 30; ++run) {
    const Tensor<BF16> again{device, shape};
    kernels::attention(device, q, k, v, again);
    CHECK(again.to_vector() == first.to_vector());
  }
  kernels::attention(device, q, k, v, q);
  CHECK(is_close_in_norm(q, values_of(first), 64, 1e-2));
}

DEVICE_TEST("attention reports a length that its tensor cannot hold", "[matrix]") {
  for (const int length : {-1, 9}) {
    const Tensor<INT32> lengths = filled<INT32>(device, {1}, length);
    CHECK(faults(device, [&] { averages(device, 2, counting(8), {.key_lengths = lengths}); },
                 {"the length " + std::to_string(length), "[0, 8]"}));
  }
}

TEST_CASE("attention refuses what does not fit, and writes nothing", "[matrix]") {
  const Device device{"ref"};
  const auto ones = [&](const Dimensions& shape) { return filled<FP32>(device, shape, 1); };
  const Tensor<FP32> q = ones({1, 4, 3, 8});
  const Tensor<FP32> kv = ones({1, 2, 5, 8});
  const Tensor<FP32> out = filled<FP32>(device, q.shape(), 7);
  const auto refuses = [&](const TensorView<FP32>& k, const TensorView<FP32>& v,
                           const kernels::AttentionOptions<FP32>& options, const Words& words) {
    return throws([&] { kernels::attention(device, q, k, v, out, options); }, words);
  };
  CHECK(refuses(ones({5, 8}), kv, {}, {"attention", "[5, 8]", line(-2)}));
  CHECK(refuses(ones({1, 3, 5, 8}), ones({1, 3, 5, 8}), {}, {"divide", "[1, 3, 5, 8]"}));
  CHECK(refuses(kv, ones({1, 2, 4, 8}), {}, {"v", "[1, 2, 4, 8]"}));
  CHECK(refuses(kv, kv, {.key_lengths = Tensor<INT32>{device, {2}}}, {"key_lengths", "[2]"}));
  CHECK(refuses(kv, kv, {.bias = ones({3, 4})}, {"bias", "[3, 4]"}));
  CHECK(refuses(kv, kv, {.log_sum_exp = ones({1, 4})}, {"log_sum_exp", "[1, 4]"}));
  CHECK(refuses(out, q, {}, {"out is k or v"}));
  CHECK(is_equal(out, 7));

  const Tensor<FP32> wide = ones({1, 1, 1, 257});
  CHECK(throws([&] { kernels::attention(device, wide, wide, wide, ones(wide.shape())); }, {"256"}));
}

}  // namespace
}  // namespace pto::test
