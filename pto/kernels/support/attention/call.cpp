#include <algorithm>
#include <cmath>
#include <numbers>

#include <pto/kernels/support/attention/call.hpp>
#include <pto/kernels/support/matrix_support.hpp>

namespace pto::detail::flash {

template <class T>
Call<T>::Call(std::string_view function, const Queue& on, const TensorView<T>& queries,
              const TensorView<T>& keys, const TensorView<T>& values, const Options& options)
    : queue(on), q(queries), k(keys), v(values), features{}, options_(options) {
  features.function = function;
  check_heads();
  check_numbers();
  require_shape(function, queue, "v", v, k.shape());
  require_shape(function, queue, "query_lengths", options.query_lengths, {q.shape()[0]});
  require_shape(function, queue, "key_lengths", options.key_lengths, {q.shape()[0]});
  require_shape(function, queue, "seed_offset", options.seed_offset, {1});
  bias_ = for_each_score("bias", options.bias);
  mask_ = for_each_score("mask", options.mask);
  scale_ = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.shape()[3])));
  // A wider window hides nothing, and its bounds could wrap.
  const std::int64_t widest = q.shape()[2] + k.shape()[2];
  window_ = {std::min(options.window.left, widest),
             options.causal == kernels::Causal::none ? std::min(options.window.right, widest) : 0};
  features = {.function = function,
              .has_query_lengths = options.query_lengths.has_value(),
              .has_key_lengths = options.key_lengths.has_value(),
              .has_bias = bias_.has_value(),
              .has_mask = mask_.has_value(),
              .has_softcap = options.softcap.has_value(),
              .has_dropout = options.dropout > 0,
              .has_seed_offset = options.seed_offset.has_value(),
              .tf32 = options.tf32 && T::dtype == DType::FP32,
              .limits_left = window_.left >= 0,
              .limits_right = window_.right >= 0,
              .aligns_last = options.causal == kernels::Causal::bottom_right,
              .scales_scores = bias_ || options.softcap || !(scale_ > 1e-30 && scale_ < 1e30)};
  features.fuses_scale =
      is_half(T::dtype) && !features.scales_scores && scale_ <= std::numbers::ln2;
}

template <class T>
Call<T>::Call(std::string_view function, const Queue& on, const kernels::SavedAttention<T>& saved,
              const Options& options)
    : Call(function, on, saved.q, saved.k, saved.v, options) {
  note("q", layout_of(q));
  note("k", layout_of(k));
  note("v", layout_of(v));
  note_input<T>("out", saved.out, q.shape());
  note_input<accum_t<T>>("log_sum_exp", saved.log_sum_exp, per_query());
  if (bias_) note("bias", layout_of(*options.bias));
  if (mask_) note("mask", layout_of(*options.mask));
  note_input("query_lengths", options.query_lengths, {q.shape()[0]});
  note_input("key_lengths", options.key_lengths, {q.shape()[0]});
  note_input("seed_offset", options.seed_offset, {1});
  // The rounding of a log-sum-exp would show in a wide type, so its weights are summed again.
  features.scales_scores |= !is_half(T::dtype);
}

template <class T>
void Call<T>::check_heads() const {
  constexpr int kLargestHead = 256;
  const Dimensions& queries = q.shape();
  const Dimensions& keys = k.shape();
  const auto refuse_shapes = [&](const std::string& rule) {
    refuse(features.function, queue,
           rule + ", but q is " + to_string(queries) + " and k is " + to_string(keys));
  };
  if (queries.size() != 4 || keys.size() != 4 || queries[0] != keys[0] || queries[3] != keys[3])
    refuse_shapes("q must be [B, H, Sq, D] and k [B, G, Sk, D]");
  if (queries[1] > 0 && (keys[1] == 0 || queries[1] % keys[1] != 0))
    refuse_shapes("the heads of k must divide those of q");
  if (queries[3] < 1 || queries[3] > kLargestHead)
    refuse_shapes("the head size must be from 1 to 256");
}

