// With the saved log-sum-exp L held still, the weights are P = exp(S - L). The tangent of their sum
// is that of L, and the result's is that of P v, less the result times L's.
#include <pto/kernels/support/attention/block.hpp>
#include <pto/kernels/support/attention/launches.hpp>
#include <pto/kernels/support/instantiate.hpp>

namespace pto::detail::flash {
namespace {

constexpr Holdings kTangent = {.staying = 2, .stepping = 4, .sums = 1, .scores = 2};

template <class T>
using TangentOfOut = Optional<Out<T, B, H, Sq, D>>;
template <class T>
using TangentOfLogarithm = Optional<Out<accum_t<T>, B, H, Sq>>;

template <class T>
void find_tangents(const Problem<T>& problem, OfQueries<T> out, PerQuery<T> log_sum_exp,
                   TangentOfOut<T> d_out, TangentOfLogarithm<T> d_log_sum_exp) {
  using Real = accum_t<T>;
  using Column = Tile<Queries, 1, Real>;
  using Sum = QueryTile<Real>;
  const Index tiles = count_query_tiles();
  for (auto [b, h, from_end] : grid(size(B), size(H), tiles)) {
    const Sequence<T> sequence{problem, b};
    const Index i = first_query(from_end, tiles);
    const Index g = key_head_of(h);
    const Column saved = load_per_query(log_sum_exp, b, h, i);
    const Tile is_blank = saved == -HUGE_VAL;
    const Column shift = Block<T>::shift_for(problem.features, where(is_blank, 0, saved));
    const auto q = sequence.q(h, i);
    Column total = zeros<Queries, 1, Real>();
    Column d_total = total;
    // As the product saw them, so that their rounding cancels where one key has all the weight.
    Column d_rounded = total;
    Sum d_sum = zeros<Queries, Head, Real>();
    const Interval keys = sequence.keys_seen_by(i);
    for (Index j : range(keys.first, keys.stop, size(Keys))) {
      const Block<T> block{sequence, h, i, j};
      const auto weigh = [&](const auto& query, const auto& key, const auto& bias) {
        return block.weights(block.scores(block.product(query, key), bias), shift);
      };
      const auto k = sequence.k(g, j);
      const auto bias = block.bias();
      const Varying weights{weigh(q.value, k.value, bias.value)};
      Varying varied = weights;
      if (problem.features.varies.in_scores()) {
        varied.tangent.emplace(tangent_of(weigh, q, k, bias));
        d_total += row_sum(*varied.tangent);
        d_rounded += row_sum(cast<Real>(cast<T>(*varied.tangent)));
      }
      total += row_sum(weights.value);
      d_sum = tangent_of(
          [&](const Sum& sum, const auto& weight, const auto& value) {
            return matmul_acc(sum, cast<T>(block.dropped(weight)), value);
          },
          Varying<Sum>{zeros<Queries, Head, Real>(), d_sum}, varied, sequence.v(g, j));
    }

    // The total is 1 but for the rounding of L, which a large bias makes coarse.
    if (problem.features.scales_scores) {
      const Column share = recip(where(total == 0, 1, total));
      d_total *= share;
      d_rounded *= share;
      d_sum = row_expand_mul(d_sum, share);
    }
    when(present(d_log_sum_exp),
         [&] { store_per_query(where(is_blank, 0, d_total), b, h, i, d_log_sum_exp); });
    when(present(d_out), [&] {
      const Sum tangent =
          d_sum - row_expand_mul(cast<Real>(sequence.of_queries(out, h, i)), d_rounded);
      store(cast<T>(where(row_expand<Head>(is_blank), 0, tangent)), {b, h, i, 0}, d_out);
    });
  }
}

template <class T>
auto tangent_kernel(const Features& features) {
  return attention_kernel<T, OfQueries<T>, PerQuery<T>, TangentOfOut<T>, TangentOfLogarithm<T>>(
      features, &find_tangents<T>, {"out", "log_sum_exp", "d_out", "d_log_sum_exp"});
}

}  // namespace

template <class T>
void launch_tangent(const Call<T>& call, const kernels::SavedAttention<T>& saved,
                    const kernels::OfAttentionResults<T>& d_results) {
  call.launch(kernel_with<tangent_kernel<T>>(call.by_queries(kTangent)), saved.out,
              saved.log_sum_exp, d_results.out, d_results.log_sum_exp);
}

PTO_FOR_FLOAT_TYPES(launch_tangent);

}  // namespace pto::detail::flash
