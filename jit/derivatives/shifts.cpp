// Suppose that the candidate grows by d. Then `x - m` moves by -d, its exponential is scaled by
// exp(-d), a sum keeps that scale, and a quotient or `m + log` cancels it. The proof follows these
// motions to the outputs, where none may be left.
#include "jit/derivatives/shifts.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>

#include "jit/derivatives/partials.hpp"
#include "jit/ir/access.hpp"
#include "jit/ir/polynomial.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit {
namespace {

struct Motion {
  /// Zero and infinity are still, but can equally be said to be scaled; infinity, also to be moved.
  enum class Kind : std::uint8_t { Infinite, Zero, Still, Moved, Scaled, Unknown };

  Kind kind = Kind::Still;
  /// What is added to the value, or to its logarithm. The candidate stands for d in it, and a loop
  /// for the d of its previous trip.
  Polynomial amount = {};

  [[nodiscard]] bool is_still() const { return kind <= Kind::Still; }
  [[nodiscard]] bool is(Kind wanted) const { return kind == wanted || is_still(); }
};
using Kind = Motion::Kind;

const Motion kUnknown{Kind::Unknown};

Value without_spreading(Value value) {
  while (value->op == Op::Broadcast || value->op == Op::SetValid || value->op == Op::Item ||
         value->op == Op::Neg || value->op == Op::Abs || is_placement(value->op))
    value = value->operands[0];
  return value;
}

class Proof {
 public:
  Proof(Expansions& expansions, const std::unordered_set<Value>& frozen, Value candidate)
      : expansions_(expansions),
        frozen_(frozen),
        candidate_(expansions.representative(candidate)),
        tolerance_(candidate->dtype() == DType::FP64 ? 0x1p-50 : 0x1p-21) {}

  bool holds_for(const Region& region) {
    follow(region);
    return !escapes_ &&
           std::ranges::all_of(region.yields, [&](Value yield) { return of(yield).is_still(); });
  }

 private:
  [[nodiscard]] Motion of(Value value) const {
    if (const auto found = motions_.find(value); found != motions_.end()) return found->second;
    const Value plain = without_spreading(value);
    if (plain->op != Op::Constant || !is_float(plain->dtype())) return {};
    const double constant = plain->attributes.constant.real();
    return {constant == 0 ? Kind::Zero : (std::isinf(constant) ? Kind::Infinite : Kind::Still)};
  }

  void note(Value value, Motion motion) {
    if (expansions_.representative(value) == candidate_)
      motion = {Kind::Moved, Polynomial{candidate_}};
    else if (!is_float(value->dtype()) || frozen_.contains(value))
      motion = {};
    if (motion.amount.is_unwieldy()) motion = kUnknown;
    motions_.erase(value);
    if (motion.kind != Kind::Still) motions_[value] = std::move(motion);
  }

  void follow(const Region& region) {
    for (const Value node : region.nodes) {
      const bool moves = std::ranges::any_of(
          node->operands, [&](Value operand) { return !of(operand).is_still(); });
      if (node->op == Op::For) {
        follow_loop(node);
      } else if (node->op == Op::WithJvp) {
        note(node->results[0], moves || captures_motion(node->regions[0]) ? kUnknown : Motion{});
      } else if (!node->regions.empty()) {
        for (const Region& inner : node->regions) follow(inner);
        for (const Value result : node->results)
          note(result, either(of(node->regions[0].yields[result->index()]),
                              of(node->regions[1].yields[result->index()])));
      } else if (writes_tensor(node->op)) {
        escapes_ |= moves;
      } else if (is_float(node->dtype())) {
        note(node, moves && !is_locally_constant(node->op) ? motion_of(node) : Motion{});
      }
    }
  }

  [[nodiscard]] bool captures_motion(const Region& rule) const {
    bool captures = false;
    walk(rule, [&](Value node) {
      for (const Value operand : node->operands) captures |= !of(operand).is_still();
    });
    return captures;
  }

