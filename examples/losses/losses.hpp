// Losses of one row of logits, each written the obvious way, and the kernels of their derivatives.
#pragma once

#include <pto/ad.hpp>

namespace losses {

using namespace pto;

inline constexpr Dim<"N"> N;
inline constexpr Dim<"V"> V;

template <class Real>
using Row = Tile<1, V, Real>;
template <class Real>
using Loss = Tile<1, 1, Real>;

/// What a row is judged against. Each loss uses one of the two, and the other is never read.
template <class Real>
struct Target {
  Tile<1, 1, INT64> label;
  Row<Real> teacher;  ///< Logits.
};

template <class Real>
Loss<Real> log_sum_exp(const Row<Real>& x) {
  const auto top = row_max(x);
  return top + log(row_sum(row_expand_expdif(x, top)));
}

template <class Real>
Row<Real> log_softmax(const Row<Real>& x) {
  const auto shifted = row_expand_sub(x, row_max(x));
  return row_expand_sub(shifted, log(row_sum(exp(shifted))));
}

template <class Real>
Loss<Real> cross_entropy(const Row<Real>& x, const Target<Real>& target) {
  return log_sum_exp(x) - row_gather(x, target.label);
}

template <class Real>
Loss<Real> soft_capped(const Row<Real>& x, const Target<Real>& target) {
  return cross_entropy<Real>(30 * tanh(x / 30), target);
}

template <class Real>
Loss<Real> z_loss(const Row<Real>& x, const Target<Real>& target) {
  const auto total = log_sum_exp(x);
  return cross_entropy(x, target) + 0.01 * total * total;
}

template <class Real>
Loss<Real> focal(const Row<Real>& x, const Target<Real>& target) {
  const auto log_p = row_gather(log_softmax(x), target.label);
  return -pow(1 - exp(log_p), 2) * log_p;
}

template <class Real>
Loss<Real> entropy(const Row<Real>& x, const Target<Real>& /*target*/) {
  const auto log_p = log_softmax(x);
  return -row_sum(exp(log_p) * log_p);
}

template <class Real>
Loss<Real> reverse_kl(const Row<Real>& x, const Target<Real>& target) {
  const auto log_p = log_softmax(x);
  return row_sum(exp(log_p) * (log_p - log_softmax(target.teacher)));
}

/// The Brier score: the squared distance from the softmax to the label.
template <class Real>
Loss<Real> brier(const Row<Real>& x, const Target<Real>& target) {
  const auto p = exp(log_softmax(x));
  return row_sum(p * p) - 2 * row_gather(p, target.label) + 1;
}

template <class T>
using LossFunction = Loss<accum_t<T>> (*)(const Row<accum_t<T>>&, const Target<accum_t<T>>&);

template <class T>
Row<accum_t<T>> load_row(const In<T, N, V>& tensor, const Index& row) {
  return cast<accum_t<T>>(load<1, V>(tensor, {row, 0}));
}

/// The gradient of each row's loss.
template <class T>
auto gradient_kernel(LossFunction<T> loss) {
  return kernel("gradient", [loss](In<T, N, V> logits, In<INT64, N> labels, In<T, N, V> teacher,
                                   Out<T, N, V> out) {
    for (Index i : grid(size(N))) {
      const Target<accum_t<T>> target{load<1, 1>(labels, {i}), load_row(teacher, i)};
      store(cast<T>(ad::grad([&](const auto& x) { return loss(x, target); }, load_row(logits, i))),
            {i, 0}, out);
    }
  });
}

/// The Hessian of each row's loss, times that row of `tangent`.
template <class T>
auto hvp_kernel(LossFunction<T> loss) {
  return kernel("hvp", [loss](In<T, N, V> logits, In<T, N, V> tangent, In<INT64, N> labels,
                              In<T, N, V> teacher, Out<T, N, V> out) {
    for (Index i : grid(size(N))) {
      const Target<accum_t<T>> target{load<1, 1>(labels, {i}), load_row(teacher, i)};
      store(cast<T>(ad::hvp([&](const auto& x) { return loss(x, target); }, load_row(logits, i),
                            load_row(tangent, i))),
            {i, 0}, out);
    }
  });
}

}  // namespace losses
