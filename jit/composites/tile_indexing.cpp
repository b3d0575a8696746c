// Gathers and scatters within a tile. Every index must name a valid element.
#include "jit/composites/ragged.hpp"

namespace pto::detail::compose {
namespace {

/// In a type that holds any position in `indexed`.
Term wide_enough(const Term& indices, const Shape& indexed) {
  const bool is_small =
      bytes_of(indices.dtype()) <= 4 && !indexed.rows.is_named() && !indexed.cols.is_named();
  return indices.as(is_small ? DType::INT32 : DType::INT64);
}

/// Indices that count the elements of `tile` row by row, padding included.
Term checked_flat(const Ragged& indices, const Ragged& tile) {
  const Term index = wide_enough(indices.all, tile.shape());
  const auto like_index = [&](const Term& count) { return count.as(index.dtype()); };
  const Term width = extent_of(tile.shape().cols);
  const Term in_valid_col = tile.shape().rows.is_one()
                                ? index < like_index(tile.counts.cols)
                                : (tile.counts.cols == width) |
                                      (index % like_index(width) < like_index(tile.counts.cols));
  require_of_indices((index >= 0) & (index < like_index(tile.counts.rows * width)) & in_valid_col,
                     index, indices.counts,
                     "index {} is outside the valid region [{}, {}] of a tile with rows of {}",
                     {tile.counts.rows, tile.counts.cols, width});
  return index;
}

/// Indices of the rows or of the columns of `tile`.
Term checked_along(const Ragged& indices, const Ragged& tile, Axis axis) {
  const Term index = wide_enough(indices.all, tile.shape());
  require_of_indices((index >= 0) & (index < tile.counts[axis].as(index.dtype())), index,
                     indices.counts,
                     fmt::format("index {{}} is outside the tile's {{}} valid {}",
                                 axis == Axis::Rows ? "rows" : "columns"),
                     {tile.counts[axis]});
  return index;
}

Term gather_flat(const Ragged& source, const Ragged& indices) {
  return with_region(gathered(source.all, indices.shape(), {indices.counts},
                              checked_flat(indices, source), {0, 0}, Picks::Anywhere),
                     indices.region);
}

}  // namespace

ValueId gather(ValueId source, ValueId indices, const Site& site) {
  Tracer::at(site);
  const Ragged x{source};
  return gather_flat(x, Ragged{indices}).id();
}

ValueId row_gather(ValueId source, ValueId cols, const Site& site) {
  Tracer::at(site);
  const Ragged x{source};
  const Ragged given{cols};
  const Ragged indices{with_region(given.all, {agreed(x, given, Axis::Rows), given.region.cols})};
  const Term picked =
      gathered(x.all, indices.shape(), {indices.counts}, checked_along(indices, x, Axis::Cols),
               {extent_of(x.shape().cols), 0}, Picks::InRow);
  return with_region(picked, indices.region).id();
}

ValueId gather_blocks(ValueId source, ValueId byte_offsets, int block_bytes, const Site& site) {
  Tracer::at(site);
  const Ragged x{source};
  const Ragged blocks{byte_offsets};
  const int bytes = bytes_of(x.dtype());
  const int per_block = block_bytes / bytes;
  require_of_indices(blocks.all % bytes == 0, blocks.all, blocks.counts,
                     "byte offset {} is inside an element of {} bytes", {bytes});
  const Term first = stretched(blocks.all / bytes, per_block);
  const Term indices = first + (positions(first.shape(), Axis::Cols) % per_block);
  const Term cols = unbounded_if(blocks.is_unbounded(Axis::Cols), blocks.counts.cols * per_block);
  return gather_flat(x, Ragged{with_region(indices, {blocks.region.rows, cols})}).id();
}

ValueId scatter(ValueId target, ValueId source, ValueId indices, const Site& site) {
  Tracer::at(site);
  const Ragged into{target};
  const Ragged x{source};
  const Ragged places = agreeing(Ragged{indices}, x);
  return with_region(
             scattered(into.all, x.all, {places.counts}, checked_flat(places, into), {0, 0}),
             into.region)
      .id();
}

ValueId replace_rows(ValueId target, ValueId source, ValueId rows, const Site& site) {
  Tracer::at(site);
  const Ragged into{target};
  const Ragged x{source};
  const Ragged given = row_indices(rows);
  const Ragged indices{with_region(given.all, {agreed(x, given, Axis::Rows), 1})};
  const Extents region = {into.region.rows, agreed(into, x, Axis::Cols)};
  const Term width = extent_of(into.shape().cols);
  const Term offset = checked_along(indices, into, Axis::Rows) * width;
  return with_region(scattered(into.all, x.all, {{indices.counts.rows, width}}, offset, {0, 1}),
                     region)
      .id();
}

}  // namespace pto::detail::compose
