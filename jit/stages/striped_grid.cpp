#include "jit/stages/striped_grid.hpp"

#include "jit/ir/trips.hpp"
#include "jit/stages/compose_stage.hpp"

namespace pto::jit {

bool has_plain_bounds(Value counter) {
  const std::vector<Value>& bounds = counter->operands;
  return bounds[0]->facts.low >= 0 && bounds[0]->facts.high <= kLargestSpan &&
         bounds[1]->facts.low >= 0 && bounds[1]->facts.high <= kLargestSpan &&
         bounds[2]->facts.low > 0 && bounds[2]->facts.high <= kMostStripes;
}

std::vector<Term> consecutive_share(const Term& share, const Term& count, const Term& start,
                                    const Term& stop, const Term& step) {
  const Term span = divide_up(divide_up(stop - start, step), count) * step;
  // Never below the start, but the compiler must see that to drop checks and masks.
  const Term first = maximum(start + (share * span), start);
  return {first, minimum(first + span, stop), step};
}

StripedGrid::StripedGrid(const Program& traced, Declarations declarations, const Stripes& stripes)
    : Rewriter(traced, std::move(declarations), Folding::Off), stripes_(stripes) {}

void StripedGrid::add_stripes(Value grid,
                              const std::function<void(const Term& stripe, Copies& copies)>& body) {
  const std::vector<Value>& old_counters = grid->regions[0].parameters;
  std::vector<Term> bounds = {0, compose::extent_of(stripes_.count), 1};
  for (const int axis : stripes_.moving)
    for (const Value bound : old_counters[axis]->operands) bounds.push_back(term(bound));
  add_grid(bounds, [&](const std::vector<Term>& counters) {
    Copies copies;
    for (std::size_t k = 1; const int axis : stripes_.moving)
      map(old_counters[axis], copies[old_counters[axis]] = counters[k++].value());
    body(counters[0], copies);
  });
}

/// The loop over this stripe's share of `start`, `start + step` and so on, which are not
/// negative.
void StripedGrid::loop_over_share(const Term& stripe, const Term& start, const Term& stop,
                                  const Term& step,
                                  const std::function<void(Value counter)>& body) {
  const Term count = compose::extent_of(stripes_.count);
  std::vector<Term> bounds = {start + (stripe * step), stop, count * step};
  if (stripes_.is_one_each)
    return out.when((bounds[0] < stop).value(), [&] { body(bounds[0].value()); });
  if (!stripes_.interleaves) bounds = consecutive_share(stripe, count, start, stop, step);
  Node loop{Op::For, {}, {bounds[0].value(), bounds[1].value(), bounds[2].value()}};
  out.open_region();
  body(out.add_counter(loop.operands[0], loop.operands[1], loop.operands[2]));
  loop.regions.push_back(out.close_region());
  out.add(std::move(loop));
}

void StripedGrid::run_stripe(Value grid, const Term& stripe) {
  const Region& body = grid->regions[0];
  std::vector<Value> summed;
  for (const int axis : stripes_.summed) summed.push_back(body.parameters[axis]);
  // A counter that keeps its own bounds keeps what they prove.
  if (summed.size() == 1 && has_plain_bounds(summed[0])) {
    const std::vector<Value>& bounds = summed[0]->operands;
    loop_over_share(stripe, term(bounds[0]), term(bounds[1]), term(bounds[2]), [&](Value counter) {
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
      map(summed[k], (term(bounds[0]) + ((k > 0 ? rest % radix : rest) * term(bounds[2]))).value());
      rest = rest / radix;
    }
    rewrite_nodes(body);
  });
}

}  // namespace pto::jit
