// Scans, and what is made of them.
#include "jit/composites/scans.hpp"

#include "jit/composites/ragged.hpp"

namespace pto::detail::compose {
namespace {

/// The tiles of one scan, which share their valid region.
struct Scanned {
  Terms tiles;
  Ragged first;

  explicit Scanned(std::span<const ValueId> given) : first(given[0]) {
    for (const ValueId tile : given) tiles.push_back(Ragged{tile}.all);
    for (const ValueId tile : given.subspan(1)) first = agreeing(first, Ragged{tile});
  }
};

Terms trace_results(const Terms& tiles, const Combiner& combiner) {
  std::vector<ValueId> given;
  for (std::size_t position = 0; position < 2 * tiles.size(); ++position)
    given.push_back(formal(tiles[position % tiles.size()].dtype(), position).id());
  std::vector<ValueId> results(tiles.size());
  tracer().trace_combiner([&] { combiner(given, results); });
  return {results.begin(), results.end()};
}

/// In each line along `axis`, the one element where `is_chosen` holds. As a sum of bits and zeros,
/// it keeps NaN and the sign of a zero.
Term picked(const Term& tile, const Term& is_chosen, Axis axis) {
  const DType bits = bytes_of(tile.dtype()) > 4 ? DType::INT64 : DType::INT32;
  if (!is_float(tile.dtype()))
    return reduced(Op::Add, axis, where(is_chosen, tile.as(bits), 0)).as(tile.dtype());
  const auto sum = [&](const Term& terms) {
    return reduced(Op::Add, axis, where(is_chosen, terms, 0));
  };
  return with_tangent(sum(tile.bits_as(bits)).bits_as(tile.dtype()), tile, sum);
}

}  // namespace

Term formal(DType dtype, std::size_t position) {
  return add_node(Op::Formal, {dtype}, {}, {static_cast<int>(position)});
}

Terms scanned(const Terms& tiles, const Terms& results, Axis axis, const Term& count,
              bool reversed) {
  Terms operands = {count};
  operands.insert(operands.end(), tiles.begin(), tiles.end());
  operands.insert(operands.end(), results.begin(), results.end());
  Terms scans;
  for (int index = 0; const Term& tile : tiles)
    scans.push_back(add_node(Op::Scan, tile.value()->type, operands,
                             {.index = index++, .axis = axis, .reversed = reversed}));
  return scans;
}

Term running(Op combiner, const Term& tile, Axis axis, const Term& count, bool reversed) {
  const Term earlier = formal(tile.dtype(), 0);
  return scanned({tile}, {apply(combiner, {earlier, formal(tile.dtype(), 1)})}, axis, count,
                 reversed)[0];
}

ValueId cumsum(ValueId tile, Axis axis, bool reversed, const Site& site) {
  Tracer::at(site);
  const Ragged x{tile};
  return with_region(running(Op::Add, x.all, axis, x.counts[axis], reversed), x.region).id();
}

void scan(std::span<ValueId> tiles, const Combiner& combiner, Axis axis, bool reversed,
          const Site& site) {
  Tracer::at(site);
  const Scanned x{tiles};
  const Terms scans =
      scanned(x.tiles, trace_results(x.tiles, combiner), axis, x.first.counts[axis], reversed);
  for (std::size_t k = 0; k < tiles.size(); ++k)
    tiles[k] = with_region(scans[k], x.first.region).id();
}

/// The last valid element of a scan. That keeps the order, which a combiner may depend on.
void fold(std::span<ValueId> tiles, std::span<const ValueId> identities, const Combiner& combiner,
          Axis axis, const Site& site) {
  Tracer::at(site);
  const Scanned x{tiles};
  const Term count = x.first.counts[axis];
  const Terms scans = scanned(x.tiles, trace_results(x.tiles, combiner), axis, count, false);
  const Term is_last = positions(x.first.shape(), axis) == (count - 1).as(DType::INT32);
  Extents region = x.first.region;
  region[axis] = 1;
  for (std::size_t k = 0; k < tiles.size(); ++k)
    tiles[k] =
        with_region(where(count > 0, picked(scans[k], is_last, axis), identities[k]), region).id();
}

Pair find_all(ValueId mask, std::int64_t most, ValueId base, const Site& site) {
  const Tracer& tracer = Tracer::at(site);
  const Ragged x{mask};
  const Shape shape = tracer.tile_shape(x.shape().rows, {most});
  const Term is_found = masked(x.all, {x.counts}, 0);
  const Term ones = is_found.as(DType::INT32);
  const Term rank = running(Op::Add, ones, Axis::Cols, x.counts.cols);
  const Term cols = (positions(x.shape(), Axis::Cols) + Term{base}).repeated_to(x.shape());
  const Term found = scattered(Term{-1}.as(DType::INT32).repeated_to(shape), cols, {x.counts},
                               where(is_found & (rank <= most), rank - 1, -1), {most, 0});
  return {with_region(found, {x.region.rows, most}).id(),
          with_region(reduced(Op::Add, Axis::Cols, ones), {x.region.rows, 1}).id()};
}

}  // namespace pto::detail::compose
