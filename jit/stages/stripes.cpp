#include "jit/stages/stripes.hpp"

#include <algorithm>

#include "jit/ir/rewriter.hpp"
#include "jit/ir/trips.hpp"
#include "jit/passes/passes.hpp"
#include "jit/stages/add_up.hpp"
#include "jit/stages/compose_stage.hpp"

namespace pto::jit {
namespace {

/// A longer stripe would lose digits of an FP32 sum.
constexpr std::int64_t kLongestStripe = 1024;
constexpr std::int64_t kMostStripes = 1 << 24;

struct Division {
  GridAxes moving;  ///< They stay axes of the grid.
  GridAxes summed;  ///< They are cut into stripes.
  Size stripes;
  bool interleaves = false;
  bool is_one_each = false;  ///< Every iteration is a stripe.
  std::vector<Total> totals;
  std::vector<Partials> partials;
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
  const Term wanted =
      divide_up(minimum(divide_up(striping.busy_elements, width), striping.most_stripes),
                maximum(count_among(grid, division.moving), 1));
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

Division divide(Staging& staging, const Program& traced, Value grid, const Striping& striping) {
  Division division{{}, {}, {}, striping.interleaves, false, find_totals(traced, grid), {}};
  for (const Total& total : division.totals)
    division.moving.insert(total.moving.begin(), total.moving.end());
  for (int axis = 0; axis < std::ssize(grid->regions[0].parameters); ++axis)
    if (!division.moving.contains(axis)) division.summed.insert(axis);
  if (division.totals.empty()) return division;
  division.is_one_each = suits_one_each(traced, grid, division, striping);
  division.stripes = staging.add_extent("stripes", [&] {
    return division.is_one_each ? maximum(count_among(grid, division.summed), 1)
                                : count_stripes(grid, division, striping);
  });

  for (const Total& total : division.totals) {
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
      return compose::extent_of(division.stripes) *
             count_among(grid, without(division.moving, partials.moving()));
    });
    partials.declare(staging, staging.add_extent("stored", [&] {
      const Term count = compose::extent_of(partials.count);
      return where(count == 1, 0, count);
    }));
  }
  return division;
}

class Striper final : public Rewriter {
 public:
  Striper(const Program& traced, Declarations declarations, const Division& division)
      : Rewriter(traced, Folding::Off), division_(division) {
    out.declarations() = std::move(declarations);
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

  Term added_to(const Term& sum, Value node) {
    Value tile = node->operands.back();
    if (tile->op == Op::Cast && tile->type == tile->operands[0]->type) tile = tile->operands[0];
    const Op combiner = node->attributes.combiner;
    if (combiner != Op::Add || tile->op != Op::Mul || !is_float(tile->dtype())) {
      const Term padded =
          compose::add_node(Op::FillPad, node->type, {term(tile), Total{{node}, {}}.identity()});
      return compose::apply(combiner, {sum, padded});
    }
    const auto factor = [&](int k) { return compose::Ragged{term(tile->operands[k])}.all; };
    return where(compose::inside(node->shape(), {compose::Ragged{term(tile)}.counts}),
                 compose::apply(Op::Fma, {factor(0), factor(1), sum}), sum);
  }

  [[nodiscard]] Term term(Value old) const { return Term::of(mapped(old)); }
  [[nodiscard]] Term stripes() const { return compose::extent_of(division_.stripes); }

  void rewrite_grid(Value grid) {
    const std::vector<Value>& old_counters = grid->regions[0].parameters;
    check_apart(division_.totals, grid);
    std::vector<Term> bounds = {0, stripes(), 1};
    for (const int axis : division_.moving)
      for (const Value bound : old_counters[axis]->operands) bounds.push_back(term(bound));
    add_grid(bounds, [&](const std::vector<Term>& counters) {
      Copies copies;
      for (std::size_t k = 1; const int axis : division_.moving)
        map(old_counters[axis], copies[old_counters[axis]] = counters[k++].value());
      for (const Total& total : division_.totals) {
        const compose::Carried sum{total.identity().repeated_to(total.node()->shape())};
        for (const Value node : total.nodes) sums_.emplace(node, sum);
      }
      run_stripe(grid, counters[0]);
      for (const Partials& partials : division_.partials)
        store(grid, partials, counters[0], copies);
    });
  }

  /// The loop over this stripe's share of `start`, `start + step` and so on, which are not
  /// negative.
  void loop_over_share(const Term& stripe, const Term& start, const Term& stop, const Term& step,
                       const std::function<void(Value counter)>& body) {
    std::vector<Term> bounds = {start + (stripe * step), stop, stripes() * step};
    if (division_.is_one_each)
      return out.when((bounds[0] < stop).value(), [&] { body(bounds[0].value()); });
    if (!division_.interleaves) {
      const Term span = divide_up(divide_up(stop - start, step), stripes()) * step;
      // Never below the start, but the compiler must see that to drop checks and masks.
      const Term first = maximum(start + (stripe * span), start);
      bounds = {first, minimum(first + span, stop), step};
    }
    Node loop{Op::For, {}, {bounds[0].value(), bounds[1].value(), bounds[2].value()}};
    out.open_region();
    body(out.add_counter(loop.operands[0], loop.operands[1], loop.operands[2]));
    loop.regions.push_back(out.close_region());
    out.add(std::move(loop));
  }

  static bool is_plain(Value counter) {
    const std::vector<Value>& bounds = counter->operands;
    return bounds[0]->facts.low >= 0 && bounds[0]->facts.high <= kLargestSpan &&
           bounds[1]->facts.low >= 0 && bounds[1]->facts.high <= kLargestSpan &&
           bounds[2]->facts.low > 0 && bounds[2]->facts.high <= kMostStripes;
  }

  void run_stripe(Value grid, const Term& stripe) {
    const Region& body = grid->regions[0];
    std::vector<Value> summed;
    for (const int axis : division_.summed) summed.push_back(body.parameters[axis]);
    // A counter that keeps its own bounds keeps what they prove.
    if (summed.size() == 1 && is_plain(summed[0])) {
      const std::vector<Value>& bounds = summed[0]->operands;
      loop_over_share(stripe, term(bounds[0]), term(bounds[1]), term(bounds[2]),
                      [&](Value counter) {
                        map(summed[0], counter);
                        rewrite_nodes(body);
                      });
      return;
    }
    std::vector<Term> trips;
    Term all = 1;
    for (const Value counter : summed) {
      const std::vector<Value> bounds = mapped(counter->operands);
      all = all * trips.emplace_back(Term::of(trip_count(out, bounds[0], bounds[1], bounds[2])));
    }
    loop_over_share(stripe, 0, clamp(all, kLargestSpan), 1, [&](Value number) {
      Term rest = Term::of(number);
      for (std::size_t k = summed.size(); k-- > 0;) {
        const Term radix = maximum(trips[k], 1);
        const std::vector<Value>& bounds = summed[k]->operands;
        map(summed[k],
            (term(bounds[0]) + ((k > 0 ? rest % radix : rest) * term(bounds[2]))).value());
        rest = rest / radix;
      }
      rewrite_nodes(body);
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
      const Term sum = sums_.at(total.node()).get();
      out.set_site(total.node()->site);
      out.when(is_whole.value(),
               [&] { store_tile(target.index, target.tensor_axes, offsets, cols, sum); });
      out.when((!is_whole).value(),
               [&] { store_tile(partials.tensors[k], axes, {row, place, 0, 0}, cols, sum); });
      ++k;
    }
  }

  const Division& division_;
  compose::Composing composing_{out};
  std::map<Value, compose::Carried> sums_;
};

}  // namespace

void add_striped(Staging& staging, const Program& traced, const Striping& striping) {
  const Value grid = find_all(traced.body, Op::Grid)[0];
  const Division division = divide(staging, traced, grid, striping);
  staging.add_stage({build_ssa(Striper{traced, staging.declarations(), division}.run()),
                     division.totals.empty()
                         ? ""
                         : "runs the grid in stripes, each of which keeps its own totals"});
  for (const Partials& partials : division.partials) add_up(staging, traced, partials);
}

}  // namespace pto::jit
