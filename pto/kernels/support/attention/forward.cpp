// The forward pass. With too few queries to fill the device, the keys are cut into spans, and a
// second launch merges the spans' sums.
#include <pto/kernels/support/attention/block.hpp>
#include <pto/kernels/support/attention/launches.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/rounding.hpp>
#include <pto/kernels/support/softmax_sums.hpp>
#include <pto/temporary.hpp>

namespace pto::detail::flash {
namespace {

constexpr Dim<"spans"> S;
constexpr Holdings kForward = {.staying = 1, .stepping = 2, .sums = 1, .scores = 1};

/// The running maximum of the scores, and their weights beside it.
template <class T>
class OnlineSoftmax {
  using Real = accum_t<T>;
  using Column = Tile<Queries, 1, Real>;
  using Scores = typename Block<T>::Scores;

 public:
  explicit OnlineSoftmax(const Problem<T>& problem)
      : is_fused_(problem.features.fuses_scale),
        factor_(problem.features.scales_scores ? Scalar<Real>{1} : problem.scale) {}

  /// The weights of these scores, and how much smaller all earlier weights have become.
  std::pair<Scores, Column> weigh(const Scores& scores) {
    const Column old_top = top_;
    const Column largest = row_max(scores);
    top_ = maximum(top_, is_fused_ ? Column{largest * rate_of(largest * rate_)} : largest);
    const Column shift = where(top_ == -HUGE_VAL, 0, top_);
    if (is_fused_)
      return {exp2(fma(scores, row_expand<Keys>(rate_of(top_)), row_expand<Keys>(-shift))),
              exp2(old_top - shift)};
    return {exp2(row_expand_sub(scores, shift) * rate_), exp2((old_top - shift) * rate_)};
  }

  /// The logarithm of what a weight of 1 stands for.
  [[nodiscard]] Column maximum_score() const {
    return is_fused_ ? Column{top_ * factor_ / rate_of(top_)} : Column{top_ * factor_};
  }

 private:
  /// A fused exponent is off by the rounding of its scaled maximum. Past 2^24 that could overflow,
  /// and scores that differ at all are far apart, so those are left unscaled.
  [[nodiscard]] Column rate_of(const Column& scaled) const {
    return where(abs(scaled) < 0x1p24, rate_, 1);
  }

