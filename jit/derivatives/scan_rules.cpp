#include "jit/derivatives/scan_rules.hpp"

#include <algorithm>

#include "jit/composites/scans.hpp"
#include "jit/derivatives/partials.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit {
namespace {

using compose::Terms;

struct Dual {
  Term value;
  Derivative tangent = {};
};
using Duals = std::vector<Dual>;

/// The combiner, and its derivative, on scalars or on tiles.
Duals combine_duals(Value scan, const Duals& earlier, const Duals& later,
                    const std::map<Value, Derivative>& captured) {
  const auto outside = [&](Value node) {
    return Dual{Term::of(node), captured.contains(node) ? captured.at(node) : std::nullopt};
  };
  return combine(scan, earlier, later, outside, [&](Value node, const Duals& given) {
    Terms operands;
    Shape shape;
    for (const Dual& operand : given)
      shape = joined(shape, operands.emplace_back(operand.value).shape());
    // Halves of a tie would depend on how a device groups the elements.
    Node operation{node->op, {node->dtype(), shape}, {}, node->attributes};
    if (std::ranges::count(results_of(scan), node) > 0 &&
        operation.attributes.tie == detail::Tie::Shared && node->operands[0]->op == Op::Formal &&
        node->operands.back()->op == Op::Formal)
      operation.attributes.tie = node->operands[0]->index() > node->operands.back()->index()
                                     ? detail::Tie::First
                                     : detail::Tie::Second;

    Dual result{compose::add_node(node->op, operation.type, operands, operation.attributes)};
    for (int k = 0; k < std::ssize(given) && is_float(node->dtype()); ++k)
      if (const Derivative& tangent = given[k].tangent)
        add_to(result.tangent, times_partial(operation, k, operands, result.value,
                                             tangent->converted(node->dtype())));
    return result;
  });
}

Terms operands_of(std::span<const Value> values) {
  Terms terms;
  for (const Value value : values) terms.push_back(Term::of(value));
  return terms;
}

/// `totals`, in the part of each line that is scanned, and in the lines where `terms` has any.
Linear in_lines_of(Value scan, const Linear& terms, const Term& totals) {
  const Axis axis = scan->attributes.axis;
  Linear result = Linear{totals}.within(axis, 0, Term::of(count_of(scan)));
  for (const Linear lines = terms.summed(axis);
       const Linear::Condition& condition : lines.conditions())
    result = result.only_where(condition.holds);
  return result;
}

Linear running_sum(Value scan, const Linear& terms, bool reversed) {
  const Term tile = dense(terms, {derivative_type(scan->dtype()), scan->shape()});
  return in_lines_of(
      scan, terms,
      running(Op::Add, tile, scan->attributes.axis, Term::of(count_of(scan)), reversed));
}

/// A combiner may only compute, and its scalars need no valid regions.
Term without_regions(Value value, Value first_formal, std::map<Value, Term>& known) {
  if (value->op == Op::SetValid) return without_regions(value->operands[0], first_formal, known);
  if (value->id < first_formal->id || !is_elementwise(value->op)) return Term::of(value);
  if (!known.contains(value)) {
    Terms operands;
    for (const Value operand : value->operands)
      operands.push_back(without_regions(operand, first_formal, known));
    known[value] = compose::add_node(value->op, value->type, operands, value->attributes);
  }
  return known[value];
}

/// Scans the tiles, and the tangents of those that are `varying`. Null if the combiner gives a
/// tangent to another, which is then added to them.
std::optional<std::pair<Term, Derivative>> scan_duals(Value scan, const ScanDerivatives& tangents,
                                                      std::vector<bool>& varying) {
  const std::size_t count = varying.size();
  Terms tiles = operands_of(tiles_of(scan));
  std::vector<std::size_t> places(count);
  for (std::size_t k = 0; k < count; ++k) {
    places[k] = tiles.size();
    if (varying[k])
      tiles.push_back(dense(tangents.tiles[k], {derivative_type(tiles[k].dtype()), scan->shape()}));
  }
  const auto formals = [&](std::size_t first) {
    Duals duals;
    for (std::size_t k = 0; k < count; ++k) {
      duals.push_back({compose::formal(tiles[k].dtype(), first + k)});
      if (varying[k])
        duals[k].tangent = Linear{compose::formal(tiles[places[k]].dtype(), first + places[k])};
    }
    return duals;
  };
  const Duals earlier = formals(0);
  const Duals combined = combine_duals(scan, earlier, formals(tiles.size()), tangents.captured);

  Terms results(tiles.size());
  bool has_grown = false;
  for (std::size_t k = 0; k < count; ++k) {
    results[k] = combined[k].value;
    const Derivative& tangent = combined[k].tangent;
    if (varying[k])
      results[places[k]] = (tangent ? tangent->value() : Term{0}).as(tiles[places[k]].dtype());
    else if (tangent)
      varying[k] = has_grown = true;
  }
  if (has_grown) return std::nullopt;
  std::map<Value, Term> known;
  for (Term& result : results)
    result = without_regions(result.value(), earlier[0].value.value(), known);
  const Terms scans = scanned(tiles, results, scan->attributes.axis, Term::of(count_of(scan)),
                              scan->attributes.reversed);
  const int own = scan->index();
  return std::pair{scans[own],
                   varying[own] ? Derivative{Linear{scans[places[own]]}} : std::nullopt};
}

/// y[i] = f(y[i - 1], x[i]), seen from one element: the point at which f is differentiated.
class Step {
 public:
  explicit Step(Value scan) : scan_(scan), count_(Term::of(count_of(scan))) {
    const Terms tiles = operands_of(tiles_of(scan));
    for (const Term& result : scanned(tiles, operands_of(results_of(scan)), scan->attributes.axis,
                                      count_, scan->attributes.reversed))
      earlier_.push_back({moved(result, 1)});
    for (const Term& tile : tiles) {
      if (is_float(tile.dtype())) floats.push_back(later_.size());
      dtype = tile.dtype() == DType::FP64 ? DType::FP64 : dtype;
      later_.push_back({tile});
    }
    has_earlier = moved(Term{1}.as(DType::Bool).repeated_to(scan->shape()), 1);
  }

