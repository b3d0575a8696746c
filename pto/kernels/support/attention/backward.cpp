// The kernels of the backward pass. With `is_tangent` each gives the tangent of its gradients
// instead, by forward mode through the same source.
//
// With weights P, the gradient of the scores is P * (grad_out v' - delta), where a query's delta
// is <grad_out, out> less the gradient of its log-sum-exp. Each sum has one owner and one order, so
// the bits are the same on every run.
#include <pto/kernels/support/attention/block.hpp>
#include <pto/kernels/support/attention/launches.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/temporary.hpp>

namespace pto::detail::flash {
namespace {

// The extents of the bias's gradient, each 1 or the scores' own.
constexpr Dim<"the bias's B"> BiasB;
constexpr Dim<"the bias's H"> BiasH;
constexpr Dim<"the bias's Sq"> BiasSq;
constexpr Dim<"the bias's Sk"> BiasSk;

/// The rows of a temporary tensor, with a number for each query.
enum Statistic : std::uint8_t { kShift, kDelta, kDShift, kDDelta, kStatistics };

struct BackwardFeatures {
  Features of_problem;
  bool is_tangent;
  bool wants_first = true;  ///< Of its gradients: q's, k's or the bias's.
  bool wants_v = false;
  bool sums_queries = false, sums_keys = false;  ///< For the bias.

  friend bool operator==(const BackwardFeatures&, const BackwardFeatures&) = default;
};

template <class T>
using Statistics = In<accum_t<T>, B, H, int{kStatistics}, Sq>;

/// What the kernels that step over scores read, besides the problem.
template <class T>
struct Upstream {
  const Problem<T>& problem;
  const BackwardFeatures& features;
  OfQueries<T> grad_out;
  Optional<OfQueries<T>> d_grad_out;
  Statistics<T> statistics;
};

template <class T, bool ByKeys>
struct QuerySide {
  using Line = typename Block<T, ByKeys>::template Line<accum_t<T>>;

  Varying<QueryTile<T>> q, grad_out;
  Varying<Line> shift, delta;

  QuerySide(const Upstream<T>& up, const Sequence<T>& sequence, const Index& h, const Index& i)
      : q(sequence.q(h, i)),
        grad_out(sequence.of_queries(up.grad_out, up.problem.features.varies.grad_out,
                                     up.d_grad_out, h, i)),
        shift(read_line(up, {sequence.b, h, i}, kShift, kDShift,
                        up.problem.features.varies.in_scores())),
        delta(read_line(up, {sequence.b, h, i}, kDelta, kDDelta, up.features.is_tangent)) {}

 private:
  static Varying<Line> read_line(const Upstream<T>& up, const std::array<Index, 3>& at, int value,
                                 int tangent, bool varies) {
    const auto read = [&](int row) -> Line {
      if constexpr (ByKeys)
        return load<1, Queries>(up.statistics, {at[0], at[1], row, at[2]}, {.fill = 0});
      else
        return load<Queries, 1>(permute<0, 1, 3, 2>(up.statistics), {at[0], at[1], at[2], row},
                                {.fill = 0});
    };
    return read_varying(read, value, varies, tangent);
  }
};

template <class T>
struct KeySide {
  Varying<KeyTile<T>> k, v;

