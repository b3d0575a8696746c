// Makes every grid and loop count one index from zero by ones.
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

class LoopNormaliser final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    if (node->op != Op::Grid && node->op != Op::For) return copy(node);
    const Region& body = node->regions[0];
    const auto counters =
        std::span{body.parameters}.first(body.parameters.size() - node->results.size());
    const Value zero = out.integer(0);
    const Value one = out.integer(1);

    std::vector<Value> trips;
    Value total = one;
    for (const Value counter : counters) {
      trips.push_back(trip_count(mapped(counter->operands)));
      total = out.apply(Op::Mul, {total, trips.back()});
    }
    total = out.apply(Op::Max, {total, zero});

    Node loop{node->op, {}, {zero, total, one}, {}, node->site};
    for (const Value initial : std::span{node->operands}.last(node->results.size()))
      loop.operands.push_back(mapped(initial));
    out.open_region();
    Value rest = out.add_counter(zero, total, one);
    for (const Value carried : std::span{body.parameters}.subspan(counters.size()))
      map(carried, out.add_parameter(remapped(carried)));

    // The last axis runs fastest.
    for (std::size_t axis = counters.size(); axis-- > 0;) {
      Value trip = rest;
      if (axis > 0) {
        const Value radix = out.apply(Op::Max, {trips[axis], one});
        trip = out.apply(Op::Rem, {rest, radix});
        rest = out.apply(Op::Div, {rest, radix});
      }
      const std::vector<Value> bounds = mapped(counters[axis]->operands);
      map(counters[axis], out.apply(Op::Add, {bounds[0], out.apply(Op::Mul, {trip, bounds[2]})}));
    }
    rewrite_nodes(body);
    loop.regions.push_back(out.close_region(mapped(body.yields)));
    const Value added = out.add(std::move(loop));
    for (const Value result : node->results) map(result, added->results[result->index()]);
    return added;
  }

  Value trip_count(const std::vector<Value>& bounds) {
    const Value start = bounds[0];
    const Value stop = bounds[1];
    const Value step = bounds[2];
    const Value zero = out.integer(0);
    const Value one = out.integer(1);
    const Value ascends = out.apply(Op::Gt, {step, zero});
    const Value low = out.select(ascends, start, stop);
    const Value high = out.select(ascends, stop, start);
    const Value distance = out.apply(Op::Sub, {out.apply(Op::Max, {high, low}), low});
    if (is_constant(step, 1)) return distance;
    // Rounds up without adding the step, which could overflow.
    const Value later_trips =
        out.apply(Op::Div, {out.apply(Op::Sub, {distance, one}), out.apply(Op::Abs, {step})});
    return out.select(out.apply(Op::Gt, {distance, zero}), out.apply(Op::Add, {later_trips, one}),
                      zero);
  }
};

}  // namespace

Program normalise_loops(const Program& program) { return LoopNormaliser{program}.run(); }

}  // namespace pto::jit
