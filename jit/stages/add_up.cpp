#include "jit/stages/add_up.hpp"

#include <algorithm>

namespace pto::jit {
namespace {

using compose::extent_of;

/// A few partials would leave most of a tall tile's threads idle, so they are added one by one.
constexpr std::int64_t kFewPartials = 8;
/// Many partials are narrow, with too few columns to fill a device. They are first added into this
/// many bundles.
constexpr std::int64_t kManyPartials = 1024;
constexpr std::int32_t kBundles = 64;
constexpr std::int64_t kColumnsOfFew = 256;
constexpr std::int64_t kColumnsOfMany = 32;
constexpr int kLengthAxis = 3;

/// One way of adding up some columns of the partials.
struct Adder {
  const Partials& partials;
  Size rows;  ///< Of the tile that is added up, or 1 to go row by row.
  std::int32_t step = 1;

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
                    {.index = partials.tensors[which],
                     .tensor_axes = {0, kLengthAxis},
                     .steps = {step, 1, 1, 1, 1}});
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
};

Program stage_of(Declarations declarations, const std::function<void()>& body) {
  Builder out{std::move(declarations), Folding::Off};
  const compose::Composing composing{out};
  body();
  return build_ssa(out.finish());
}

void add_into_bundles(const Adder& adder, const Partials& bundles) {
  add_grid(adder.after({0, kBundles, 1, 0, extent_of(bundles.places), 1}),
           [&](const std::vector<Term>& at) {
             for (std::size_t k = 0; k < bundles.totals.size(); ++k)
               store_tile(bundles.tensors[k], {kLengthAxis - 1, kLengthAxis}, at,
                          adder.columns().number, adder.add(k, at));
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
    for (std::size_t k = 0; const Total& total : partials.totals) {
      const Attributes& target = total.node()->attributes;
      PerAxis<int> axes = {target.tensor_axes[other(inner)], target.tensor_axes[inner]};
      if (is_scalar(partials.shape())) axes = target.tensor_axes;
      std::vector<Term> offsets = total.offsets(copies);
      if (axes.rows >= 0) offsets[axes.rows] = offsets[axes.rows] + line;
      offsets[axes.cols] = offsets[axes.cols] + column;
      store_tile(target.index, axes, offsets, extent_of(partials.length()) - column,
                 adder.add(k++, {0, place, line, column}));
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

void store_tile(int tensor, const PerAxis<int>& axes, std::vector<Term> offsets, const Term& cols,
                const Term& tile) {
  const Term stored = tile.as(compose::builder().declarations().tensors[tensor].dtype);
  offsets.insert(offsets.end(), {extent_of(tile.shape().rows), cols, stored});
  add_node(Op::StoreTile, stored.value()->type, offsets, {.index = tensor, .tensor_axes = axes});
}

void add_grid(const std::vector<Term>& bounds,
              const std::function<void(const std::vector<Term>& counters)>& body) {
  Builder& out = compose::builder();
  Node grid{Op::Grid};
  for (const Term& bound : bounds) grid.operands.push_back(bound.value());
  out.open_region();
  std::vector<Term> counters;
  for (auto axis = grid.operands.begin(); axis != grid.operands.end(); axis += kBoundsPerAxis)
    counters.push_back(Term::of(out.add_counter(axis[0], axis[1], axis[2])));
  body(counters);
  grid.regions.push_back(out.close_region());
  out.add(std::move(grid));
}

void add_up(Staging& staging, Value grid, const Partials& partials) {
  constexpr std::string_view kPurpose = "adds up the stripes' totals";
  const auto count = [&] { return extent_of(partials.count); };
  const auto add_stage = [&](const std::function<Term()>& condition,
                             const std::function<void()>& body) {
    staging.add_stage(
        {stage_of(staging.declarations(), body), kPurpose, staging.on_host(condition)});
  };
  const auto are_many = [&] { return count() > kManyPartials; };

  add_stage([&] { return (count() != 1) & (count() <= kFewPartials); },
            [&] { add_into_totals({partials, {}}, grid); });
  add_stage([&] { return (count() > kFewPartials) & !are_many(); },
            [&] {
              compose::builder().declarations().words[partials.count.dim].high = kManyPartials;
              add_into_totals({partials, partials.count}, grid);
            });

  Partials bundles = partials;
  bundles.declare(staging,
                  staging.add_extent("bundles", [&] { return where(are_many(), kBundles, 0); }));
  const Size in_bundle =
      staging.add_extent("bundled", [&] { return divide_up(count(), kBundles); });
  add_stage(are_many, [&] { add_into_bundles({partials, in_bundle, kBundles}, bundles); });
  add_stage(are_many, [&] { add_into_totals({bundles, {kBundles}}, grid); });
}

}  // namespace pto::jit
