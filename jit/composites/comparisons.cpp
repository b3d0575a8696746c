#include "jit/composites/comparisons.hpp"

#include <cmath>
#include <limits>

namespace pto::detail::compose {
namespace {

constexpr std::int64_t kNoIndex = std::numeric_limits<std::int32_t>::max();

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

Box first_along(const Term& tile, Axis axis, const Term& count) {
  Box box{extents_of(tile.shape())};
  box.end[axis] = count;
  return box;
}

}  // namespace

Term rank_of(const Term& tile, Op extreme) {
  if (!is_float(tile.dtype())) return tile.as(DType::INT32) ^ (extreme == Op::Max ? -1 : 0);
  const Term x = tile.as(DType::FP32);
  const Term bits = (extreme == Op::Max ? 0 - x : x + 0).bits_as(DType::INT32);
  return where(is_nan(x), -kNoIndex - 1, bits ^ ((bits >> 31) & kNoIndex));
}

Term locate_by_value(Op extreme, Axis axis, const Term& tile, const Term& count) {
  const Term index =
      find_extreme(extreme, axis, tile, inside(tile.shape(), first_along(tile, axis, count)))
          .indices;
  return where(index == kNoIndex, -1, index);
}

Term locate_by_rank(Op extreme, Axis axis, const Term& tile, const Term& count) {
  const Term entries = (rank_of(tile, extreme).as(DType::INT64) << 32) |
                       positions(tile.shape(), axis).bits_as(DType::INT64);
  // The low half of this is -1.
  const Term none = std::numeric_limits<std::int64_t>::max();
  return reduced(Op::Min, axis, masked(entries, first_along(tile, axis, count), none))
      .as(DType::INT32);
}

/// A bitonic network whose every comparison points the same way, so that one with a partner past
/// the end of the run can be left out, and runs may have any length.
Entries sort_runs(const Entries& unsorted, const Term& count, const std::optional<Term>& run,
                  const Carried* rider) {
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
        return gathered(tile, shape, {extents_of(shape)}, source, {extent_of(shape.cols), 0},
                        Picks::InRow);
      };
      const Entries own = entries.get();
      const Entries other = {fetch(own.values), fetch(own.indices)};
      const Term swaps = where(place < other_place, precedes(other, own), precedes(own, other));
      entries.set(choose(swaps, other, own));
      if (rider != nullptr) rider->set(where(swaps, fetch(rider->get()), rider->get()));
    });
  });
  return entries.get();
}

/// Each pass finds the first of the elements that follow the last one found.
Entries select_by_value(const Term& tile, const Term& count, const Shape& shape) {
  const DType dtype = tile.dtype();
  const Entries all = {tile, positions(tile.shape(), Axis::Cols)};
  const Term foremost =
      is_float(dtype) ? real(dtype, NAN) : constant(dtype, jit::limit_of(dtype, true));
  const auto before_all = [&](const Shape& extents) {
    return Entries{foremost.repeated_to(extents), Term{-1}.as(DType::INT32).repeated_to(extents)};
  };
  const CarriedEntries last{before_all({shape.rows, {}})};
  const CarriedEntries found{before_all(shape)};
  repeat(minimum(count, extent_of(shape.cols)), [&](const Term& rank) {
    const Term eligible = masked(precedes(last.get(), all), {{extent_of(shape.rows), count}}, 0);
    const Entries next = find_extreme(Op::Max, Axis::Cols, tile, eligible);
    last.set(next);
    found.set(choose(positions(shape, Axis::Cols) == rank.as(DType::INT32), next, found.get()));
  });
  return found.get();
}

/// An entry is a rank, a column, and whether the element is -0, which its rank does not tell.
Entries select_by_rank(const Term& tile, const Term& count, const Shape& shape) {
  const Term none = std::numeric_limits<std::int64_t>::max();
  const bool has_floats = is_float(tile.dtype());
  Term low = positions(tile.shape(), Axis::Cols) << 1;
  if (has_floats)
    low = low | (tile.as(DType::FP32).bits_as(DType::INT32) == -kNoIndex - 1).as(DType::INT32);
  const Term entries = masked((rank_of(tile).as(DType::INT64) << 32) | low.bits_as(DType::INT64),
                              first_along(tile, Axis::Cols, count), none);

  const Carried least{Term{std::numeric_limits<std::int64_t>::min()}.repeated_to({shape.rows, {}})};
  const Carried found{none.repeated_to(shape)};
  const Term place = positions(shape, Axis::Cols);
  repeat(minimum(count, extent_of(shape.cols)), [&](const Term& rank) {
    // Wrapping puts `least` first, and the entries already taken last.
    const Term turn = std::numeric_limits<std::int64_t>::min() - least.get();
    const Term next = reduced(Op::Min, Axis::Cols, entries + turn) - turn;
    least.set(next + 1);
    found.set(where(place == rank.as(DType::INT32), next, found.get()));
  });

  const Term ranks = (found.get() >> 32).as(DType::INT32);
  const Term indices = (found.get() >> 1).as(DType::INT32) & kNoIndex;
  if (!has_floats) return {(ranks ^ -1).as(tile.dtype()), indices};
  const Term negated = (ranks ^ ((ranks >> 31) & kNoIndex)).bits_as(DType::FP32);
  return {where((found.get() & 1) != 0, real(DType::FP32, -0.0), 0 - negated).as(tile.dtype()),
          indices};
}

Entries sort_first(const Term& tile, const Term& count, const Shape& shape) {
  const Term cols = positions(tile.shape(), Axis::Cols).repeated_to(tile.shape());
  const Entries sorted = sort_runs({tile, cols}, count, std::nullopt);
  if (shape == tile.shape()) return sorted;
  const Box first{{extent_of(shape.rows), minimum(count, extent_of(shape.cols))}};
  return {gathered(sorted.values, shape, first, 0, dense_strides(tile.shape()), Picks::Rectangle),
          gathered(sorted.indices, shape, first, 0, dense_strides(tile.shape()), Picks::Rectangle)};
}

}  // namespace pto::detail::compose
