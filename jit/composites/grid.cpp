// The grid's iterations, numbered from zero in row-major order.
#include "jit/composites/term.hpp"
#include "jit/ir/facts.hpp"
#include "jit/ir/trips.hpp"

namespace pto::detail::compose {
namespace {

struct Numbering {
  Term index = 0;
  Term count = 1;
};

Numbering number_iterations(const Site& site) {
  Tracer& tracer = Tracer::at(site);
  if (tracer.grid_counters().empty())
    tracer.fail("blocks are the iterations of a grid, and this is not inside one");
  Numbering all;
  for (const jit::Value counter : tracer.grid_counters()) {
    const jit::Value start = counter->operands[0];
    const jit::Value step = counter->operands[2];
    const auto trips_before = [&](jit::Value stop) {
      return Term::of(jit::trip_count(tracer.builder(), start, stop, step));
    };
    const Term trips = trips_before(counter->operands[1]);
    const Term trip = jit::may_wrap(Op::Sub, counter, start)
                          ? trips_before(counter)
                          : (Term::of(counter) - Term::of(start)) / Term::of(step);
    all = {(all.index * trips) + trip, all.count * trips};
  }
  return all;
}

}  // namespace

ValueId block_index(const Site& site) { return number_iterations(site).index.id(); }
ValueId block_count(const Site& site) { return number_iterations(site).count.id(); }

}  // namespace pto::detail::compose
