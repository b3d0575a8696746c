// Runs attention with any of its options, and checks each order against FP64 on the host.
#pragma once

#include "tests/support/attention_orders.hpp"
#include "tests/support/test.hpp"

namespace pto::test::attention_trial {

using kernels::Causal;

struct Setting {
  Int batch = 1, heads = 1, groups = 1, queries = 0, keys = 0, head_size = 32;
  Causal causal = Causal::none;
  kernels::AttentionWindow window = {};
  std::optional<double> scale = {}, softcap = {};
  Values query_lengths = {}, key_lengths = {};
  Dimensions bias = {}, mask = {};  ///< Shapes of rank 4, or none.
  double offset = 0;                ///< Added to the whole bias.
  double dropout = 0;
  bool tf32 = false;
  std::string varying = "qkvbg";  ///< Which of q, k, v, the bias and the gradients have tangents.
  bool forward_only = false;

  [[nodiscard]] Int queries_of(Int b) const {
    return query_lengths.empty() ? queries : static_cast<Int>(query_lengths[b]);
  }
  [[nodiscard]] Int keys_of(Int b) const {
    return key_lengths.empty() ? keys : static_cast<Int>(key_lengths[b]);
  }
  [[nodiscard]] bool sees(Int b, Int i, Int j) const {
    const Int past = j - i - (causal == Causal::bottom_right ? keys_of(b) - queries_of(b) : 0);
    return i < queries_of(b) && j < keys_of(b) && (causal == Causal::none || past <= 0) &&
           (window.left < 0 || past >= -window.left) && (window.right < 0 || past <= window.right);
  }
};

inline Int place_in(const Dimensions& shape, const std::array<Int, 4>& at) {
  Int place = 0;
  for (std::size_t axis = 0; axis < 4; ++axis)
    place = (place * shape[axis]) + (at[axis] % shape[axis]);
  return place;
}

/// A tensor and its tangent, on the device and on the host.
template <class T>
struct Pair {
  Tensor<T> value, tangent;
  bool varies = true;
  Duals numbers = {};

  Pair(const Device& device, const Dimensions& shape)
      : value(filled<T>(device, shape, kNaN)),
        tangent(filled<T>(device, shape, kNaN)),
        numbers(value.size()) {}

  /// Random, but for `change(place, number)`.
  void draw(unsigned seed, bool has_tangent, const std::function<void(Int, Dual&)>& change) {
    varies = has_tangent;
    Values values = normal(value.size(), seed), tangents = normal(value.size(), seed + 100);
    for (Int n = 0; n < value.size(); ++n) {
      Dual number{values[n], varies ? tangents[n] : 0};
      change(n, number);
      numbers[n] = {values[n] = rounded(number.value, T::dtype),
                    tangents[n] = rounded(number.tangent, T::dtype)};
    }
    value.assign(values);
    tangent.assign(tangents);
  }

  [[nodiscard]] kernels::OptionalView<T> given_tangent() const {
    return varies ? std::optional{tangent.view()} : std::nullopt;
  }
  [[nodiscard]] Duals part(Int first, Int count) const {
    return {numbers.begin() + first, numbers.begin() + first + count};
  }
  void add(Int first, const Duals& terms) {
    for (const Dual& term : terms) {
      numbers[first].value += term.value;
      numbers[first++].tangent += term.tangent;
    }
  }

  [[nodiscard]] Verdict matches(double Dual::* order, double tolerance) const {
    Values want;
    for (const Dual& number : numbers) want.push_back(number.*order);
    Values got = values_of(order == &Dual::value ? value : tangent);
    for (std::size_t n = 0; n < want.size(); ++n)
      if (want[n] == -kInf && got[n] == -kInf) want[n] = got[n] = 0;
    return is_close_in_norm(got, want, std::max<Int>(value.size(), 1), tolerance);
  }
};

/// What multiplies each weight, as the forward pass shows with equal scores and one-hot values.
inline Values find_kept(const Device& device, const Setting& s, Int seed) {
  if (s.dropout == 0) return Values(s.batch * s.heads * s.queries * s.keys, 1);
  const Tensor<FP32> q = filled<FP32>(device, {s.batch, s.heads, s.queries, s.keys}, 0);
  const Dimensions square{s.batch, 1, s.keys, s.keys};
  const Tensor<FP32> v = tensor_of<FP32>(
      device, square,
      tabulate(s.batch * s.keys, s.keys, [&](Int i, Int j) { return i % s.keys == j; }));
  kernels::attention(device, q, v, v, q, {.dropout = s.dropout, .seed = seed});
  Values kept = values_of(q);
  for (double& each : kept) each = each > 0 ? 1 / (1 - s.dropout) : 0;
  return kept;
}

template <class T>
class Trial {
  using Real = accum_t<T>;