  /// One trip from the initial values suggests how the carried ones move. A second, from any such
  /// motion, must give that motion again.
  void follow_loop(Value loop) {
    const Region& body = loop->regions[0];
    const auto initial = [&](Value result) {
      return of(loop->operands[kBoundsPerAxis + result->index()]);
    };
    for (const Value result : loop->results)
      note(body.parameters[1 + result->index()], initial(result));
    follow(body);

    bool has_own_d = false;
    walk(body,
         [&](Value node) { has_own_d |= std::ranges::count(values_of(node), candidate_) > 0; });
    std::vector<Motion> assumed;
    for (const Value result : loop->results) {
      const Motion yielded = of(body.yields[result->index()]);
      // Before the first trip, a d of the loop's own is zero.
      const bool starts_right = has_own_d && initial(result).is_still() && !yielded.is_still();
      Motion motion = starts_right ? yielded : either(initial(result), yielded);
      if (motion.amount.has(
              [&](Value value) { return value != candidate_ && value->depth > loop->depth; }))
        motion = kUnknown;
      assumed.push_back(motion);
    }
    for (const Value result : loop->results) {
      Motion motion = assumed[result->index()];
      if (has_own_d) motion.amount = motion.amount * Polynomial{candidate_, -1} * Polynomial{loop};
      note(body.parameters[1 + result->index()], motion);
    }
    const auto is_new = [&](Value result) {
      return assumed[result->index()].kind != initial(result).kind;
    };
    if (has_own_d || std::ranges::any_of(loop->results, is_new)) follow(body);
    for (const Value result : loop->results) {
      const Motion& motion = assumed[result->index()];
      escapes_ |= either(motion, of(body.yields[result->index()])).kind != motion.kind;
      note(result, motion);
    }
  }

  /// Of a value that is one or the other.
  [[nodiscard]] Motion either(const Motion& a, const Motion& b) const {
    if (b.kind < a.kind) return either(b, a);
    if (b.is_still()) return a.kind == b.kind ? a : Motion{};
    const bool adapts =
        a.kind == Kind::Infinite || (a.kind == Kind::Zero && b.kind == Kind::Scaled);
    return adapts || (a.kind == b.kind && a.amount.is_near(b.amount, tolerance_)) ? b : kUnknown;
  }

  /// Of the sum of two moved values, or the product of two scaled ones.
  [[nodiscard]] Motion composed(Kind kind, const Motion& a, const Motion& b, double sign) const {
    if (!a.is(kind) || !b.is(kind)) return kUnknown;
    if (a.amount.is_near(b.amount * -sign, tolerance_)) return {};
    return {kind, a.amount + (b.amount * sign)};
  }

  [[nodiscard]] Motion of_sum(const Motion& a, const Motion& b, double sign) const {
    return a.kind == Kind::Scaled || b.kind == Kind::Scaled ? either(a, b)
                                                            : composed(Kind::Moved, a, b, sign);
  }

  Motion of_product(Value left, Value right, bool divides) {
    const Motion a = of(left);
    const Motion b = of(right);
    if (a.kind == Kind::Zero || (b.kind == Kind::Zero && !divides)) return {Kind::Zero};
    if (a.is_still() && b.kind == Kind::Moved && !divides)
      return {Kind::Moved, b.amount * expansions_.of(left)};
    if (a.kind != Kind::Moved || !b.is_still())
      return composed(Kind::Scaled, a, b, divides ? -1 : 1);
    const Polynomial factor = expansions_.of(right);
    return {Kind::Moved, a.amount * (divides ? factor.reciprocal().value_or(Polynomial{
                                                   expansions_.representative(right), -1})
                                             : factor)};
  }

  static Motion turned(const Motion& motion, Kind from, Kind to, const Polynomial& factor) {
    return motion.kind == from ? Motion{to, motion.amount * factor} : kUnknown;
  }

  /// Where a guard replaces an infinite value, d makes no difference, and may be taken as zero.
  Motion of_choice(Value node) {
    const Motion a = of(node->operands[1]);
    const Motion b = of(node->operands[2]);
    if (const std::optional<bool> usual = answer_if_row_has_terms(node->operands[0]);
        usual && (*usual ? b : a).is_still())
      return *usual ? a : b;
    const std::optional<bool> usual = answer_if_finite(node->operands[0]);
    if (!usual || !(*usual ? b : a).is_still() || !is_candidate(node->operands[*usual ? 1 : 2]))
      return either(a, b);
    return *usual ? a : b;
  }

  bool is_candidate(Value value) {
    return expansions_.representative(without_spreading(value)) == candidate_;
  }

  /// For a comparison of the candidate with an infinity.
  std::optional<bool> answer_if_finite(Value condition) {
    condition = without_spreading(condition);
    if (info(condition->op).yields != detail::Yields::Boolean) return std::nullopt;
    for (const int side : {0, 1}) {
      const Value bound = condition->operands[side];
      if (bound->op != Op::Constant || of(bound).kind != Kind::Infinite ||
          !is_candidate(condition->operands[1 - side]))
        continue;
      std::array<Number, 2> compared;
      compared[side] = bound->attributes.constant;
      return evaluate(condition->op, bound->dtype(), compared[0], compared[1]).integer() != 0;
    }
    return std::nullopt;
  }

