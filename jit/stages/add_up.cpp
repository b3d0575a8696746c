#include "jit/stages/add_up.hpp"

#include <algorithm>
#include <utility>

#include "jit/stages/compose_stage.hpp"

namespace pto::jit {
namespace {

using compose::extent_of;

/// A few partials would leave most of a tall tile's threads idle, so they are added one by one.
constexpr std::int64_t kFewPartials = 8;
/// So many partials are one tile of fixed size. A taller tile would leave too much to each of too
/// few workers, so more are first added up in bundles.
constexpr std::int64_t kBundle = 128;
constexpr std::int64_t kColumnsOfFew = 256;
constexpr std::int64_t kColumnsOfMany = 32;
constexpr int kLengthAxis = 3;

/// One way of adding up some columns of the partials.
struct Adder {
  const Partials& partials;
  Size rows;  ///< Of the tile that is added up, or 1 to go row by row.

  [[nodiscard]] Size columns() const {
    const std::int64_t most = rows.is_one() ? kColumnsOfFew : kColumnsOfMany;
    return {partials.length().is_named() ? most : std::min(partials.length().number, most)};
  }

  /// Of the grid's last two axes.
  [[nodiscard]] std::vector<Term> after(std::vector<Term> bounds) const {
    bounds.insert(bounds.end(), {0, extent_of(partials.lines()), 1, 0, extent_of(partials.length()),
                                 columns().number});
    return bounds;
  }

  [[nodiscard]] Term load(std::size_t which, std::vector<Term> at) const {
    const Total& total = partials.totals[which];
    at.insert(at.end(), {extent_of(rows), columns().number, total.identity()});
    return add_node(Op::LoadTile, {total.node()->dtype(), {rows, columns()}}, at,
                    {.index = partials.tensors[which], .tensor_axes = {0, kLengthAxis}});
  }

  [[nodiscard]] Term add(std::size_t which, std::vector<Term> at) const {
    const Total& total = partials.totals[which];
    const Op combiner = total.node()->attributes.combiner;
    compose::builder().set_site(total.node()->site);
    if (!rows.is_one()) return reduced(combiner, Axis::Rows, load(which, at));
    const compose::Carried sum{total.identity().repeated_to({{}, columns()})};
    repeat(extent_of(partials.count), [&](const Term& row) {
      at[0] = row;
      sum.set(compose::apply(combiner, {sum.get(), load(which, at)}));
    });
    return sum.get();
  }

  /// Before any is stored, so that their loads can share a pass.
  [[nodiscard]] std::vector<Term> add_each(const std::vector<Term>& at) const {
    std::vector<Term> sums;
    for (std::size_t k = 0; k < partials.totals.size(); ++k) sums.push_back(add(k, at));
    return sums;
  }
};

void add_into_bundles(const Adder& adder, const Partials& bundles) {
  add_grid(adder.after({0, extent_of(bundles.count), 1, 0, extent_of(bundles.places), 1}),
           [&](const std::vector<Term>& at) {
             std::vector<Term> from = at;
             from[0] = at[0] * kBundle;
             for (std::size_t k = 0; const Term& sum : adder.add_each(from))
               store_tile(bundles.tensors[k++], {kLengthAxis - 1, kLengthAxis}, at,
                          adder.columns().number, sum);
           });
}

void add_into_totals(const Adder& adder, Value grid) {
  const Partials& partials = adder.partials;
  const std::vector<Value>& old_counters = grid->regions[0].parameters;
  Copies copies;
  std::vector<Term> bounds;
  for (const int axis : partials.moving())
    for (const Value bound : old_counters[axis]->operands)
      bounds.push_back(*recompute(bound, copies));
  add_grid(adder.after(bounds), [&](const std::vector<Term>& counters) {
    for (std::size_t k = 0; const int axis : partials.moving())
      copies[old_counters[axis]] = counters[k++].value();
    const Term& line = counters[counters.size() - 2];
    const Term& column = counters.back();
    const Term place = ordinal_among(grid, partials.moving(), copies);
    const Axis inner = inner_axis(partials.shape());
    const std::vector<Term> sums = adder.add_each({0, place, line, column});
    for (std::size_t k = 0; const Total& total : partials.totals) {
      const Attributes& target = total.node()->attributes;
      PerAxis<int> axes = {target.tensor_axes[other(inner)], target.tensor_axes[inner]};
      if (is_scalar(partials.shape())) axes = target.tensor_axes;
      std::vector<Term> offsets = total.offsets(copies);
      if (axes.rows >= 0) offsets[axes.rows] = offsets[axes.rows] + line;
      offsets[axes.cols] = offsets[axes.cols] + column;
      store_tile(target.index, axes, offsets, extent_of(partials.length()) - column, sums[k++]);
    }
  });
}

}  // namespace

void Partials::declare(Staging& staging, Size rows) {
  tensors.clear();
  for (const Total& total : totals)
    tensors.push_back(staging.add_temporary(total.node()->dtype(),
                                            {rows, places, lines(), length()}, total.node()->site));
}

void add_up(Staging& staging, const Program& traced, const Partials& partials) {
  const Value grid = find_all(traced.body, Op::Grid)[0];
  const auto add_stage = [&](const Partials& counted, std::int64_t fewest, std::int64_t most,
                             const std::function<void()>& body) {
    const auto suits = [&] {
      const Term count = extent_of(counted.count);
      return (count >= fewest) & (count <= most) & (extent_of(partials.count) != 1);
    };
    staging.add_stage({stage_after(traced, staging.declarations(), body),
                       "adds up the stripes' totals", staging.on_host(suits)});
  };
  const auto add_as_tile = [&](const Partials& added, std::int64_t fewest) {
    for (const std::int64_t rows : {kBundle / 4, kBundle})
      add_stage(added, std::exchange(fewest, rows + 1), rows,
                [&] { add_into_totals({added, {rows}}, grid); });
  };
  add_stage(partials, 0, kFewPartials, [&] { add_into_totals({partials, {}}, grid); });
  add_as_tile(partials, kFewPartials + 1);

  Partials bundles = partials;
  bundles.count = staging.add_extent("bundles", [&] {
    const Term count = extent_of(partials.count);
    return where(count > kBundle, divide_up(count, kBundle), 0);
  });
  bundles.declare(staging, bundles.count);
  add_stage(bundles, 1, kLargestSpan, [&] { add_into_bundles({partials, {kBundle}}, bundles); });
  add_as_tile(bundles, 1);
  add_stage(bundles, kBundle + 1, kLargestSpan,
            [&] { add_into_totals({bundles, bundles.count}, grid); });
}

}  // namespace pto::jit
