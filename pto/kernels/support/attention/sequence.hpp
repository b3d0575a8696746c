// One sequence of an attention problem, inside a kernel: its lengths, which of its keys each query
// sees, and the tiles of its tensors.
#pragma once

#include <pto/kernels/support/attention/parameters.hpp>
#include <pto/kernels/support/varying.hpp>

namespace pto::detail::flash {

/// `first` to `stop - 1`.
struct Interval {
  Index first, stop;
};

template <class T>
using QueryTile = Tile<Queries, Head, T>;
template <class T>
using KeyTile = Tile<Keys, Head, T>;

/// Under a causal mask the last queries have the most to do, so their tiles go first.
inline Index first_query(const Index& from_end, const Index& tiles) {
  return maximum(tiles - 1 - from_end, 0) * size(Queries);
}

inline Index count_query_tiles() { return (size(Sq) + (size(Queries) - 1)) / size(Queries); }

inline Index key_head_of(const Index& h) { return h / (size(H) / size(G)); }

template <class T>
struct Sequence {
  const Problem<T>& problem;
  const Features& features = problem.features;
  Index b;
  Index queries = length_of("query_lengths", features.has_query_lengths, problem.query_lengths,
                            features.packs_heads ? Index{1} : size(Sq));
  Index keys = length_of("key_lengths", features.has_key_lengths, problem.key_lengths, size(Sk));
  /// The rows of `q` that count.
  Index rows = features.packs_heads ? Index{queries * size(Sq)} : queries;
  /// The key at the first query's own place.
  Index diagonal = features.aligns_last ? Index{keys - queries} : Index{0};

  Sequence(const Problem<T>& of, const Index& number) : problem(of), b(number) {}

  /// The key at the place of row `i`.
  [[nodiscard]] Index place_of(const Index& i) const {
    return features.packs_heads ? diagonal : Index{i + diagonal};
  }

  /// For the tile of queries at `i`.
  [[nodiscard]] Interval keys_seen_by(const Index& i) const {
    Interval seen{0, keys};
    if (features.has_query_lengths) seen.stop = where(i < rows, keys, 0);
    if (features.limits_left) seen.first = aligned(place_of(i) - problem.left);
    if (features.limits_right)
      seen.stop = minimum(seen.stop, place_of(i + size(Queries) - 1) + problem.right + 1);
    return seen;
  }

  /// For the tile of keys at `j`.
  [[nodiscard]] Interval queries_that_see(const Index& j) const {
    Interval seeing{0, rows};
    if (features.has_key_lengths) seeing.stop = where(j < keys, rows, 0);
    if (features.limits_right) seeing.first = aligned(j - diagonal - problem.right);
    if (features.limits_left)
      seeing.stop = minimum(seeing.stop, j + size(Keys) - diagonal + problem.left);
    return seeing;
  }

  // What lies past a length is loaded as zeros.

  [[nodiscard]] QueryTile<T> of_queries(const OfQueries<T>& tensor, const Index& h,
                                        const Index& i) const {
    return load<Queries, Head>(tensor, {b, h, i, 0}, {.valid_rows = rows - i, .fill = 0});
  }

  [[nodiscard]] Varying<QueryTile<T>> of_queries(const OfQueries<T>& tensor, bool varies,
                                                 const OfQueries<T>& tangent, const Index& h,
                                                 const Index& i) const {
    return read_varying([&](const auto& each) { return of_queries(each, h, i); }, tensor, varies,
                        tangent);
  }

  [[nodiscard]] Varying<QueryTile<T>> q(const Index& h, const Index& i) const {
    return of_queries(problem.q, features.varies.q, problem.d_q, h, i);
  }
  [[nodiscard]] Varying<KeyTile<T>> k(const Index& g, const Index& j) const {
    return of_keys(problem.k, features.varies.k, problem.d_k, g, j);
  }
  [[nodiscard]] Varying<KeyTile<T>> v(const Index& g, const Index& j) const {
    return of_keys(problem.v, features.varies.v, problem.d_v, g, j);
  }

 private:
  /// A loop that starts here loads whole vectors of a bias.
  static Index aligned(const Index& first) { return maximum(first, 0) / 16 * 16; }

  [[nodiscard]] Index length_of(const std::string& name, bool is_given, const Lengths& lengths,
                                const Index& most) const {
    if (!is_given) return most;
    const Index length = read(lengths, {b});
    check((length >= 0) & (length <= most),
          name + ": the length {} of sequence {} is not in [0, {}]", length, b, most);
    return length;
  }

  [[nodiscard]] Varying<KeyTile<T>> of_keys(const OfKeys<T>& tensor, bool varies,
                                            const OfKeys<T>& tangent, const Index& g,
                                            const Index& j) const {
    const auto read = [&](const OfKeys<T>& each) {
      return load<Keys, Head>(each, {b, g, j, 0}, {.valid_rows = keys - j, .fill = 0});
    };
    return read_varying(read, tensor, varies, tangent);
  }
};

/// A column with a number for each query of the tile at `i`, from the tensor's last axis.
template <class P>
auto load_per_query(const P& tensor, const Index& b, const Index& h, const Index& i) {
  return load<Queries, 1>(permute<0, 2, 1>(tensor), {b, i, h}, {.fill = 0});
}

template <class X, class P>
void store_per_query(const X& column, const Index& b, const Index& h, const Index& i,
                     const P& tensor) {
  store(transpose(column), {b, h, i}, tensor);
}

}  // namespace pto::detail::flash
