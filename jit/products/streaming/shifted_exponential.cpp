#include "jit/products/streaming/shifted_exponential.hpp"

#include <algorithm>
#include <cmath>

namespace pto::jit::streaming {
namespace {

constexpr int kDeepestGuard = 6;

class GuardMatcher {
 public:
  GuardMatcher(const Dependents& tiles, Value row, ShiftedExponential& found)
      : tiles_(tiles), row_(row), found_(found) {}

  bool follows_peak(Value value, int depth = 0) {
    value = plain(value);
    if (const std::optional<Consumer>& peak = tiles_.consumer(value)) {
      if (peak->combiner() != Op::Max || plain(peak->tile()) != row_) return false;
      if (found_.peak == nullptr) found_.peak = value;
      return found_.peak == value;
    }
    if (depth == kDeepestGuard || (value->op != Op::Max && value->op != Op::Select) ||
        (value->op == Op::Select && !tests_finiteness(value->operands[0], depth + 1)))
      return false;
    const auto arms = std::span{value->operands}.last(2);
    for (const int side : {0, 1}) {
      if (!follows_peak(arms[side], depth + 1)) continue;
      found_.inputs.push_back(arms[1 - side]);
      return true;
    }
    return false;
  }

 private:
  /// Whether a condition has one answer for every finite maximum.
  bool tests_finiteness(Value condition, int depth) {
    condition = plain(condition);
    const std::vector<Value>& operands = condition->operands;
    if (depth >= kDeepestGuard) return false;
    if (condition->op == Op::Not || condition->op == Op::And || condition->op == Op::Or)
      return std::ranges::all_of(operands,
                                 [&](Value part) { return tests_finiteness(part, depth + 1); });
    if (info(condition->op).yields != detail::Yields::Boolean) return false;
    return std::ranges::any_of(std::array{0, 1}, [&](int side) {
      const Value tested = plain(operands[side]);
      const Value bound = operands[1 - side];
      if (is_everywhere(bound, HUGE_VAL) || is_everywhere(bound, -HUGE_VAL))
        found_.inputs.push_back(bound);
      else if (plain(bound) != tested)
        return false;
      return follows_peak(tested->op == Op::Abs ? tested->operands[0] : tested, depth + 1);
    });
  }

  const Dependents& tiles_;
  Value row_;
  ShiftedExponential& found_;
};

/// Nothing if that depends on more than constants.
std::optional<Number> value_without_maximum(Value value, Value peak) {
  value = plain(value);
  if (value == peak) return Number::from_real(-HUGE_VAL);
  if (value->op == Op::Constant) return value->attributes.constant;
  if (value->op == Op::Broadcast) return value_without_maximum(value->operands[0], peak);
  constexpr Op kOfGuards[] = {Op::Select, Op::Max, Op::Abs, Op::Not, Op::And, Op::Or};
  if (std::ranges::count(kOfGuards, value->op) == 0 &&
      info(value->op).yields != detail::Yields::Boolean)
    return std::nullopt;
  std::array<Number, 3> known;
  for (std::size_t k = 0; k < value->operands.size(); ++k) {
    const std::optional<Number> operand = value_without_maximum(value->operands[k], peak);
    if (!operand) return std::nullopt;
    known[k] = *operand;
  }
  if (value->op == Op::Select) return known[known[0].integer() != 0 ? 1 : 2];
  return evaluate(value->op, value->operands[0]->dtype(), known[0], known[1]);
}

}  // namespace

bool ShiftedExponential::lifts_empty_rows() const {
  const std::optional<Number> shift = value_without_maximum(guarded, peak);
  return shift && std::isfinite(shift->real());
}

std::optional<std::pair<Value, Scaling>> match_scaling(Value node, Axis axis) {
  if (node->op != Op::Mul && node->op != Op::Div) return std::nullopt;
  for (const int side : {1, 0})
    if (const Value scale = repeated_along(node->operands[side], axis);
        scale != nullptr && (side == 1 || node->op == Op::Mul))
      return std::pair{plain(node->operands[1 - side]), Scaling{node->op, scale}};
  return std::nullopt;
}

std::optional<ShiftedExponential> match_shifted_exponential(Value node, const Dependents& tiles) {
  const std::optional<Axis> axis = tiles.axis_of(node);
  if ((node->op != Op::Exp && node->op != Op::Exp2) || !axis || is_narrow_float(node->dtype()))
    return std::nullopt;
  ShiftedExponential found{node, *axis};
  Value difference = plain(node->operands[0]);
  while (const auto scaled = match_scaling(difference, *axis)) {
    difference = scaled->first;
    found.rate.push_back(scaled->second);
    found.inputs.push_back(scaled->second.scale);
  }
  if (difference->op != Op::Sub) return std::nullopt;
  found.minuend = plain(difference->operands[0]);
  found.guarded = repeated_along(difference->operands[1], *axis);
  if (found.guarded == nullptr) return std::nullopt;
  found.inputs.push_back(found.minuend);

  Value row = found.minuend;
  if (const auto scaled = match_scaling(row, *axis);
      scaled && scaled->second.op == found.guarded->op) {
    const std::vector<Value>& operands = found.guarded->operands;
    const bool is_last = repeated_along(operands[1], *axis) == scaled->second.scale;
    if (!is_last && (row->op == Op::Div || plain(operands[0]) != scaled->second.scale))
      return std::nullopt;
    std::tie(row, found.of_both) = *scaled;
    found.guarded = plain(operands[is_last ? 0 : 1]);
  }
  return GuardMatcher{tiles, row, found}.follows_peak(found.guarded) ? std::optional{found}
                                                                     : std::nullopt;
}

}  // namespace pto::jit::streaming
