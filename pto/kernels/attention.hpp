#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include <pto/kernels/optional_view.hpp>

namespace pto::kernels {

/// Which keys query i sees. The two causal masks differ when there are more keys than queries.
enum class Causal : std::uint8_t {
  none,          ///< All of them.
  top_left,      ///< Keys 0 to i.
  bottom_right,  ///< Keys 0 to i + keys - queries, so that the last query sees the last key.
};

/// How many keys a query sees before and after its own place, which `causal` aligns: at the top
/// left unless it is `bottom_right`. -1 is no limit.
struct AttentionWindow {
  std::int64_t left = -1;
  std::int64_t right = -1;
};

template <FloatElement T>
struct AttentionOptions {
  Causal causal = Causal::none;
  /// Multiplies the scores. Left out, it is one over the square root of the head size.
  std::optional<double> scale = {};
  /// [B]: how many queries and keys each sequence has. What lies past them is never used.
  std::optional<TensorView<INT32>> query_lengths = {};
  std::optional<TensorView<INT32>> key_lengths = {};
  /// [B, H, Sq, Sk], added to the scaled scores. Axes of size 1, and missing leading ones, repeat.
  std::optional<TensorView<T>> bias = {};
  /// [B, H, Sq]: receives the logarithm of each softmax's denominator.
  std::optional<TensorView<accum_t<T>>> log_sum_exp = {};
  AttentionWindow window = {};
  /// Makes each scaled score `softcap * tanh(score / softcap)`, before any bias or mask.
  std::optional<double> softcap = {};
  /// Repeats as the bias does. A query sees a key only where it is true.
  std::optional<TensorView<Bool>> mask = {};
  /// The chance that a weight is dropped; the others grow to make up for it. Which are dropped
  /// depends only on the seed and on their places.
  double dropout = 0;
  std::int64_t seed = 0;
  /// [1]: added to the seed. It is read on the device, so a captured graph can change it.
  OptionalView<INT64> seed_offset = {};
  /// Lets a GPU round FP32 factors to TF32.
  bool tf32 = false;
};

/// `out = softmax(q * transpose(k) * scale + bias) * v`, without ever storing the scores.
///
/// `q` and `out` are [B, H, Sq, D], and `k` and `v` are [B, G, Sk, D], with any strides. D is at
/// most 256. G divides H, and query head h reads head h / (H / G). A query that sees no key, or
/// lies past its sequence's length, gets zeros, and -inf as its log-sum-exp.
template <FloatElement T>
void attention(const Queue& queue, const TensorView<T>& q, const TensorView<T>& k,
               const TensorView<T>& v, const TensorView<T>& out,
               const AttentionOptions<std::type_identity_t<T>>& options = {});

/// The tensors of a call of `attention`, which its derivatives take with the same options. They
/// ignore `log_sum_exp` among those, and their outputs may overlap nothing.
template <FloatElement T>
struct SavedAttention {
  TensorView<T> q, k, v, out;
  TensorView<accum_t<T>> log_sum_exp;
};

/// Tangents or gradients of the inputs. One that is left out is zero, or is not wanted. The bias's
/// gradient has the bias's own shape, and its tangent repeats as a bias does.
template <FloatElement T>
struct OfAttentionInputs {
  OptionalView<T> q = {}, k = {}, v = {}, bias = {};
};

/// The same for the results.
template <FloatElement T>
struct OfAttentionResults {
  OptionalView<T> out = {};
  OptionalView<accum_t<T>> log_sum_exp = {};
};

template <FloatElement T>
void attention_backward(const Queue& queue, const SavedAttention<T>& saved,
                        const OfAttentionResults<T>& grad_results,
                        const OfAttentionInputs<T>& grad_inputs,
                        const AttentionOptions<T>& options = {});

template <FloatElement T>
void attention_jvp(const Queue& queue, const SavedAttention<T>& saved,
                   const OfAttentionInputs<T>& d_inputs, const OfAttentionResults<T>& d_results,
                   const AttentionOptions<T>& options = {});

/// `d_results` is what `attention_jvp` gave for `d_inputs`. Without both its parts, they are found
/// again. With no `d_grad_results`, this is also the backward pass of `attention_backward`.
template <FloatElement T>
void attention_backward_jvp(const Queue& queue, const SavedAttention<T>& saved,
                            const OfAttentionResults<T>& grad_results,
                            const OfAttentionInputs<T>& d_inputs,
                            const OfAttentionResults<T>& d_results,
                            const OfAttentionResults<T>& d_grad_results,
                            const OfAttentionInputs<T>& d_grad_inputs,
                            const AttentionOptions<T>& options = {});

}  // namespace pto::kernels
