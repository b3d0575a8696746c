// The scores of one tile of queries against one tile of keys, and what becomes of them. Every order
// of attention is written over this, so each takes every option.
#pragma once

#include <cmath>
#include <numbers>

#include <pto/kernels/support/attention/sequence.hpp>

namespace pto::detail::flash {

/// Each bit of the result depends on every bit of `x`. The factors are MurmurHash3's.
template <class X>
X scrambled(X x) {
  const auto fold = [&](int bits) { x = x ^ ((x >> bits) & ((1 << (32 - bits)) - 1)); };
  fold(16);
  x *= static_cast<std::int32_t>(0x85EBCA6B);
  fold(13);
  x *= static_cast<std::int32_t>(0xC2B2AE35);
  fold(16);
  return x;
}

/// With `ByKeys` a row is a key, so that the scores can be the left factor of a sum over queries.
template <class T, bool ByKeys = false>
class Block {
  static constexpr Extent kRows = ByKeys ? Extent{Keys} : Extent{Queries};
  static constexpr Extent kCols = ByKeys ? Extent{Queries} : Extent{Keys};
  template <class U>
  using Grid = Tile<kRows, kCols, U>;

 public:
  using Real = accum_t<T>;
  using Scores = Grid<Real>;
  /// A number for each query.
  template <class U>
  using Line = std::conditional_t<ByKeys, Tile<1, Queries, U>, Tile<Queries, 1, U>>;

  Block(const Sequence<T>& sequence, const Index& h, const Index& i, const Index& j)
      : sequence_(sequence), h_(h), i_(i), j_(j) {}

  static Scores product(const QueryTile<T>& of_queries, const KeyTile<T>& of_keys) {
    if constexpr (ByKeys)
      return matmul(of_keys, transpose(of_queries));
    else
      return matmul(of_queries, transpose(of_keys));
  }

  template <class U>
  static Grid<U> for_each_key(const Line<U>& line) {
    if constexpr (ByKeys)
      return col_expand<Keys>(line);
    else
      return row_expand<Keys>(line);
  }

  [[nodiscard]] Varying<Grid<T>> bias() const {
    if (!features_.has_bias) return {zeros<kRows, kCols, T>()};
    return read_varying([&](const OfScores<T>& each) { return load_scores<T>(each); },
                        problem_.bias, features_.varies.bias, problem_.d_bias);
  }

  /// -inf where a key is hidden. Unless the features say `scales_scores`, it is yet to be scaled.
  [[nodiscard]] Scores scores(const Scores& dots, const Grid<T>& bias) const {
    Scores scores = dots;
    if (features_.has_softcap)
      scores = capped(dots * problem_.scale);
    else if (features_.scales_scores && !features_.has_bias)
      scores *= problem_.scale;
    if (features_.has_bias)
      scores = features_.has_softcap ? Scores{scores + cast<Real>(bias)}
                                     : Scores{fma(dots, problem_.scale, cast<Real>(bias))};
    return where(is_seen(), scores, -HUGE_VAL);
  }

  /// The gradient of `dots`, but for the scale, which can wait until after the sum.
  [[nodiscard]] Scores before_cap(const Scores& dots, const Scores& grad_scores) const {
    if (!features_.has_softcap) return grad_scores;
    return std::get<1>(ad::vjp([&](const Scores& scaled) { return capped(scaled); },
                               Scores{dots * problem_.scale}, grad_scores));
  }

  /// What `weights` adds to a query's scores, given its log-sum-exp, with 0 in place of -inf.
  static Line<Real> shift_for(const Features& features, const Line<Real>& log_sum_exp) {
    return log_sum_exp * (features.scales_scores ? -1 : -std::numbers::log2e);
  }

  /// The softmax.
  [[nodiscard]] Scores weights(const Scores& scores, const Line<Real>& shift) const {
    constexpr double kLog2e = std::numbers::log2e;
    if (features_.scales_scores) return exp2((scores + for_each_key<Real>(shift)) * kLog2e);
    return exp2(fma(scores, problem_.scale * kLog2e, for_each_key<Real>(shift)));
  }

  [[nodiscard]] Scores dropped(const Scores& x) const {
    return features_.has_dropout ? Scores{where(is_kept(), x * problem_.kept_scale, 0)} : x;
  }

 private:
  static Grid<INT32> query_index() {
    return ByKeys ? col_index<kRows, kCols>() : row_index<kRows, kCols>();
  }
  static Grid<INT32> key_index() {
    return ByKeys ? row_index<kRows, kCols>() : col_index<kRows, kCols>();
  }

  [[nodiscard]] Scores capped(const Scores& scaled) const {
    return tanh(scaled * recip(problem_.softcap)) * problem_.softcap;
  }

  template <class U>
  [[nodiscard]] Grid<U> load_scores(const OfScores<U>& tensor) const {
    const Index queries = sequence_.rows - i_;
    const Index keys = sequence_.keys - j_;
    if constexpr (ByKeys)
      return load<kRows, kCols>(permute<0, 1, 3, 2>(tensor), {sequence_.b, h_, j_, i_},
                                {.valid_rows = keys, .valid_cols = queries, .fill = 0});
    else
      return load<kRows, kCols>(tensor, {sequence_.b, h_, i_, j_},
                                {.valid_rows = queries, .valid_cols = keys, .fill = 0});
  }

  [[nodiscard]] Grid<Bool> is_seen() const {
    const Index reach = size(Queries) + size(Keys);
    const auto in_tile = [&](const Index& key) {
      return cast<INT32>(clamp(key - j_, -reach, reach));
    };
    // How far a key is past the place of its query, were the tile's corner on the diagonal.
    const Grid<INT32> past =
        features_.packs_heads ? key_index() : Grid<INT32>{key_index() - query_index()};
    Grid<Bool> is_seen = key_index() < in_tile(sequence_.keys);
    if (features_.limits_left) is_seen &= past >= in_tile(sequence_.place_of(i_) - problem_.left);
    if (features_.limits_right) is_seen &= past <= in_tile(sequence_.place_of(i_) + problem_.right);
    if (features_.has_mask) is_seen &= load_scores<Bool>(problem_.mask);
    return is_seen;
  }

  /// It depends on a weight's place alone, and not on the tile's size or on which way it lies.
  [[nodiscard]] Grid<Bool> is_kept() const {
    Index seed = problem_.seed;
    if (features_.has_seed_offset) seed += read(problem_.seed_offset, {0});
    const auto draw = [&](const auto& index, const Index& first, int stream) {
      const Scalar<INT32> key = item(random<1, 1>(seed, seed >> 32, 0, stream, sequence_.b, 0));
      return scrambled<Grid<INT32>>(index + cast<INT32>(first)) ^ key;
    };
    const Grid<INT32> bits =
        scrambled<Grid<INT32>>(draw(query_index(), (h_ * size(Sq)) + i_, 0) +
                               scrambled<Grid<INT32>>(draw(key_index(), j_, 1)));
    return (bits & (kDropoutLevels - 1)) >= cast<INT32>(problem_.dropout);
  }

  const Sequence<T>& sequence_;
  const Problem<T>& problem_ = sequence_.problem;
  const Features& features_ = problem_.features;
  Index h_, i_, j_;
};

}  // namespace pto::detail::flash
