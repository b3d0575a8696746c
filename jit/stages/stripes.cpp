#include "jit/stages/stripes.hpp"

#include <algorithm>

#include "jit/ir/build_ssa.hpp"
#include "jit/stages/add_up.hpp"
#include "jit/stages/compose_stage.hpp"
#include "jit/stages/striped_grid.hpp"

namespace pto::jit {
namespace {

/// A longer stripe would lose digits of an FP32 sum.
constexpr std::int64_t kLongestStripe = 1024;

struct Division : Stripes {
  std::vector<Total> totals;
  std::vector<Partials> partials;
  /// The totals of a reduction whose operand is added up instead.
  std::set<Value> unreduced = {};
  std::optional<Size> concurrency = {};
};

GridAxes without(GridAxes axes, const GridAxes& others) {
  for (const int axis : others) axes.erase(axis);
  return axes;
}

Term largest_of(const std::set<Shape>& shapes) {
  Term most = 1;
  for (const Shape& shape : shapes)
    most = maximum(most, compose::extent_of(shape.rows) * compose::extent_of(shape.cols));
  return most;
}

/// Enough to fill the device, but no shorter than keeps their totals small beside their tiles.
Term count_stripes(Value grid, const Division& division, const Striping& striping) {
  std::set<Shape> tiles, totals;
  walk(grid, [&](Value node) { tiles.insert(node->shape()); });
  for (const Total& total : division.totals) totals.insert(total.node()->shape());
  const Term width = maximum(largest_of(tiles), 32);
  const Term iterations = count_among(grid, division.summed);
  const Term places = maximum(count_among(grid, division.moving), 1);
  const Term busy = minimum(divide_up(striping.busy_elements, width), striping.most_stripes);
  // Whole rounds of those that run at once, since a few more would leave most of the device idle.
  const Term in_round = maximum(
      minimum(divide_up(busy, places), compose::extent_of(*division.concurrency) / places), 1);
  const Term wanted = in_round * maximum(divide_up(iterations, in_round * kLongestStripe), 1);
  const Term worthwhile =
      divide_up(largest_of(totals) * striping.worthwhile_iterations, largest_of(tiles));
  const Term length = maximum(divide_up(iterations, wanted),
                              minimum(divide_up(worthwhile * iterations, wanted), worthwhile));
  const Term stripes = divide_up(iterations, maximum(clamp(length, kLongestStripe), 1));
  // There are never more than iterations, but the compiler must see that.
  return maximum(minimum(stripes, minimum(iterations, kMostStripes)), 1);
}

/// Whether iterations are so large, and their totals so small, that a loop would only slow them.
bool suits_one_each(const Program& traced, Value grid, const Division& division,
                    const Striping& striping) {
  constexpr std::int64_t kLargestTotal = 64;
  Builder out{traced, Folding::On};
  const compose::Composing composing{out};
  std::int64_t largest = 0;
  walk(grid,
       [&](Value node) { largest = std::max(largest, element_capacity(traced, node->shape())); });
  return largest >= striping.lone_elements &&
         std::ranges::all_of(division.totals,
                             [&](const Total& total) {
                               return element_capacity(traced, total.node()->shape()) <=
                                      kLargestTotal;
                             }) &&
         std::ranges::all_of(grid->regions[0].parameters,
                             [](Value counter) { return trips_of(counter).has_value(); });
}

/// Reducing a tile makes the threads of a GPU wait for one another, so it is done once to a stripe.
bool suits_late_reduction(const Total& total, const Striping& striping) {
  const Value tile = total.node()->operands.back();
  if (total.nodes.size() > 1 || tile->op != Op::Reduce || tile->type != total.node()->type ||
      tile->attributes.combiner != Op::Add || total.node()->attributes.combiner != Op::Add)
    return false;
  const Shape& shape = tile->operands[0]->shape();
  return is_fixed(shape) && shape.rows.number * shape.cols.number <= striping.unreduced_elements;
}

Division divide(Staging& staging, const Program& traced, Value grid, const Striping& striping) {
  Division division{{.interleaves = striping.interleaves}, find_totals(traced, grid), {}};
  for (const Total& total : division.totals)
    division.moving.insert(total.moving.begin(), total.moving.end());
  for (int axis = 0; axis < std::ssize(grid->regions[0].parameters); ++axis)
    if (!division.moving.contains(axis)) division.summed.insert(axis);
  if (division.totals.empty()) return division;
  division.is_one_each = suits_one_each(traced, grid, division, striping);
  if (!division.is_one_each) division.concurrency = staging.add_limit("concurrency");
  division.count = staging.add_extent("stripes", [&] {
    return division.is_one_each ? maximum(count_among(grid, division.summed), 1)
                                : count_stripes(grid, division, striping);
  });

  for (const Total& total : division.totals) {
    if (!division.is_one_each && suits_late_reduction(total, striping))
      division.unreduced.insert(total.node());
    auto alike = std::ranges::find_if(division.partials, [&](const Partials& partials) {
      return partials.moving() == total.moving && partials.shape() == total.node()->shape();
    });
    if (alike == division.partials.end()) alike = division.partials.emplace(alike);
    alike->totals.push_back(total);
  }
  for (Partials& partials : division.partials) {
    partials.places =
        staging.add_extent("places", [&] { return count_among(grid, partials.moving()); });
    partials.count = staging.add_extent("partials", [&] {
      return compose::extent_of(division.count) *
             count_among(grid, without(division.moving, partials.moving()));
    });
    partials.declare(staging, staging.add_extent("stored", [&] {
      const Term count = compose::extent_of(partials.count);
      return where(count == 1, 0, count);
    }));
  }
  return division;
}

class Striper final : public StripedGrid {
 public:
  Striper(const Program& traced, Declarations declarations, const Division& division)
      : StripedGrid(traced, std::move(declarations), division), division_(division) {
    out.declarations().fills_device = !division.totals.empty() && !division.is_one_each;
  }

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Grid && !division_.totals.empty()) {
      rewrite_grid(node);
    } else if (node->op != Op::GridReduce) {
      return copy(node);
    } else if (const auto sum = sums_.find(node); sum != sums_.end()) {
      sum->second.set(added_to(sum->second.get(), node));
    }
    return nullptr;
  }

