// Makes every grid and loop count one index from zero by ones.
#include <algorithm>
#include <bit>

#include "jit/ir/access.hpp"
#include "jit/ir/faults.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/ir/trips.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

/// Sixteen rows of tiles keep the iterations that a GPU runs at once near a square.
constexpr int kBandRows = 16;
static_assert(kTooManyIterations <= Facts{}.high / kBandRows);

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

/// Whether a grid provably stays below kTooManyIterations. Most do because their axes walk
/// different dimensions of one tensor, which together make no more trips than it has elements.
bool has_few_iterations(const Program& program, std::span<const Value> counters,
                        const std::vector<Value>& trips) {
  const auto is_bounded_by = [&](std::vector<Size> dimensions) {
    std::int64_t most = dimensions.empty() ? 1 : kLargestSpan;
    for (std::size_t axis = 0; axis < counters.size(); ++axis) {
      const std::vector<Value>& bounds = counters[axis]->operands;
      const auto walked = std::ranges::find_if(
          dimensions, [&](Size size) { return equals_extent(bounds[1], size); });
      if (walked != dimensions.end() && bounds[0]->facts.low >= 0 && bounds[2]->facts.low > 0)
        dimensions.erase(walked);
      else
        most = capped_product(most, trips[axis]->facts.high, kTooManyIterations);
    }
    return most < kTooManyIterations;
  };
  return is_bounded_by({}) ||
         std::ranges::any_of(program.signature->parameters, [&](const Parameter& tensor) {
           return !tensor.is_optional && is_bounded_by(tensor.extents);
         });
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
    for (const Value counter : counters) {
      const std::vector<Value> bounds = mapped(counter->operands);
      trips.push_back(trip_count(out, bounds[0], bounds[1], bounds[2]));
    }
    const Value total = out.apply(Op::Max, {count_iterations(counters, trips), zero});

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

  Value count_iterations(std::span<const Value> counters, const std::vector<Value>& trips) {
    const bool is_safe = trips.size() == 1 || has_few_iterations(source, counters, trips);
    Value total = trips[0];
    for (const Value count : std::span{trips}.subspan(1))
      total = is_safe ? out.apply(Op::Mul, {total, count}) : product_or_too_many(total, count);
    if (is_safe) return total;
    const Value is_allowed = out.apply(Op::Lt, {total, out.integer(kTooManyIterations)});
    out.check(is_allowed, kGridTooLarge, {});
    // The host sizes the launch by this, and should not start a huge one only to fail.
    return out.select(is_allowed, total, out.integer(0));
  }

  /// The high bits of the larger count show whether the product is too large, with no division.
  Value product_or_too_many(Value a, Value b) {
    constexpr int kHalfBits = std::countr_zero<std::uint64_t>(kTooManyIterations) / 2;
    const Value root = out.integer(std::int64_t{1} << kHalfBits);
    const Value high = out.apply(Op::Shr, {out.apply(Op::Max, {a, b}), out.integer(kHalfBits)});
    const Value low = out.apply(Op::Min, {out.apply(Op::Min, {a, b}), root});
    return out.select(out.apply(Op::Lt, {out.apply(Op::Mul, {high, low}), root}),
                      out.apply(Op::Mul, {a, b}), out.integer(kTooManyIterations));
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
};

}  // namespace

Program normalise_loops(const Program& program) { return LoopNormaliser{program}.run(); }

}  // namespace pto::jit