  /// By `places` in the direction of the scan.
  [[nodiscard]] Term moved(const Term& tile, int places) const {
    return shifted(tile, scan_->attributes.axis, count_,
                   scan_->attributes.reversed ? -places : places, 0);
  }

  /// The derivative of each result by one argument, which changes by `change`.
  [[nodiscard]] Duals by_earlier(std::size_t k) const {
    return combine_duals(scan_, changed(earlier_, k), later_, {});
  }
  [[nodiscard]] Duals by_later(std::size_t k) const {
    return combine_duals(scan_, earlier_, changed(later_, k), {});
  }
  [[nodiscard]] Duals by_captured(Value scalar) const {
    return combine_duals(scan_, earlier_, later_, {{scalar, unit(scalar->dtype())}});
  }

  std::vector<std::size_t> floats;  ///< The tiles that can have a derivative.
  DType dtype = DType::FP32;        ///< It holds all of theirs.
  Term has_earlier;

 private:
  static Linear unit(DType dtype) { return Linear{compose::real(derivative_type(dtype), 1)}; }

  static Duals changed(Duals arguments, std::size_t k) {
    arguments[k].tangent = unit(arguments[k].value.dtype());
    return arguments;
  }

  Value scan_;
  Term count_;
  Duals earlier_, later_;
};

/// Solves s[i] = g[i] + A[i] s[i + 1] for vectors of `count` tiles. `tiles` is g, and then A by
/// rows.
Terms solve_recurrence(Value scan, const Terms& tiles, std::size_t count) {
  const auto argument = [&](bool is_later, std::size_t k) {
    return compose::formal(tiles[k].dtype(), k + (is_later ? tiles.size() : 0));
  };
  const auto entry = [&](std::size_t row, std::size_t col) { return ((1 + row) * count) + col; };
  Terms results(tiles.size());
  for (std::size_t row = 0; row < count; ++row) {
    const auto times_earlier = [&](const auto& place) {
      Term sum = argument(true, entry(row, 0)) * argument(false, place(0));
      for (std::size_t k = 1; k < count; ++k)
        sum = sum + (argument(true, entry(row, k)) * argument(false, place(k)));
      return sum;
    };
    results[row] = times_earlier(std::identity{}) + argument(true, row);
    for (std::size_t col = 0; col < count; ++col)
      results[entry(row, col)] = times_earlier([&](std::size_t k) { return entry(k, col); });
  }
  Terms solved = scanned(tiles, results, scan->attributes.axis, Term::of(count_of(scan)),
                         !scan->attributes.reversed);
  solved.resize(count);
  return solved;
}

}  // namespace

