#include "jit/derivatives/linear.hpp"

#include <algorithm>
#include <cmath>

#include "jit/ir/faults.hpp"

namespace pto::jit {
namespace {

using Conditions = std::vector<Linear::Condition>;

Term truth(bool holds) { return Term{holds ? 1 : 0}.as(DType::Bool); }

Term all_of(const Conditions& conditions) {
  if (conditions.empty()) return truth(true);
  Term all = conditions[0].holds;
  for (const Linear::Condition& condition : std::span{conditions}.subspan(1))
    all = all & condition.holds;
  return all;
}

/// Takes those that are `chosen` out of `conditions`.
template <class Chosen>
Conditions extract(Conditions& conditions, const Chosen& chosen) {
  Conditions taken;
  std::ranges::copy_if(conditions, std::back_inserter(taken), chosen);
  std::erase_if(conditions, chosen);
  return taken;
}

Term zero_unless(const Linear::Condition& condition, const Term& elements) {
  if (condition.is_applied) return elements;
  if (!condition.is_window()) return where(condition.holds, elements, 0);
  const Axis axis = inner_axis(condition.holds.shape());
  const compose::Box line = box_of(window_of(condition.holds.value()));
  compose::Box box{compose::extents_of(elements.shape())};
  box.begin[axis] = line.begin[axis];
  box.end[axis] = line.end[axis];
  return masked(elements, box, 0);
}

/// Whether some element along `axis` meets the condition. An axis of no elements counts as whole.
Term holds_somewhere(const Conditions& conditions, Axis axis) {
  if (!std::ranges::all_of(conditions, &Linear::Condition::is_window))
    return reduced(Op::Max, axis, all_of(conditions));
  Term somewhere = truth(true);
  for (const Linear::Condition& condition : conditions) {
    const compose::Box box = box_of(window_of(condition.holds.value()));
    const Term length = box.end[axis] - box.begin[axis];
    somewhere =
        somewhere & ((length > 0) | (length == compose::extent_of(condition.holds.shape()[axis])));
  }
  return somewhere;
}

bool is_finite_constant(Value value) {
  while (value->op == Op::Broadcast || value->op == Op::SetValid) value = value->operands[0];
  return value->op == Op::Constant && std::isfinite(value->attributes.constant.real());
}

Term flipped(const Term& tile) {
  const Shape shape = tile.shape();
  return compose::add_node(Op::Transpose, {tile.dtype(), {shape.cols, shape.rows}}, {tile});
}

}  // namespace

Term everywhere(const Term& tile) { return with_region(tile, {kUnbounded, kUnbounded}); }

compose::Box box_of(const Window& window) {
  return {{Term::of(window.rows.end), Term::of(window.cols.end)},
          {Term::of(window.rows.begin), Term::of(window.cols.begin)}};
}

bool Linear::Condition::is_window() const { return holds.value()->op == Op::Mask; }

Linear::Linear(Term elements, std::vector<Condition> conditions)
    : elements_(elements), conditions_(std::move(conditions)) {}

Term Linear::value() const {
  Term result = elements_;
  for (const Condition& condition : conditions_) result = zero_unless(condition, result);
  return result;
}

Term Linear::support() const { return all_of(conditions_); }

Linear Linear::only_where(const Term& mask) const {
  Linear result = repeated_to(joined(shape(), mask.shape()));
  // Every later step looks at each condition, so a long list is made one.
  constexpr std::size_t kMostConditions = 8;
  if (conditions_.size() >= kMostConditions) result = Linear{result.value(), {{support(), true}}};
  result.conditions_.push_back({everywhere(mask)});
  return result;
}

Linear Linear::within(Axis axis, const Term& begin, const Term& end, bool is_applied) const {
  const Size size = shape()[axis];
  if (is_constant(begin.value(), 0) && equals_extent(end.value(), size)) return *this;
  Linear result = *this;
  if (size.is_one()) {
    result.conditions_.push_back({begin < end, is_applied});
    return result;
  }
  const Shape line = with_extent({}, axis, size);
  compose::Box box{compose::extents_of(line)};
  box.begin[axis] = begin;
  box.end[axis] = end;
  result.conditions_.push_back({inside(line, box), is_applied});
  return result;
}

Linear Linear::within(const compose::Box& box, bool is_applied) const {
  return within(Axis::Rows, box.begin.rows, box.end.rows, is_applied)
      .within(Axis::Cols, box.begin.cols, box.end.cols, is_applied);
}

Linear Linear::times_finite(const Term& factor) const {
  return Linear{wide() * factor, conditions_};
}

Linear Linear::with_factor(const Term& product) const {
  Linear result{product, conditions_};
  for (Condition& condition : result.conditions_) condition.is_applied = false;
  return result;
}

Linear operator*(const Linear& linear, const Term& factor) {
  return is_finite_constant(factor.value()) ? linear.times_finite(factor)
                                            : linear.with_factor(linear.wide() * factor);
}

Linear operator/(const Linear& linear, const Term& divisor) {
  return linear.with_factor(linear.wide() / divisor);
}

Linear operator-(const Linear& linear) { return Linear{-linear.wide(), linear.conditions_}; }

Linear operator+(const Linear& a, const Linear& b) {
  const Shape shape = joined(a.shape(), b.shape());
  Linear left = a.repeated_to(shape);
  Linear right = b.repeated_to(shape);
  Conditions shared;
  std::erase_if(left.conditions_, [&](const Linear::Condition& condition) {
    const Conditions same = extract(right.conditions_, [&](const Linear::Condition& other) {
      return other.holds.value() == condition.holds.value();
    });
    if (!same.empty())
      shared.push_back({condition.holds, condition.is_applied && same[0].is_applied});
    return !same.empty();
  });
  if (!left.conditions_.empty() && !right.conditions_.empty())
    shared.push_back({left.support() | right.support(), true});
  return Linear{Linear{left.value()}.wide() + right.value(), shared};
}

Linear Linear::converted(DType dtype) const {
  const DType wanted = derivative_type(dtype);
  return wanted == derivative_type(elements_.dtype()) ? *this
                                                      : Linear{elements_.as(wanted), conditions_};
}

Linear Linear::valid_everywhere() const { return Linear{everywhere(elements_), conditions_}; }

Linear Linear::repeated_to(const Shape& shape) const {
  return Linear{elements_.repeated_to(shape), conditions_};
}

Linear Linear::transposed() const {
  Linear result{flipped(elements_)};
  for (const Condition& condition : conditions_) {
    if (!condition.is_window()) {
      result.conditions_.push_back({flipped(condition.holds), condition.is_applied});
      continue;
    }
    const Axis axis = inner_axis(condition.holds.shape());
    const compose::Box box = box_of(window_of(condition.holds.value()));
    result = result.within(other(axis), box.begin[axis], box.end[axis], condition.is_applied);
  }
  return result;
}

Linear Linear::summed(Axis axis) const {
  if (shape()[axis].is_one()) return valid_everywhere();
  Conditions kept = conditions_;
  const Conditions varying = extract(
      kept, [&](const Condition& condition) { return !condition.holds.shape()[axis].is_one(); });
  if (!varying.empty()) kept.push_back({holds_somewhere(varying, axis), true});
  return Linear{reduced(Op::Add, axis, Linear{everywhere(wide()), varying}.value()), kept};
}

Linear Linear::summed_to(const Shape& shape) const {
  Linear result = *this;
  for (const Axis axis : {Axis::Cols, Axis::Rows})
    if (shape[axis].is_one()) result = result.summed(axis);
  return result;
}

Term dense(const Derivative& derivative, const Type& type) {
  const Term elements = derivative ? everywhere(derivative->value()) : Term{0};
  return elements.as(type.dtype).repeated_to(type.shape);
}

Term shaped_like(const Derivative& derivative, const Term& primal) {
  return with_region(dense(derivative, primal.value()->type), compose::Ragged{primal}.region);
}

Slot::Slot(const Type& type)
    : type_{derivative_type(type.dtype), type.shape},
      elements_(dense(std::nullopt, type_)),
      support_(truth(false).repeated_to(type.shape)) {}

void Slot::set(const Derivative& derivative) {
  elements_.set(dense(derivative, type_));
  support_.set((derivative ? derivative->support() : truth(false)).repeated_to(type_.shape));
  has_terms_ |= derivative.has_value();
  is_partial_ |= !derivative || !derivative->conditions().empty();
}

void Slot::add(const Linear& term) {
  elements_.set(elements_.get() + dense(term, type_));
  support_.set(support_.get() | term.support());
  has_terms_ = true;
  is_partial_ |= !term.conditions().empty();
}

Linear Slot::get(bool with_support) const {
  return Linear{elements_.get(), with_support ? Conditions{{support_.get(), true}} : Conditions{}};
}

}  // namespace pto::jit
