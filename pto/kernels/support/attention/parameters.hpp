// The parameters that all of attention's kernels start with, and the choices they are traced for.
#pragma once

#include <vector>

#include <pto/kernels/support/attention/tiling.hpp>
#include <pto/kernels/support/variants.hpp>
#include <pto/pto.hpp>

namespace pto::detail::flash {

inline constexpr Dim<"B"> B;
inline constexpr Dim<"H"> H;
inline constexpr Dim<"G"> G;
inline constexpr Dim<"Sq"> Sq;
inline constexpr Dim<"Sk"> Sk;
inline constexpr Dim<"D"> D;

// The extents of tiles.
// NOLINTBEGIN(readability-identifier-naming): extents are named as template parameters are.
inline constexpr FixedDim<"Queries"> Queries;
inline constexpr FixedDim<"Keys"> Keys;
inline constexpr FixedDim<"Head"> Head;
// NOLINTEND(readability-identifier-naming)

inline constexpr int kDropoutLevels = 1 << 24;

/// Which inputs have tangents.
struct Varies {
  bool q = false, k = false, v = false, bias = false, grad_out = false;

  [[nodiscard]] bool in_scores() const { return q || k || bias; }
  friend bool operator==(const Varies&, const Varies&) = default;
};

struct Features {
  std::string_view function;
  bool has_query_lengths, has_key_lengths, has_bias, has_mask, has_softcap, has_dropout,
      has_seed_offset, tf32;
  bool limits_left, limits_right, aligns_last;
  /// Otherwise the scale is positive, keeps the order of the scores, and joins the exponent.
  bool scales_scores;
  /// Whether scaling a score and subtracting the maximum are one operation, as 16 bits allow.
  bool fuses_scale = false;
  /// Whether the rows of `q` are the heads that share a single query's keys.
  bool packs_heads = false;
  Varies varies = {};
  std::int64_t queries = 0, keys = 0, head = 0;  ///< Of a tile.

  friend bool operator==(const Features&, const Features&) = default;
};

template <class T>
using OfQueries = In<T, B, H, Sq, D>;
template <class T>
using OfKeys = In<T, B, G, Sk, D>;
template <class T>
using OfScores = Optional<In<T, B, H, Sq, Sk>>;
/// A number for each query.
template <class T>
using PerQuery = In<accum_t<T>, B, H, Sq>;
using Lengths = Optional<In<INT32, B>>;

template <class T>
struct Problem {
  const Features& features;
  OfQueries<T> q;
  OfKeys<T> k, v;
  OfScores<T> bias;
  OfScores<Bool> mask;
  Lengths query_lengths, key_lengths;
  Optional<OfQueries<T>> d_q;
  Optional<OfKeys<T>> d_k, d_v;
  OfScores<T> d_bias;
  Optional<In<INT64, 1>> seed_offset;
  Scalar<accum_t<T>> scale, softcap, kept_scale;
  /// `dropout` is out of `kDropoutLevels`.
  Index left, right, dropout, seed;
};

/// A kernel that takes a Problem's arguments, and then its `Own`. `body` takes the same.
template <class T, class... Own, class Body>
auto attention_kernel(const Features& features, const Body& body,
                      std::initializer_list<std::string_view> own_names = {}) {
  using Real = Scalar<accum_t<T>>;
  const auto traced =
      [=](OfQueries<T> q, OfKeys<T> k, OfKeys<T> v, OfScores<T> bias, OfScores<Bool> mask,
          Lengths query_lengths, Lengths key_lengths, Optional<OfQueries<T>> d_q,
          Optional<OfKeys<T>> d_k, Optional<OfKeys<T>> d_v, OfScores<T> d_bias,
          Optional<In<INT64, 1>> seed_offset, Real scale, Real softcap, Real kept_scale, Index left,
          Index right, Index dropout, Index seed, Own... own) {
        fix_size(Queries, features.queries);
        fix_size(Keys, features.keys);
        fix_size(Head, features.head);
        body(Problem<T>{features,    q,          k,    v,     bias,    mask,        query_lengths,
                        key_lengths, d_q,        d_k,  d_v,   d_bias,  seed_offset, scale,
                        softcap,     kept_scale, left, right, dropout, seed},
             own...);
      };
  std::vector<std::string_view> names = {
      "q",       "k",      "v",      "bias",    "mask",        "query_lengths", "key_lengths",
      "d_q",     "d_k",    "d_v",    "d_bias",  "seed_offset", "scale",         "softcap",
      "dropout", "window", "window", "dropout", "seed"};
  names.insert(names.end(), own_names.begin(), own_names.end());
  return named(kernel(features.function, traced,
                      {.approximate_functions = is_half(T::dtype), .tf32 = features.tf32}),
               names);
}

}  // namespace pto::detail::flash