  /// What each iteration adds to a stripe's own sum.
  [[nodiscard]] Value added_by(Value node) const {
    const Value tile = node->operands.back();
    return division_.unreduced.contains(node) ? tile->operands[0] : tile;
  }

  Term added_to(const Term& sum, Value node) {
    const Value tile = added_by(node);
    const Op combiner = node->attributes.combiner;
    if (combiner != Op::Add || tile->op != Op::Mul || !is_float(tile->dtype()) ||
        tile->dtype() != node->dtype()) {
      const Term padded =
          compose::add_node(Op::FillPad, {node->dtype(), tile->shape()},
                            {term(tile).as(node->dtype()), Total{{node}, {}}.identity()});
      return compose::apply(combiner, {sum, padded});
    }
    const auto factor = [&](int k) { return compose::Ragged{term(tile->operands[k])}.all; };
    return where(compose::inside(tile->shape(), {compose::Ragged{term(tile)}.counts}),
                 compose::apply(Op::Fma, {factor(0), factor(1), sum}), sum);
  }

  void rewrite_grid(Value grid) {
    check_apart(division_.totals, grid);
    add_stripes(grid, [&](const Term& stripe, Copies& copies) {
      for (const Total& total : division_.totals) {
        const compose::Carried sum{total.identity().repeated_to(added_by(total.node())->shape())};
        for (const Value node : total.nodes) sums_.emplace(node, sum);
      }
      run_stripe(grid, stripe);
      for (const Partials& partials : division_.partials) store(grid, partials, stripe, copies);
    });
  }

  void store(Value grid, const Partials& partials, const Term& stripe, Copies& copies) {
    const GridAxes others = without(division_.moving, partials.moving());
    const Term row = (stripe * count_among(grid, others)) + ordinal_among(grid, others, copies);
    const Term place = ordinal_among(grid, partials.moving(), copies);
    const Term is_whole = compose::extent_of(partials.count) == 1;
    const Term cols = compose::extent_of(partials.shape().cols);
    const PerAxis<int> axes =
        inner_axis(partials.shape()) == Axis::Cols ? PerAxis<int>{2, 3} : PerAxis<int>{3, 2};
    for (std::size_t k = 0; const Total& total : partials.totals) {
      const Attributes& target = total.node()->attributes;
      const std::vector<Term> offsets = total.offsets(copies);
      Term sum = sums_.at(total.node()).get();
      out.set_site(total.node()->site);
      if (division_.unreduced.contains(total.node()))
        sum = reduced(Op::Add, total.node()->operands.back()->attributes.axis, sum);
      out.when(is_whole.value(),
               [&] { store_tile(target.index, target.tensor_axes, offsets, cols, sum); });
      out.when((!is_whole).value(),
               [&] { store_tile(partials.tensors[k], axes, {row, place, 0, 0}, cols, sum); });
      ++k;
    }
  }

  const Division& division_;
  std::map<Value, compose::Carried> sums_;
};

}  // namespace

void add_striped(Staging& staging, const Program& traced, const Striping& striping) {
  const Value grid = find_all(traced.body, Op::Grid)[0];
  const Division division = divide(staging, traced, grid, striping);
  Stage stage{build_ssa(Striper{traced, staging.declarations(), division}.run())};
  if (!division.totals.empty())
    stage.purpose = "runs the grid in stripes, each of which keeps its own totals";
  if (division.concurrency) stage.concurrency_word = division.concurrency->dim;
  staging.add_stage(std::move(stage));
  for (const Partials& partials : division.partials) add_up(staging, traced, partials);
}

}  // namespace pto::jit
