#include "jit/products/streaming/visible_stretch.hpp"

#include <algorithm>
#include <cmath>

#include "jit/products/streaming/shifted_exponential.hpp"

namespace pto::jit::streaming {
namespace {

/// Nothing stands for the whole extent.
using Bounds = std::optional<Stretch>;

const Stretch kEverywhere{0, kLargestSpan};
const Stretch kNoStretch{kLargestSpan, 0};

Bounds either(const Bounds& a, const Bounds& b) {
  return a && b ? Bounds{hull(*a, *b)} : std::nullopt;
}

Bounds both(const Bounds& a, const Bounds& b) {
  if (!a || !b) return a ? a : b;
  return Stretch{maximum(a->begin, b->begin), minimum(a->end, b->end)};
}

Bounds provided(const Term& holds, const Bounds& bounds) {
  if (!bounds) return std::nullopt;
  return Stretch{where(holds, bounds->begin, kEverywhere.begin),
                 where(holds, bounds->end, kEverywhere.end)};
}

/// An integer tile that is `slope` times the position, plus something from `low` to `high`.
struct Ramp {
  std::int64_t slope;
  Term low, high;
  Term is_exact;  ///< Nothing on the way to it has wrapped.

  friend Ramp operator*(const Ramp& ramp, std::int64_t factor) {
    return {ramp.slope * factor, (factor < 0 ? ramp.high : ramp.low) * factor,
            (factor < 0 ? ramp.low : ramp.high) * factor, ramp.is_exact};
  }
  friend Ramp operator+(const Ramp& a, const Ramp& b) {
    return {a.slope + b.slope, a.low + b.low, a.high + b.high, a.is_exact & b.is_exact};
  }
};

class StretchFinder {
 public:
  StretchFinder(Size dim, Axis axis, const Slicer::Outside& outside)
      : dim_(dim), axis_(axis), outside_(outside) {}

  /// Where `tile` may be other than `constant`, which is 0, -inf, or for a mask 1.
  Bounds differs(Value tile, double constant) {
    tile = plain(tile);
    if (is_everywhere(tile, constant)) return kNoStretch;
    if (const auto found = known_.find({tile, constant}); found != known_.end())
      return found->second;
    const Bounds bounds = of_node(tile, constant);
    return known_[{tile, constant}] = bounds;
  }

 private:
  [[nodiscard]] std::optional<Term> scalar(Value value) const {
    if (!value->is_scalar() || outside_(value) == nullptr) return std::nullopt;
    return valid_everywhere(Term::of(outside_(value)));
  }

  Bounds of_node(Value node, double constant) {
    const std::vector<Value>& operands = node->operands;
    if (const std::optional<Term> holds =
            node->dtype() == DType::Bool ? scalar(node) : std::nullopt)
      return provided(constant == 0 ? !*holds : *holds, kNoStretch);
    if (node->op == Op::Broadcast) return differs(operands[0], constant);
    if (node->shape()[axis_] != dim_) return std::nullopt;
    switch (node->op) {
      case Op::Select:
        if (!differs(operands[1], constant) && !differs(operands[2], constant)) return std::nullopt;
        return either(both(differs(operands[0], 0), differs(operands[1], constant)),
                      both(differs(operands[0], 1), differs(operands[2], constant)));
      case Op::Mask:
        return either(differs(masked_by(node), constant), differs(payload_of(node), constant));
      case Op::Cast:
        return constant == 0 || (is_float(operands[0]->dtype()) && is_float(node->dtype()) &&
                                 !is_fp8(node->dtype()))
                   ? differs(operands[0], constant)
                   : std::nullopt;
      default:
        if (node->dtype() == DType::Bool) return of_mask(node, constant == 0);
        return constant == 0 ? of_zero(node) : of_minus_infinity(node);
    }
  }

  Bounds of_zero(Value node) {
    const auto of = [&](int operand) { return differs(node->operands[operand], 0); };
    switch (node->op) {
      case Op::Neg:
      case Op::Div:
      case Op::Tanh: return of(0);
      case Op::Mul: return both(of(0), of(1));
      case Op::Add:
      case Op::Sub:
      case Op::Max: return either(of(0), of(1));
      case Op::Fma: return either(both(of(0), of(1)), of(2));
      case Op::Exp:
      case Op::Exp2:
      case Op::Sigmoid: return differs(node->operands[0], -HUGE_VAL);
      default: return std::nullopt;
    }
  }

  Bounds of_minus_infinity(Value node) {
    const auto of = [&](int operand) { return differs(node->operands[operand], -HUGE_VAL); };
    if (const auto scaled = match_scaling(node, axis_)) {
      const std::optional<Term> scale = scalar(scaled->second.scale);
      return scale ? provided(*scale > 0, differs(scaled->first, -HUGE_VAL)) : std::nullopt;
    }
    switch (node->op) {
      case Op::Add: return both(of(0), of(1));
      case Op::Sub: return of(0);
      case Op::Fma: return of(2);
      default: return std::nullopt;
    }
  }