  /// For a comparison with zero of a sum of exponentials against their own maximum, the candidate.
  /// One of those is 1, unless that maximum is -inf or a guard has replaced it.
  std::optional<bool> answer_if_row_has_terms(Value condition) {
    const auto unwrapped = [](Value value) {
      while (value->op == Op::Broadcast || value->op == Op::SetValid) value = value->operands[0];
      return value;
    };
    const auto reduces = [](Value value, Op combiner) {
      return value->op == Op::Reduce && value->attributes.combiner == combiner;
    };
    condition = unwrapped(condition);
    if (info(condition->op).yields != detail::Yields::Boolean ||
        !is_zero(unwrapped(condition->operands[1])))
      return std::nullopt;
    const Value total = unwrapped(condition->operands[0]);
    if (!reduces(total, Op::Add) ||
        (total->operands[0]->op != Op::Exp && total->operands[0]->op != Op::Exp2))
      return std::nullopt;
    Value difference = total->operands[0]->operands[0];
    while (difference->op == Op::Mul && difference->operands[1]->is_scalar())
      difference = difference->operands[0];
    if (difference->op != Op::Sub || !is_candidate(difference->operands[1])) return std::nullopt;
    Value peak = unwrapped(difference->operands[1]);
    if (peak->op == Op::Select &&
        (peak->operands[1]->op == Op::Constant || peak->operands[2]->op == Op::Constant))
      peak = peak->operands[peak->operands[1]->op == Op::Constant ? 2 : 1];
    if (!reduces(peak, Op::Max) || peak->attributes.axis != total->attributes.axis ||
        expansions_.representative(peak->operands[0]) !=
            expansions_.representative(difference->operands[0]))
      return std::nullopt;
    return evaluate(condition->op, total->dtype(), Number::from_real(1), Number{}).integer() != 0;
  }

  /// The motion of elements that are combined or exchanged along `axis`, which must then share it.
  static Motion along(Axis axis, const Motion& motion) {
    return motion.amount.has([&](Value value) { return !value->shape()[axis].is_one(); }) ? kUnknown
                                                                                          : motion;
  }

  static Motion scaled(const Motion& motion) {
    return turned(motion, Kind::Scaled, Kind::Scaled, 1);
  }

  Motion of_elementwise(Value node) {
    constexpr double kLn2 = std::numbers::ln2;
    const std::vector<Value>& operands = node->operands;
    Motion a = of(operands[0]);
    const Motion last = of(operands.back());
    switch (node->op) {
      case Op::Cast: return a;
      case Op::Neg: return a.kind == Kind::Moved ? Motion{a.kind, a.amount * -1} : a;
      case Op::Abs: return scaled(a);
      case Op::Add: return of_sum(a, last, 1);
      case Op::Sub: return of_sum(a, last, -1);
      case Op::Mul:
      case Op::Div: return of_product(operands[0], operands[1], node->op == Op::Div);
      case Op::Fma: return of_sum(of_product(operands[0], operands[1], false), last, 1);
      case Op::Max:
      case Op::Min: return either(a, last);
      case Op::Select: return of_choice(node);
      case Op::Exp: return turned(a, Kind::Moved, Kind::Scaled, 1);
      case Op::Exp2: return turned(a, Kind::Moved, Kind::Scaled, kLn2);
      case Op::Log: return turned(a, Kind::Scaled, Kind::Moved, 1);
      case Op::Log2: return turned(a, Kind::Scaled, Kind::Moved, 1 / kLn2);
      case Op::Sqrt: return turned(a, Kind::Scaled, Kind::Scaled, 0.5);
      case Op::Rsqrt: return turned(a, Kind::Scaled, Kind::Scaled, -0.5);
      case Op::Pow:
        return last.is_still() ? turned(a, Kind::Scaled, Kind::Scaled, expansions_.of(operands[1]))
                               : kUnknown;
      default: return kUnknown;
    }
  }

