// The grid's iterations, numbered from zero in row-major order.
#include "jit/composites/term.hpp"

namespace pto::detail::compose {
namespace {

struct Numbering {
  Term index = 0;
  Term count = 1;
};

Numbering number_iterations(const Site& site) {
  const Tracer& tracer = Tracer::at(site);
  if (tracer.grid_counters().empty())
    tracer.fail("blocks are the iterations of a grid, and this is not inside one");
  Numbering all;
  for (const jit::Value counter : tracer.grid_counters()) {
    const Term start = Term::of(counter->operands[0]);
    const Term stop = Term::of(counter->operands[1]);
    const Term step = Term::of(counter->operands[2]);
    const Term trips = ((stop - start - where(step > 0, 1, -1)) / step) + 1;
    all = {(all.index * trips) + ((Term::of(counter) - start) / step), all.count * trips};
  }
  return all;
}

}  // namespace

ValueId block_index(const Site& site) { return number_iterations(site).index.id(); }
ValueId block_count(const Site& site) { return number_iterations(site).count.id(); }

}  // namespace pto::detail::compose