  /// Where a mask may be `truth`.
  Bounds of_mask(Value node, bool truth) {
    const std::vector<Value>& operands = node->operands;
    const auto of = [&](int operand) { return differs(operands[operand], truth ? 0 : 1); };
    switch (node->op) {
      case Op::Not: return differs(operands[0], truth ? 1 : 0);
      case Op::And: return (truth ? both : either)(of(0), of(1));
      case Op::Or: return (truth ? either : both)(of(0), of(1));
      case Op::Lt:
      case Op::Le:
      case Op::Gt:
      case Op::Ge: {
        const bool rises = (node->op == Op::Lt || node->op == Op::Le) == truth;
        const bool is_strict = (node->op == Op::Lt || node->op == Op::Gt) == truth;
        return below(operands[rises ? 0 : 1], operands[rises ? 1 : 0], is_strict);
      }
      case Op::Eq:
      case Op::Ne:
        if ((node->op == Op::Eq) == truth)
          return both(below(operands[0], operands[1], false),
                      below(operands[1], operands[0], false));
        return is_everywhere(operands[1], 0) ? differs(operands[0], 0) : std::nullopt;
      default: return std::nullopt;
    }
  }

  /// Where `a` may be less than `b`, or equal to it.
  Bounds below(Value a, Value b, bool is_strict) {
    const bool is_size = plain(a)->op == Op::Abs;
    const std::optional<Ramp> left = ramp_of(is_size ? plain(a)->operands[0] : a);
    const std::optional<Ramp> right = ramp_of(b);
    if (!left || !right) return std::nullopt;
    const auto with_sign = [&](std::int64_t sign) -> Bounds {
      const Ramp excess = (*left * sign) + (*right * -1);
      const Term least = is_strict ? excess.low : excess.low - 1;
      if (std::abs(excess.slope) != 1) return std::nullopt;
      return provided(excess.is_exact, excess.slope > 0 ? Stretch{kEverywhere.begin, -least}
                                                        : Stretch{least + 1, kEverywhere.end});
    };
    return is_size ? both(with_sign(1), with_sign(-1)) : with_sign(1);
  }

  /// The limits keep all of this arithmetic far inside INT64.
  std::optional<Ramp> ramp_of(Value tile, int depth = 0) {
    constexpr int kDeepestRamp = 10;
    constexpr std::int64_t kLargestValue = std::int64_t{1} << 48;
    if (!is_integer(tile->dtype()) || depth == kDeepestRamp) return std::nullopt;
    std::optional<Ramp> ramp = unchecked_ramp_of(plain(tile), depth + 1);
    if (!ramp || std::abs(ramp->slope) > kSteepest) return std::nullopt;
    const std::int64_t most = std::min(limit_of(tile->dtype(), true).integer(), kLargestValue);
    const std::int64_t least = std::max(limit_of(tile->dtype(), false).integer(), -most);
    const Term rise = compose::extent_of(dim_) * ramp->slope;
    ramp->is_exact = ramp->is_exact & (ramp->low >= least - minimum(rise, 0)) &
                     (ramp->high <= most - maximum(rise, 0));
    return ramp;
  }

  std::optional<Ramp> unchecked_ramp_of(Value node, int depth) {
    const Term yes = Term{1}.as(DType::Bool);
    if (const std::optional<Term> number = scalar(node))
      return Ramp{0, number->as(DType::INT64), number->as(DType::INT64), yes};
    const auto of = [&](int operand) { return ramp_of(node->operands[operand], depth); };
    const auto times = [](const std::optional<Ramp>& ramp, std::int64_t factor) {
      return ramp ? std::optional{*ramp * factor} : std::nullopt;
    };
    switch (node->op) {
      case Op::Iota: {
        const Size size = node->shape()[node->attributes.axis];
        if (node->attributes.axis == axis_ && size == dim_) return Ramp{1, 0, 0, yes};
        return Ramp{0, 0, compose::extent_of(size) - 1, yes};
      }
      case Op::Broadcast:
      case Op::Cast: return of(0);
      case Op::Neg: return times(of(0), -1);
      case Op::Add:
      case Op::Sub: {
        const std::optional<Ramp> a = of(0);
        const std::optional<Ramp> b = times(of(1), node->op == Op::Add ? 1 : -1);
        return a && b ? std::optional{*a + *b} : std::nullopt;
      }
      case Op::Mul:
        for (const int side : {0, 1})
          if (const Value factor = plain(node->operands[side]); factor->op == Op::Constant &&
                                                                factor->facts.low >= -kSteepest &&
                                                                factor->facts.low <= kSteepest)
            return times(of(1 - side), factor->facts.low);
        return std::nullopt;
      default: return std::nullopt;
    }
  }

  static constexpr std::int64_t kSteepest = 1 << 10;

  Size dim_;
  Axis axis_;
  const Slicer::Outside& outside_;
  std::map<std::pair<Value, double>, Bounds> known_;
};

}  // namespace

Stretch hull(const Stretch& a, const Stretch& b) {
  return {minimum(a.begin, b.begin), maximum(a.end, b.end)};
}

std::optional<Stretch> find_visible_stretch(const Consumer& term, const Slicer::Outside& outside) {
  const Value tile = term.tile();
  StretchFinder finder{tile->shape()[term.axis], term.axis, outside};
  if (term.combiner() == Op::Max && is_float(tile->dtype())) return finder.differs(tile, -HUGE_VAL);
  const bool ignores_zero =
      term.combiner() == Op::Add || (term.combiner() == Op::Max && tile->dtype() == DType::Bool);
  return ignores_zero ? finder.differs(tile, 0) : std::nullopt;
}

}  // namespace pto::jit::streaming