 public:
  Trial(const Device& device, const Setting& setting) : device_(device), s_(setting) {
    const auto varies = [&](char name) { return s_.varying.find(name) != std::string::npos; };
    const auto ragged = [&](const Dimensions& shape, Int (Setting::*length)(Int) const) {
      return [this, shape, length](Int n, Dual& number) {
        const Int row = n / (shape.size() == 4 ? shape[3] : 1);
        if (row % shape[2] >= (s_.*length)(row / shape[2] / shape[1])) number = {kNaN, kNaN};
      };
    };
    q_.draw(1, varies('q'), ragged(of_queries_, &Setting::queries_of));
    k_.draw(2, varies('k'), ragged(of_keys_, &Setting::keys_of));
    v_.draw(3, varies('v'), ragged(of_keys_, &Setting::keys_of));
    grad_out_.draw(4, varies('g'), ragged(of_queries_, &Setting::queries_of));
    grad_lse_.draw(5, varies('g'), ragged(per_query_, &Setting::queries_of));
    bias_.draw(6, has_bias_ && varies('b'), [&](Int n, Dual& number) {
      number.value = n % 7 == 3 ? -kInf : number.value + s_.offset;
    });
    for (const double each : normal(mask_.size(), 7)) visible_.push_back(each > -0.5 ? 1 : 0);
    mask_ = tensor_of<Bool>(device, mask_.shape(), visible_);
  }

  void run() {
    CAPTURE(detail::name_of(T::dtype), s_.queries, s_.keys, s_.head_size, s_.varying);
    work_out();
    const auto options = make_options();
    // A 16-bit kernel rounds its factors and its result; a wider one is limited by its sums.
    const double tolerance =
        s_.tf32 ? 2e-3 : ulp(1, T::dtype) * (detail::is_half(T::dtype) ? 1 : 16);
    kernels::attention(device_, q_.value, k_.value, v_.value, out_.value, options);
    CHECK(out_.matches(&Dual::value, tolerance));
    CHECK(lse_.matches(&Dual::value, tolerance));
    if (s_.forward_only) return;

    const kernels::SavedAttention<T> saved{q_.value, k_.value, v_.value, out_.value, lse_.value};
    const kernels::OfAttentionInputs<T> tangents{q_.given_tangent(), k_.given_tangent(),
                                                 v_.given_tangent(), bias_.given_tangent()};
    kernels::attention_jvp(device_, saved, tangents, {out_.tangent, lse_.tangent}, options);
    CHECK(out_.matches(&Dual::tangent, tolerance));
    CHECK(lse_.matches(&Dual::tangent, tolerance));

    const kernels::OfAttentionResults<T> upstream{grad_out_.value, grad_lse_.value};
    kernels::attention_backward(device_, saved, upstream, gradients(&Pair<T>::value), options);
    // With fewer tangents, it is left to find those of the results.
    kernels::OfAttentionResults<T> d_results;
    if (s_.varying.size() == 5) d_results = {out_.tangent, lse_.tangent};
    kernels::attention_backward_jvp(device_, saved, upstream, tangents, d_results,
                                    {grad_out_.given_tangent(), grad_lse_.given_tangent()},
                                    gradients(&Pair<T>::tangent), options);
    for (const auto order : {&Dual::value, &Dual::tangent}) {
      INFO((order == &Dual::value ? "gradients" : "their tangents"));
      CHECK(grad_q_.matches(order, tolerance));
      CHECK(grad_k_.matches(order, tolerance));
      CHECK(grad_v_.matches(order, tolerance));
      if (has_bias_) CHECK(grad_bias_.matches(order, tolerance));
    }
  }

