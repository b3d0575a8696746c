// Valid regions in composite operations. A composite takes each operand apart into its elements and
// its region, keeps the padding out of its result by hand, and gives the result a region again.
#pragma once

#include "jit/composites/term.hpp"

namespace pto::detail::compose {

using jit::Picks;
using Extents = PerAxis<Term>;

/// The elements from `begin` up to `end`, both within the tile.
struct Box {
  Extents end;
  Extents begin = {0, 0};
};

struct Ragged {
  Term all;        ///< Padding included, and valid everywhere.
  Extents region;  ///< Each is a count, or kUnbounded.
  Extents counts;  ///< With an unbounded axis counted in full.

  explicit Ragged(const Term& tile);

  [[nodiscard]] Shape shape() const { return all.shape(); }
  [[nodiscard]] DType dtype() const { return all.dtype(); }
  [[nodiscard]] Term is_empty() const { return (counts.rows == 0) | (counts.cols == 0); }
  [[nodiscard]] Term is_unbounded(Axis axis) const { return region[axis] < 0; }
};

Term with_region(const Term& tile, const Extents& region);
/// `count`, unless `is_unbounded` holds.
Term unbounded_if(const Term& is_unbounded, const Term& count);
/// The valid extent that two tiles share along `axis`. The launch fails if they differ.
Term agreed(const Ragged& a, const Ragged& b, Axis axis);
/// `tile` in the region that it shares with `partner`.
Ragged agreeing(const Ragged& tile, const Ragged& partner);
/// A column of indices, of which none counts if the column itself is not valid.
Ragged row_indices(const Term& column);

Extents extents_of(const Shape& shape);
/// The strides of a tile laid out row by row.
Extents dense_strides(const Shape& shape);

// The primitives, on tiles that are valid everywhere. jit/ir/program.hpp has their meanings.
Term masked(const Term& tile, const Box& box, const Term& fill);
Term inside(const Shape& shape, const Box& box);
Term reduced(Op combiner, Axis axis, const Term& tile);
Term gathered(const Term& source, const Shape& shape, const Box& box, const Term& offset,
              const Extents& strides, Picks picks);
Term scattered(const Term& target, const Term& source, const Box& box, const Term& offset,
               const Extents& strides, bool adds = false);
/// The first `count` elements along `axis`, moved by `places` among themselves. The rest is `fill`.
Term shifted(const Term& tile, Axis axis, const Term& count, const Term& places, const Term& fill);
/// Each column of `tile`, `times` times over.
Term stretched(const Term& tile, std::int64_t times);

/// Fails the launch unless `holds` does at each of the first `counts` indices. The first `{}` of
/// `text` shows one of those that fail.
void require_of_indices(const Term& holds, const Term& indices, const Extents& counts,
                        const std::string& text, std::vector<Term> shown);

}  // namespace pto::detail::compose