  KeySide(const Sequence<T>& sequence, const Index& g, const Index& j)
      : k(sequence.k(g, j)), v(sequence.v(g, j)) {}
};

/// What a block's gradients are products of.
template <class T, bool ByKeys>
struct Factors {
  QueryTile<T> q, grad_out;
  KeyTile<T> k;
  typename Block<T, ByKeys>::Scores kept_weights, grad_scores, grad_dots;
};

/// `add(sums, factors)`, or its tangent with `sums` standing for theirs. `share` corrects the
/// weights for the rounding of their log-sum-exp.
template <class T, bool ByKeys, class Sums, class Add>
Sums add_block(const Upstream<T>& up, const Block<T, ByKeys>& block,
               const QuerySide<T, ByKeys>& queries, const KeySide<T>& keys,
               const std::optional<typename QuerySide<T, ByKeys>::Line>& share, const Sums& sums,
               const Add& add) {
  using Real = accum_t<T>;
  using Scores = typename Block<T, ByKeys>::Scores;
  const auto step = [&](const Sums& start, const auto& q, const auto& grad_out, const auto& k,
                        const auto& v, const auto& bias, const auto& shift,
                        const auto& delta) -> Sums {
    const Scores dots = block.product(q, k);
    Scores weights = block.weights(block.scores(dots, bias), shift);
    if (share) weights *= block.template for_each_key<Real>(*share);
    const Scores grad_scores = weights * (block.dropped(block.product(grad_out, v)) -
                                          block.template for_each_key<Real>(delta));
    return add(start, Factors<T, ByKeys>{q, grad_out, k, block.dropped(weights), grad_scores,
                                         block.before_cap(dots, grad_scores)});
  };
  const auto bias = block.bias();
  if (!up.features.is_tangent)
    return step(sums, queries.q.value, queries.grad_out.value, keys.k.value, keys.v.value,
                bias.value, queries.shift.value, queries.delta.value);
  return tangent_of(step, Varying<Sums>{zeros<Sums::rows, Sums::cols, Real>(), sums}, queries.q,
                    queries.grad_out, keys.k, keys.v, bias, queries.shift, queries.delta);
}

/// A kernel that takes a Problem's arguments, an Upstream's, and its `Own`.
template <class T, class... Own>
auto backward_kernel(const BackwardFeatures& features, void (*body)(const Upstream<T>&, Own...)) {
  const auto with_upstream = [=](const Problem<T>& problem, OfQueries<T> grad_out,
                                 Optional<OfQueries<T>> d_grad_out, Statistics<T> statistics,
                                 Own... own) {
    body({problem, features, grad_out, d_grad_out, statistics}, own...);
  };
  return attention_kernel<T, OfQueries<T>, Optional<OfQueries<T>>, Statistics<T>, Own...>(
      features.of_problem, with_upstream);
}

template <class T>
auto statistics_kernel(const BackwardFeatures& features) {
  using Real = accum_t<T>;
  using Column = Tile<Queries, 1, Real>;
  using Rows = OfQueries<T>;
  using Numbers = PerQuery<T>;
  using Written = Out<Real, B, H, int{kStatistics}, Sq>;
  const auto body = [features](const Problem<T>& problem, Rows out, Numbers log_sum_exp,
                               Rows grad_out, Optional<Numbers> grad_log_sum_exp,
                               Optional<Rows> d_out, Optional<Numbers> d_log_sum_exp,
                               Optional<Rows> d_grad_out, Optional<Numbers> d_grad_log_sum_exp,
                               Written statistics) {
    const Varies& varies = problem.features.varies;
    for (auto [b, h, i] : grid(size(B), size(H), range(0, size(Sq), size(Queries)))) {
      const Sequence<T> sequence{problem, b};
      const auto read = [&](const Optional<Numbers>& tensor) {
        Column numbers = zeros<Queries, 1, Real>();
        when(present(tensor), [&] { numbers = load_per_query(tensor, b, h, i); });
        return numbers;
      };
      const Column logarithm = load_per_query(log_sum_exp, b, h, i);
      const auto write = [&](int row, const Column& numbers) {
        store(transpose(where(logarithm == -HUGE_VAL, 0, numbers)), {b, h, row, i}, statistics);
      };
      const auto dot = [](const auto& x, const auto& y) {
        return row_sum(cast<Real>(x) * cast<Real>(y));
      };
      const auto result = sequence.of_queries(out, varies.in_scores() || varies.v, d_out, h, i);
      const auto gradient = sequence.of_queries(grad_out, varies.grad_out, d_grad_out, h, i);
      write(kShift, Block<T>::shift_for(problem.features, logarithm));
      write(kDelta, dot(result.value, gradient.value) - read(grad_log_sum_exp));
      if (features.is_tangent) {
        write(kDShift, Block<T>::shift_for(problem.features, read(d_log_sum_exp)));
        write(kDDelta, tangent_of(dot, result, gradient) - read(d_grad_log_sum_exp));
      }
    }
  };
  return attention_kernel<T, Rows, Numbers, Rows, Optional<Numbers>, Optional<Rows>,
                          Optional<Numbers>, Optional<Rows>, Optional<Numbers>, Written>(
      features.of_problem, body);
}

/// Also finds each query's share: one over the sum of its weights.
template <class T>
void sum_over_keys(const Upstream<T>& up, Optional<Out<T, B, H, Sq, D>> grad_q,
                   Optional<Out<accum_t<T>, B, H, Sq>> shares) {
  using Real = accum_t<T>;
  const Index tiles = count_query_tiles();
  for (auto [b, h, from_end] : grid(size(B), size(H), tiles)) {
    const Sequence<T> sequence{up.problem, b};
    const Index i = first_query(from_end, tiles);
    const QuerySide<T, false> queries{up, sequence, h, i};
    Tile<Queries, 1, Real> total = zeros<Queries, 1, Real>();
    QueryTile<Real> sum = zeros<Queries, Head, Real>();
    const Interval seen = sequence.keys_seen_by(i);
    for (Index j : range(seen.first, seen.stop, size(Keys))) {
      const Block<T> block{sequence, h, i, j};
      const KeySide<T> keys{sequence, key_head_of(h), j};
      total += row_sum(block.weights(
          block.scores(block.product(queries.q.value, keys.k.value), block.bias().value),
          queries.shift.value));
      sum = add_block<T, false>(up, block, queries, keys, {}, sum,
                                [](const auto& start, const auto& of) {
                                  return matmul_acc(start, cast<T>(of.grad_dots), of.k);
                                });
    }
    if (up.problem.features.scales_scores) {
      const Tile share = recip(where(total == 0, 1, total));
      store_per_query(share, b, h, i, shares);
      sum = row_expand_mul(sum, share);
    }
    if (up.features.wants_first) store(cast<T>(sum * up.problem.scale), {b, h, i, 0}, grad_q);
  }
}

template <class T>
void sum_over_queries(const Upstream<T>& up, Optional<PerQuery<T>> shares,
                      Optional<Out<T, B, G, Sk, D>> grad_k, Optional<Out<T, B, G, Sk, D>> grad_v) {
  using Real = accum_t<T>;
  for (auto [b, g, j] : grid(size(B), size(G), range(0, size(Sk), size(Keys)))) {
    const Sequence<T> sequence{up.problem, b};
    const KeySide<T> keys{sequence, g, j};
    KeyTile<Real> of_k = zeros<Keys, Head, Real>();
    KeyTile<Real> of_v = of_k;
    const Interval seeing = sequence.queries_that_see(j);
    const Index sharing = size(H) / size(G);
    for (Index h : range(g * sharing, (g + 1) * sharing)) {
      for (Index i : range(seeing.first, seeing.stop, size(Queries))) {
        const Block<T, true> block{sequence, h, i, j};
        const QuerySide<T, true> queries{up, sequence, h, i};
        std::optional<Tile<1, Queries, Real>> share;
        if (up.problem.features.scales_scores)
          share.emplace(load<1, Queries>(shares, {sequence.b, h, i}, {.fill = 0}));
        if (up.features.wants_v)
          of_v = add_block(up, block, queries, keys, share, of_v,
                           [](const auto& start, const auto& of) {
                             return matmul_acc(start, cast<T>(of.kept_weights), of.grad_out);
                           });
        if (up.features.wants_first)
          of_k = add_block(up, block, queries, keys, share, of_k,
                           [](const auto& start, const auto& of) {
                             return matmul_acc(start, cast<T>(of.grad_dots), of.q);
                           });
      }
    }
    if (up.features.wants_first) store(cast<T>(of_k * up.problem.scale), {b, g, j, 0}, grad_k);
    if (up.features.wants_v) store(cast<T>(of_v), {b, g, j, 0}, grad_v);
  }
}

/// An element of the bias gathers the gradients of all the scores that it is added to.
template <class T>
void sum_over_repeats(const Upstream<T>& up, PerQuery<T> shares,
                      Out<T, BiasB, BiasH, BiasSq, BiasSk> grad_bias) {
  using Real = accum_t<T>;
  for (auto [bias_b, bias_h, bias_i, bias_j] :
       grid(size(BiasB), size(BiasH), range(0, size(BiasSq), size(Queries)),
            range(0, size(BiasSk), size(Keys)))) {
    const auto stop = [](const Index& first, const Extent& own, const Extent& all) -> Index {
      return where(size(own) == 1, size(all), first + 1);
    };
    Tile<Queries, Keys, Real> sum = zeros<Queries, Keys, Real>();
    for (Index b : range(bias_b, stop(bias_b, BiasB, B))) {
      const Sequence<T> sequence{up.problem, b};
      for (Index h : range(bias_h, stop(bias_h, BiasH, H))) {
        for (Index i : range(bias_i, stop(bias_i, BiasSq, Sq), size(Queries))) {
          const QuerySide<T, false> queries{up, sequence, h, i};
          const Tile<Queries, 1, Real> share = load_per_query(shares, b, h, i);
          const Interval seen = sequence.keys_seen_by(i);
          const Index first = bias_j + (maximum(seen.first - bias_j, 0) / size(Keys) * size(Keys));
          for (Index j : range(first, minimum(stop(bias_j, BiasSk, Sk), seen.stop), size(Keys)))
            sum = add_block<T, false>(
                up, {sequence, h, i, j}, queries, {sequence, key_head_of(h), j}, share, sum,
                [](const auto& start, const auto& of) { return start + of.grad_scores; });
        }
      }
    }
    // The store keeps only the first row or column of these.
    if (up.features.sums_keys) sum = row_expand<Keys>(row_sum(sum));
    if (up.features.sums_queries) sum = col_expand<Queries>(col_sum(sum));
    store(cast<T>(sum), {bias_b, bias_h, bias_i, bias_j}, grad_bias);
  }
}

template <class T, auto Body>
auto make_backward_kernel(const BackwardFeatures& features) {
  return backward_kernel<T>(features, Body);
}

}  // namespace

template <class T>
void launch_backward(const BackwardCall<T>& backward, const kernels::OfAttentionInputs<T>& wanted) {
  using Real = accum_t<T>;
  const auto& [call, is_tangent, saved, grad_results, d_results, d_grad_results] = backward;
  const Dimensions& shape = call.q.shape();
  const auto holding = [&backward](int staying, int stepping, int sums) {
    const Holdings held{staying, stepping, sums, 2};
    return backward.is_tangent ? held.with_tangents() : held;
  };

  const TemporaryTensor<Real> statistics{call.queue,
                                         {shape[0], shape[1], int{kStatistics}, shape[2]}};
  Features narrow = call.by_queries(holding(2, 2, 1));
  narrow.queries = narrow.keys = 16;
  call.launch(kernel_with<statistics_kernel<T>>(BackwardFeatures{narrow, is_tangent}), saved.out,
              saved.log_sum_exp, grad_results.out.value(), grad_results.log_sum_exp, d_results.out,
              d_results.log_sum_exp, d_grad_results.out, d_grad_results.log_sum_exp, statistics);
  const auto launch = [&](const auto& kernel, const auto&... own) {
    backward.call.launch(kernel, backward.grad_results.out.value(), backward.d_grad_results.out,
                         statistics, own...);
  };

  kernels::OptionalView<Real> shares;
  if (call.features.scales_scores) shares = TemporaryTensor<Real>{call.queue, call.per_query()};
  if (wanted.q || shares)
    launch(kernel_with<make_backward_kernel<T, sum_over_keys<T>>>(BackwardFeatures{
               call.by_queries(holding(2, 2, 1)), is_tangent, wanted.q.has_value()}),
           wanted.q, shares);

  const auto launch_by_keys = [&](const kernels::OptionalView<T>& k,
                                  const kernels::OptionalView<T>& v) {
    if (!k && !v) return;
    const Features tiled = backward.call.by_keys(holding(k ? 2 : 1, 2, k && v ? 2 : 1));
    launch(kernel_with<make_backward_kernel<T, sum_over_queries<T>>>(
               BackwardFeatures{tiled, backward.is_tangent, k.has_value(), v.has_value()}),
           shares, k, v);
  };
  if (holds_two_sums(call.queue.device, T::dtype, shape[3])) {
    launch_by_keys(wanted.k, wanted.v);
  } else {
    launch_by_keys(wanted.k, {});
    launch_by_keys({}, wanted.v);
  }

  if (!wanted.bias) return;
  const TensorView<T> grad_bias = with_rank(*wanted.bias, 4);
  Holdings held = holding(2, 2, 0);
  ++held.scores;
  launch(kernel_with<make_backward_kernel<T, sum_over_repeats<T>>>(
             BackwardFeatures{.of_problem = call.by_queries(held),
                              .is_tangent = is_tangent,
                              .sums_queries = grad_bias.shape()[2] == 1,
                              .sums_keys = grad_bias.shape()[3] == 1}),
         shares.value(), grad_bias);
}

PTO_FOR_FLOAT_TYPES(launch_backward);

}  // namespace pto::detail::flash