 private:
  static constexpr Int kSeed = 5'000'000'001;

  [[nodiscard]] kernels::OfAttentionInputs<T> gradients(Tensor<T> Pair<T>::* order) const {
    kernels::OfAttentionInputs<T> wanted{grad_q_.*order, grad_k_.*order, grad_v_.*order};
    if (has_bias_) wanted.bias = grad_bias_.*order;
    return wanted;
  }

  [[nodiscard]] kernels::AttentionOptions<T> make_options() const {
    kernels::AttentionOptions<T> options{.causal = s_.causal,
                                         .scale = s_.scale,
                                         .log_sum_exp = lse_.value,
                                         .window = s_.window,
                                         .softcap = s_.softcap,
                                         .dropout = s_.dropout,
                                         .seed = kSeed,
                                         .tf32 = s_.tf32};
    if (has_bias_) options.bias = bias_.value;
    if (s_.mask.size() > 0) options.mask = mask_;
    if (!s_.query_lengths.empty())
      options.query_lengths = tensor_of<INT32>(device_, {s_.batch}, s_.query_lengths);
    if (!s_.key_lengths.empty())
      options.key_lengths = tensor_of<INT32>(device_, {s_.batch}, s_.key_lengths);
    return options;
  }

  void work_out() {
    const Values kept = find_kept(device_, s_, kSeed);
    const Int head = s_.head_size, all_keys = s_.keys * head;
    for (Int row = 0; row < lse_.value.size(); ++row) {
      const Int i = row % s_.queries, h = row / s_.queries % s_.heads,
                b = row / s_.queries / s_.heads;
      const Int shared = ((b * s_.groups) + (h / (s_.heads / s_.groups))) * all_keys;
      Duals bias(s_.keys);
      for (Int j = 0; j < s_.keys; ++j) {
        if (has_bias_) bias[j] = bias_.numbers[place_in(s_.bias, {b, h, i, j})];
        const bool is_masked = s_.mask.size() > 0 && visible_[place_in(s_.mask, {b, h, i, j})] == 0;
        if (is_masked || !s_.sees(b, i, j)) bias[j].value = -kInf;
      }
      const QueryResults found = attend_at_every_order(
          {q_.part(row * head, head),
           k_.part(shared, all_keys),
           v_.part(shared, all_keys),
           grad_out_.part(row * head, head),
           grad_lse_.numbers[row],
           bias,
           {kept.begin() + (row * s_.keys), kept.begin() + ((row + 1) * s_.keys)},
           s_.scale.value_or(1 / std::sqrt(head)),
           s_.softcap});
      out_.add(row * head, found.out);
      lse_.numbers[row] = found.log_sum_exp;
      if (s_.forward_only) continue;
      grad_q_.add(row * head, found.grad_q);
      grad_k_.add(shared, found.grad_k);
      grad_v_.add(shared, found.grad_v);
      for (Int j = 0; has_bias_ && j < s_.keys; ++j)
        grad_bias_.add(place_in(s_.bias, {b, h, i, j}), {found.grad_bias[j]});
    }
  }

  const Device& device_;
  Setting s_;
  bool has_bias_ = s_.bias.size() > 0;
  Dimensions of_queries_{s_.batch, s_.heads, s_.queries, s_.head_size};
  Dimensions of_keys_{s_.batch, s_.groups, s_.keys, s_.head_size};
  Dimensions per_query_{s_.batch, s_.heads, s_.queries};
  Pair<T> q_{device_, of_queries_}, out_ = q_, grad_out_ = q_, grad_q_ = q_;
  Pair<T> k_{device_, of_keys_}, v_ = k_, grad_k_ = k_, grad_v_ = k_;
  Pair<Real> lse_{device_, per_query_}, grad_lse_ = lse_;
  Pair<T> bias_{device_, has_bias_ ? s_.bias : Dimensions{0}}, grad_bias_ = bias_;
  Tensor<Bool> mask_{device_, s_.mask.size() > 0 ? s_.mask : Dimensions{0}};
  Values visible_;
};

template <class T>
void check_orders(const Device& device, const Setting& setting) {
  if (supports(device, T::dtype)) Trial<T>{device, setting}.run();
}

}  // namespace pto::test::attention_trial
