// Makes every grid and loop count one index from zero by ones.
#include <algorithm>

#include "jit/ir/access.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

/// Sixteen rows of tiles keep the iterations that a GPU runs at once near a square.
constexpr int kBandRows = 16;

NodeMap<bool> find_dependents(const Program& program, Value counter) {
  NodeMap<bool> depends{program};
  depends[counter] = true;
  walk(program.body, [&](Value node) {
    depends[node] =
        std::ranges::any_of(node->operands, [&](Value input) { return depends[input]; });
  });
  return depends;
}

/// Whether each of a grid's last two axes has a panel that only the other moves. Iterations that
/// run together then share most in a cache if they are close along both.
bool shares_panels(const Program& program, Value grid) {
  const std::vector<Value>& counters = grid->regions[0].parameters;
  const std::vector<Value> loads = find_all(grid->regions[0], Op::LoadPanel);
  if (grid->op != Op::Grid || counters.size() < 2 || loads.empty()) return false;
  const NodeMap<bool> rows = find_dependents(program, counters[counters.size() - 2]);
  const NodeMap<bool> cols = find_dependents(program, counters.back());
  const auto moves_one_alone = [&](const NodeMap<bool>& axis, const NodeMap<bool>& other) {
    return std::ranges::any_of(
        loads, [&](Value load) { return axis[offset_of(load)] && !other[offset_of(load)]; });
  };
  return moves_one_alone(rows, cols) && moves_one_alone(cols, rows);
}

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
    const Value linear = out.add_counter(zero, total, one);
    for (const Value carried : std::span{body.parameters}.subspan(counters.size()))
      map(carried, out.add_parameter(remapped(carried)));

    const std::vector<Value> position =
        shares_panels(source, node) ? in_bands(linear, trips) : in_order(linear, trips);
    for (std::size_t axis = 0; axis < counters.size(); ++axis) {
      const std::vector<Value> bounds = mapped(counters[axis]->operands);
      map(counters[axis],
          out.apply(Op::Add, {bounds[0], out.apply(Op::Mul, {position[axis], bounds[2]})}));
    }
    rewrite_nodes(body);
    loop.regions.push_back(out.close_region(mapped(body.yields)));
    const Value added = out.add(std::move(loop));
    for (const Value result : node->results) map(result, added->results[result->index()]);
    return added;
  }

  /// Divides `rest` by `count`, and returns the remainder.
  Value take_digit(Value& rest, Value count) {
    const Value radix = out.apply(Op::Max, {count, out.integer(1)});
    return out.apply(Op::Rem, {std::exchange(rest, out.apply(Op::Div, {rest, radix})), radix});
  }

  /// The last axis runs fastest.
  std::vector<Value> in_order(Value rest, const std::vector<Value>& trips) {
    std::vector<Value> position(trips.size());
    for (std::size_t axis = trips.size(); --axis > 0;)
      position[axis] = take_digit(rest, trips[axis]);
    position[0] = rest;
    return position;
  }

  /// The last two axes are walked in bands of rows, each band column by column.
  std::vector<Value> in_bands(Value linear, std::vector<Value> trips) {
    const Value cols = trips.back();
    trips.pop_back();
    const Value rows = std::exchange(trips.back(), out.apply(Op::Mul, {trips.back(), cols}));
    std::vector<Value> position = in_order(linear, trips);
    const Value height = out.integer(kBandRows);
    Value band = position.back();
    Value col = take_digit(band, out.apply(Op::Mul, {cols, height}));
    const Value top = out.apply(Op::Mul, {band, height});
    const Value row =
        take_digit(col, out.apply(Op::Min, {out.apply(Op::Sub, {rows, top}), height}));
    position.back() = out.apply(Op::Add, {top, row});
    position.push_back(col);
    return position;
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