  Motion motion_of(Value node) {
    if (is_elementwise(node->op)) return of_elementwise(node);
    const auto operand = [&](int position) { return of(node->operands[position]); };
    const Attributes& how = node->attributes;
    switch (node->op) {
      case Op::Broadcast:
      case Op::SetValid:
      case Op::Item:
      case Op::Place:
      case Op::Move: return operand(0);
      case Op::FillPad: return either(operand(0), operand(1));
      case Op::Mask: return either(of(masked_by(node)), of(payload_of(node)));
      case Op::Reduce:
        if (how.combiner == Op::Mul) return kUnknown;
        return along(how.axis, how.combiner == Op::Add ? scaled(operand(0)) : operand(0));
      case Op::Scan:
        return is_running_sum(node) ? along(how.axis, scaled(of(tiles_of(node)[0]))) : kUnknown;
      case Op::Sort: return along(Axis::Cols, operand(0));
      case Op::Transpose: return along(Axis::Rows, along(Axis::Cols, operand(0)));
      case Op::Gather: {
        // Its zeros are padding, or are replaced.
        const Motion in_rows = along(Axis::Cols, of(payload_of(node)));
        return how.picks == Picks::InRow ? in_rows : along(Axis::Rows, in_rows);
      }
      case Op::MatMul: {
        const Motion product =
            composed(Kind::Scaled, along(Axis::Cols, operand(0)), along(Axis::Rows, operand(1)), 1);
        return of_sum(product, operand(2), 1);
      }
      default: return kUnknown;
    }
  }

  Expansions& expansions_;
  const std::unordered_set<Value>& frozen_;
  Value candidate_;
  double tolerance_;  ///< For constants that are each other's reciprocals but for rounding.
  std::unordered_map<Value, Motion> motions_;
  bool escapes_ = false;
};

/// The active values that are a few steps from the argument of an exponential.
std::unordered_set<Value> find_near_exponents(const Region& region, const Activity& activity) {
  constexpr int kFarthest = 12;
  std::vector<Value> level;
  walk(region, [&](Value node) {
    if (node->op == Op::Exp || node->op == Op::Exp2) level.push_back(node);
  });
  std::unordered_set<Value> near;
  for (int distance = 0; distance <= kFarthest; ++distance)
    for (const Value value : std::exchange(level, {}))
      if (activity.has(value) && near.insert(value).second)
        level.insert(level.end(), value->operands.begin(), value->operands.end());
  return near;
}

bool gives_peak(Value node, const std::unordered_set<Value>& peaks) {
  const Op op = node->op == Op::Reduce ? node->attributes.combiner : node->op;
  const bool keeps_peak = op == Op::Select || op == Op::Cast || op == Op::Item || op == Op::Neg ||
                          node->op == Op::Mul || node->op == Op::Div;
  const bool has_peak = std::ranges::any_of(node->operands, [&](Value operand) {
    return peaks.contains(operand) && operand->shape() == node->shape();
  });
  return op == Op::Max || op == Op::Min || (keeps_peak && has_peak);
}

/// Extremes, and what guards, casts, scales or carries one. Any that is missed is only slower.
std::vector<Value> find_candidates(const Region& region, const Activity& activity) {
  std::vector<Value> candidates;
  std::unordered_set<Value> peaks;
  const auto is_peak = [&](Value value) { return peaks.contains(value); };
  const auto add = [&](Value value) {
    if (activity.has(value) && peaks.insert(value).second) candidates.push_back(value);
  };
  const auto visit = [&](const auto& self, const Region& within) -> void {
    for (const Value node : within.nodes) {
      for (const Region& inner : node->regions) {
        self(self, inner);
        for (const Value result : node->results)
          if (is_peak(inner.yields[result->index()])) add(result);
      }
      if (gives_peak(node, peaks)) add(node);
    }
  };
  visit(visit, region);
  return candidates;
}

}  // namespace

/// The latest go first, since an earlier one may matter only through them.
std::unordered_set<Value> find_shifts(const Declarations& program, const Region& region,
                                      const Activity& activity) {
  const std::unordered_set<Value> near = find_near_exponents(region, activity);
  if (near.empty()) return {};
  Expansions expansions{program};
  walk(region, [&](Value node) { expansions.representative(node); });

  std::map<std::uint32_t, std::vector<Value>> equals;
  for (const Value candidate : find_candidates(region, activity))
    equals[expansions.representative(candidate)->id].push_back(candidate);
  std::unordered_set<Value> shifts;
  for (const std::vector<Value>& same : equals | std::views::values | std::views::reverse)
    if (std::ranges::any_of(same, [&](Value value) { return near.contains(value); }) &&
        Proof{expansions, shifts, same[0]}.holds_for(region))
      shifts.insert(same.begin(), same.end());
  return shifts;
}

}  // namespace pto::jit