template <class T>
void Call<T>::check_numbers() const {
  const auto require = [&](bool holds, const char* rule, double given) {
    if (!holds) refuse(features.function, queue, rule + (", not " + to_string(given)));
  };
  for (const std::int64_t side : {options_.window.left, options_.window.right})
    require(side >= -1, "each side of the window is a count of keys, or -1 for no limit",
            static_cast<double>(side));
  const double softcap = options_.softcap.value_or(1);
  require(softcap >= 1e-30 && softcap <= 1e30, "softcap must be from 1e-30 to 1e30", softcap);
  require(options_.dropout >= 0 && options_.dropout <= 1, "dropout must be from 0 to 1",
          options_.dropout);
}

template <class T>
template <class U>
std::optional<TensorView<U>> Call<T>::for_each_score(
    std::string_view name, const std::optional<TensorView<U>>& view) const {
  if (!view) return std::nullopt;
  return repeated_to(features.function, queue, name, *view,
                     {q.shape()[0], q.shape()[1], q.shape()[2], k.shape()[2]});
}

template <class T>
void Call<T>::vary(const kernels::OfAttentionInputs<T>& tangents) {
  note_input("the tangent of q", tangents.q, q.shape());
  note_input("the tangent of k", tangents.k, k.shape());
  note_input("the tangent of v", tangents.v, k.shape());
  if (tangents.bias && !bias_)
    refuse(features.function, queue, "there is a tangent of the bias, but no bias");
  tangents_ = {tangents.q, tangents.k, tangents.v,
               for_each_score("the tangent of the bias", tangents.bias)};
  if (tangents.bias) note("the tangent of the bias", layout_of(*tangents.bias));
  features.varies = {tangents.q.has_value(), tangents.k.has_value(), tangents.v.has_value(),
                     tangents.bias.has_value()};
}

template <class T>
void Call<T>::pack_heads() {
  if (q.shape()[2] != 1 || q.shape()[1] <= k.shape()[1]) return;
  features.packs_heads = true;
  q = packed(q);
  if (bias_) bias_ = packed(*bias_);
  if (mask_) mask_ = packed(*mask_);
}

template <class T>
void Call<T>::note(std::string_view name, const Layout& layout) {
  require_device(features.function, queue, name, layout.device);
  noted_.emplace_back(name, layout);
}

template <class T>
void Call<T>::note_output(std::string_view name, const Layout& layout, const Dimensions& shape) {
  require_output(features.function, queue, name, layout, shape);
  for (const auto& [other, earlier] : noted_)
    if (overlap(layout, earlier))
      refuse(features.function, queue,
             std::string{name} + " is an output, and overlaps " + std::string{other});
  noted_.emplace_back(name, layout);
}

template <class T>
std::int64_t Call<T>::usually_seen(std::int64_t all) const {
  // A tile of queries sees more than a narrow window's width.
  constexpr std::int64_t kTile = 128;
  if (features.limits_left && features.limits_right)
    return std::min(all, window_.left + window_.right + kTile);
  const bool is_halved =
      (features.limits_left || features.limits_right) && q.shape()[2] == k.shape()[2];
  return is_halved ? std::min(all, (all + kTile) / 2) : all;
}

template <class T>
Features Call<T>::tiled(const Holdings& held, bool has_keys_for_rows) const {
  const auto& [staying, stepping] = has_keys_for_rows ? std::tie(k, q) : std::tie(q, k);
  const Tiling tile = choose_tiling(queue.device, T::dtype, held, staying.shape()[2],
                                    usually_seen(stepping.shape()[2]), q.shape()[3]);
  Features chosen = features;
  chosen.queries = has_keys_for_rows ? tile.cols : tile.rows;
  chosen.keys = has_keys_for_rows ? tile.rows : tile.cols;
  chosen.head = tile.head;
  return chosen;
}

template class Call<FP64>;
template class Call<FP32>;
template class Call<FP16>;
template class Call<BF16>;

}  // namespace pto::detail::flash