std::vector<Value> captured_by(Value scan) {
  const std::vector<Value> inner = combiner_nodes(scan);
  std::vector<Value> captured(results_of(scan).begin(), results_of(scan).end());
  for (const Value node : inner)
    captured.insert(captured.end(), node->operands.begin(), node->operands.end());
  std::erase_if(captured, [&](Value value) {
    return !is_float(value->dtype()) || std::ranges::count(inner, value) > 0;
  });
  std::ranges::sort(captured, {}, &Node::id);
  captured.erase(std::ranges::unique(captured).begin(), captured.end());
  return captured;
}

std::pair<Term, Derivative> scan_tangent(Value scan, const ScanDerivatives& tangents) {
  if (const Derivative& tangent = tangents.tiles[0]; tangent && is_running_sum(scan))
    return {Term::of(scan), running_sum(scan, *tangent, scan->attributes.reversed)};
  std::vector<bool> varying;
  for (const Derivative& tangent : tangents.tiles) varying.push_back(tangent.has_value());
  while (true)
    if (auto result = scan_duals(scan, tangents, varying)) return *result;
}

ScanDerivatives scan_cotangents(Value scan, const Linear& cotangent,
                                const std::vector<Value>& wanted) {
  if (is_running_sum(scan)) return {{running_sum(scan, cotangent, !scan->attributes.reversed)}, {}};

  const Step step{scan};
  const Type type{step.dtype, scan->shape()};
  Terms tiles;
  for (const std::size_t k : step.floats)
    tiles.push_back(
        dense(std::cmp_equal(k, scan->index()) ? Derivative{cotangent} : std::nullopt, type));
  for (const std::size_t k : step.floats)
    for (const Duals slopes = step.by_earlier(k); const std::size_t result : step.floats)
      tiles.push_back(step.moved(dense(slopes[result].tangent, type), -1));
  std::vector<Linear> totals;
  for (const Term& total : solve_recurrence(scan, tiles, step.floats.size()))
    totals.push_back(in_lines_of(scan, cotangent, total));

  const auto through = [&](const Duals& slopes) {
    Derivative sum;
    for (std::size_t k = 0; k < totals.size(); ++k)
      if (const Derivative& slope = slopes[step.floats[k]].tangent)
        add_to(sum, (totals[k] * slope->value()).only_where(step.has_earlier));
    return sum;
  };
  ScanDerivatives result{std::vector<Derivative>(tiles_of(scan).size()), {}};
  for (std::size_t k = 0; k < totals.size(); ++k) {
    Derivative& of_tile = result.tiles[step.floats[k]] = through(step.by_later(step.floats[k]));
    add_to(of_tile, totals[k].only_where(!step.has_earlier));
  }
  for (const Value scalar : wanted)
    if (const Derivative terms = through(step.by_captured(scalar)))
      result.captured[scalar] = terms->summed_to({});
  return result;
}

}  // namespace pto::jit