  bool is_fused_;
  Scalar<Real> factor_;
  Scalar<Real> rate_ = factor_ * std::numbers::log2e;
  Column top_ = full<Queries, 1, Real>(-HUGE_VAL);
};

/// For the queries at `i`. A query that sees nothing has a weight of 0.
template <class T>
SoftmaxSums<Queries, Head, accum_t<T>> attend(const Sequence<T>& sequence, const Index& h,
                                              const Index& i, const Interval& keys) {
  using Real = accum_t<T>;
  const Index g = key_head_of(h);
  const QueryTile<T> q = sequence.q(h, i).value;
  OnlineSoftmax<T> softmax{sequence.problem};
  Tile<Queries, 1, Real> total = zeros<Queries, 1, Real>();
  QueryTile<Real> sum = zeros<Queries, Head, Real>();
  for (Index j : range(keys.first, keys.stop, size(Keys))) {
    const Block<T> block{sequence, h, i, j};
    const auto [weights, decay] =
        softmax.weigh(block.scores(block.product(q, sequence.k(g, j).value), block.bias().value));
    total = fma(total, decay, row_sum(weights));
    sum = matmul_acc(row_expand_mul(sum, decay), cast<T>(block.dropped(weights)),
                     sequence.v(g, j).value);
  }
  if (sequence.features.has_query_lengths) {
    const Tile is_past = row_index<Queries, 1>() >= sequence.rows - i;
    total = where(is_past, 0, total);
    sum = where(row_expand<Head>(is_past), 0, sum);
  }
  return {where(total == 0, SoftmaxSums<Queries, Head, Real>::kNoMaximum, softmax.maximum_score()),
          total, sum};
}

template <class T>
auto whole_kernel(const Features& features) {
  using Results = Out<T, B, H, Sq, D>;
  using Logarithms = Optional<Out<accum_t<T>, B, H, Sq>>;
  const auto body = [](const Problem<T>& problem, Results out, Logarithms log_sum_exp) {
    const Index tiles = count_query_tiles();
    for (auto [b, h, from_end] : grid(size(B), size(H), tiles)) {
      const Sequence<T> sequence{problem, b};
      const Index i = first_query(from_end, tiles);
      const auto sums = attend(sequence, h, i, sequence.keys_seen_by(i));
      store(cast<T>(row_expand_mul(sums.values, recip(where(sums.weight == 0, 1, sums.weight)))),
            {b, h, i, 0}, out);
      when(present(log_sum_exp),
           [&] { store_per_query(sums.maximum + log(sums.weight), b, h, i, log_sum_exp); });
    }
  };
  return attention_kernel<T, Results, Logarithms>(features, body, {"out", "log_sum_exp"});
}

template <class T>
auto spans_kernel(const Features& features) {
  using Scales = Out<accum_t<T>, B, H, Sq, S, 2>;
  using Values = Out<accum_t<T>, B, H, Sq, S, D>;
  const auto body = [](const Problem<T>& problem, Scales scales, Values values) {
    for (auto [b, h, i, span] :
         grid(size(B), size(H), range(0, size(Sq), size(Queries)), size(S))) {
      const Sequence<T> sequence{problem, b};
      const Interval all = sequence.keys_seen_by(i);
      const Index tiles = (maximum(all.stop - all.first, 0) + size(Keys) - 1) / size(Keys);
      const auto start_of = [&](const Index& number) -> Index {
        return all.first + (number * tiles / size(S) * size(Keys));
      };
      const auto sums = attend(sequence, h, i, {start_of(span), start_of(span + 1)});
      store(sums.maximum, {b, h, span, i, 0}, permute<0, 1, 3, 2, 4>(scales));
      store(sums.weight, {b, h, span, i, 1}, permute<0, 1, 3, 2, 4>(scales));
      store(sums.values, {b, h, span, i, 0}, permute<0, 1, 3, 2, 4>(values));
    }
  };
  return attention_kernel<T, Scales, Values>(features, body);
}

std::int64_t count_spans(const Device& device, const Dimensions& q, std::int64_t keys,
                         const Features& features) {
  constexpr std::int64_t kShortestSpan = 512;
  const std::int64_t tiles = q[0] * q[1] * divide_up(q[2], features.queries);
  return std::min(device.traits().cores / std::max<std::int64_t>(tiles, 1), keys / kShortestSpan);
}

}  // namespace

template <class T>
void launch_forward(Call<T>& call, const TensorView<T>& out,
                    kernels::OptionalView<accum_t<T>> log_sum_exp) {
  call.pack_heads();
  if (log_sum_exp) log_sum_exp = call.packed(*log_sum_exp);
  const Features features = call.by_queries(kForward);
  const Dimensions& shape = call.q.shape();
  const std::int64_t spans = count_spans(call.queue.device, shape, call.k.shape()[2], features);
  if (spans <= 1)
    return call.launch(kernel_with<whole_kernel<T>>(features), call.packed(out), log_sum_exp);

  const TemporaryTensor<accum_t<T>> scales{call.queue, {shape[0], shape[1], shape[2], spans, 2}};
  const TemporaryTensor<accum_t<T>> values{call.queue,
                                           {shape[0], shape[1], shape[2], spans, shape[3]}};
  call.launch(kernel_with<spans_kernel<T>>(features), scales, values);
  merge_spans<T>(features.function, call.queue, scales, values, call.packed(out), log_sum_exp);
}

PTO_FOR_FLOAT_TYPES(launch_forward);

}  // namespace pto::detail::flash
