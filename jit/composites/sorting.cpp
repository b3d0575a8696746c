// The order of a row's elements: descending, with NaN first, and the lower index first among
// equals.
#include <cmath>

#include "jit/composites/ragged.hpp"

namespace pto::detail::compose {
namespace {

/// Up to here, a pass for each result is less work than sorting a long row.
constexpr std::int64_t kMostSelected = 32;
constexpr std::int64_t kNoIndex = std::numeric_limits<std::int32_t>::max();

struct Entries {
  Term values, indices;
};

Term is_nan(const Term& x) {
  // NOLINTNEXTLINE(misc-redundant-expression)
  return is_float(x.dtype()) ? x != x : Term{0}.as(DType::Bool);
}

Term precedes(const Entries& a, const Entries& b) {
  const Term is_larger = (a.values > b.values) | (is_nan(a.values) & !is_nan(b.values));
  const Term is_equal = (a.values == b.values) | (is_nan(a.values) & is_nan(b.values));
  return is_larger | (is_equal & (a.indices < b.indices));
}

Entries choose(const Term& mask, const Entries& a, const Entries& b) {
  return {where(mask, a.values, b.values), where(mask, a.indices, b.indices)};
}

struct CarriedEntries {
  Carried values, indices;

  explicit CarriedEntries(const Entries& initial)
      : values(initial.values), indices(initial.indices) {}
  [[nodiscard]] Entries get() const { return {values.get(), indices.get()}; }
  void set(const Entries& entries) const {
    values.set(entries.values);
    indices.set(entries.indices);
  }
};

/// The first extreme among the `eligible` elements along `axis`, or kNoIndex.
Entries find_extreme(Op extreme, Axis axis, const Term& tile, const Term& eligible) {
  const Term nothing = constant(tile.dtype(), jit::identity_of(extreme, tile.dtype()));
  const Term best = reduced(extreme, axis, where(eligible, tile, nothing));
  const Term is_best = eligible & ((tile == best) | is_nan(tile));
  return {best, reduced(Op::Min, axis, where(is_best, positions(tile.shape(), axis), kNoIndex))};
}

/// A bitonic network whose every comparison points the same way, so that one with a partner past
/// the end of the run can be left out, and runs may have any length.
Entries sort_runs(const Entries& unsorted, const Term& count, const std::optional<Term>& run) {
  const Shape shape = unsorted.values.shape();
  const Term col = positions(shape, Axis::Cols);
  const Term length = run ? minimum(*run, count) : count;
  const Term place = run ? col % maximum(length, 1).as(DType::INT32) : col;
  const CarriedEntries entries{unsorted};
  repeat(ceil_log2(length), [&](const Term& level) {
    repeat(level + 1, [&](const Term& step) {
      const Term flipped = where(step == 0, (2 << level) - 1, 1 << (level - step));
      const Term other_place = place ^ flipped.as(DType::INT32);
      const Term partner = (col - place + other_place).as(DType::INT64);
      const Term source = where((other_place < length) & (partner < count), partner, col);
      const auto fetch = [&](const Term& tile) {
        return gathered(tile, shape, {extents_of(shape)}, source, {extent_of(shape.cols), 0});
      };
      const Entries own = entries.get();
      const Entries other = {fetch(own.values), fetch(own.indices)};
      const Term swaps = where(place < other_place, precedes(other, own), precedes(own, other));
      entries.set(choose(swaps, other, own));
    });
  });
  return entries.get();
}

/// Each pass finds the first of the elements that follow the last one found.
Entries select_first(const Ragged& x, const Shape& shape, const Term& count) {
  const DType dtype = x.dtype();
  const Entries all = {x.all, positions(x.shape(), Axis::Cols)};
  const Term foremost =
      is_float(dtype) ? real(dtype, NAN) : constant(dtype, jit::limit_of(dtype, true));
  const auto before_all = [&](const Shape& extents) {
    return Entries{foremost.repeated_to(extents), Term{-1}.as(DType::INT32).repeated_to(extents)};
  };
  const CarriedEntries last{before_all({shape.rows, {}})};
  const CarriedEntries found{before_all(shape)};
  repeat(count, [&](const Term& rank) {
    const Term eligible = masked(precedes(last.get(), all), {x.counts}, 0);
    const Entries next = find_extreme(Op::Max, Axis::Cols, x.all, eligible);
    last.set(next);
    found.set(choose(positions(shape, Axis::Cols) == rank.as(DType::INT32), next, found.get()));
  });
  return found.get();
}

Entries sort_first(const Ragged& x, const Shape& shape, const Term& count) {
  const Term cols = positions(x.shape(), Axis::Cols).repeated_to(x.shape());
  const Entries sorted = sort_runs({x.all, cols}, x.counts.cols, std::nullopt);
  const auto head = [&](const Term& tile) {
    return gathered(tile, shape, {{extent_of(shape.rows), count}}, 0, dense_strides(x.shape()));
  };
  return {head(sorted.values), head(sorted.indices)};
}

Pair in_region(const Entries& entries, const Extents& region) {
  return {with_region(entries.values, region).id(), with_region(entries.indices, region).id()};
}

}  // namespace

ValueId arg_extreme(Op extreme, Axis axis, ValueId tile, const Site& site) {
  Tracer::at(site);
  const Ragged x{tile};
  const Term index = find_extreme(extreme, axis, x.all, inside(x.shape(), {x.counts})).indices;
  Extents region = x.region;
  region[axis] = 1;
  return with_region(where(index == kNoIndex, -1, index), region).id();
}

Pair sort(Pair tiles, std::optional<ValueId> run, const Site& site) {
  Tracer::at(site);
  const Ragged indices{tiles.second};
  const Ragged x = agreeing(Ragged{tiles.first}, indices);
  if (run) require(Term{*run} > 0, "a run has at least one column, not {}", {*run});
  return in_region(sort_runs({x.all, indices.all}, x.counts.cols, run), x.region);
}

Pair top(ValueId tile, std::int64_t count, const Site& site) {
  const Tracer& tracer = Tracer::at(site);
  const Ragged x{tile};
  const Shape shape = tracer.tile_shape(x.shape().rows, {count});
  const Term found = minimum(x.counts.cols, count);
  return in_region(
      count <= kMostSelected ? select_first(x, shape, found) : sort_first(x, shape, found),
      {x.region.rows, found});
}

}  // namespace pto::detail::compose
