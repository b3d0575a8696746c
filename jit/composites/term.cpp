#include "jit/composites/term.hpp"

namespace pto::detail::compose {
namespace {

thread_local jit::Builder* builder_of_pass = nullptr;

DType common_type(std::span<const Term> operands) {
  std::optional<DType> widest;
  for (const Term& operand : operands)
    if (!operand.is_literal() && (!widest || bytes_of(operand.dtype()) > bytes_of(*widest)))
      widest = operand.dtype();
  return widest.value_or(DType::INT64);
}

}  // namespace

Tracer& tracer() { return *Tracer::current(); }

jit::Builder& builder() {
  return builder_of_pass != nullptr ? *builder_of_pass : tracer().builder();
}

Composing::Composing(jit::Builder& target) : outer_(std::exchange(builder_of_pass, &target)) {}
Composing::~Composing() { builder_of_pass = outer_; }

Term::Term(ValueId id) : value_(tracer().resolve(id)) {}

Term Term::of(jit::Value value) {
  Term term;
  term.value_ = value;
  return term;
}

jit::Value Term::value() const { return is_literal() ? builder().integer(literal_) : value_; }
ValueId Term::id() const { return tracer().handle(value()); }

Term Term::as(DType dtype) const {
  return of(is_literal() ? builder().integer(literal_, dtype) : builder().cast(value_, dtype));
}

Term Term::bits_as(DType dtype) const { return of(builder().cast(value(), dtype, Op::Bitcast)); }

Term Term::repeated_to(const Shape& shape) const {
  Term result = *this;
  for (const Axis axis : kAxes)
    if (result.shape()[axis] != shape[axis])
      result = add_node(Op::Broadcast, {dtype(), with_extent(result.shape(), axis, shape[axis])},
                        {result}, {.axis = axis});
  return result;
}

Term add_node(Op op, const jit::Type& type, const std::vector<Term>& operands,
              jit::Attributes attributes) {
  jit::Node node{op, type, {}, std::move(attributes)};
  for (const Term& operand : operands) node.operands.push_back(operand.value());
  return Term::of(builder().add(std::move(node)));
}

Term apply(Op op, std::vector<Term> operands) {
  const auto adapted = std::span{operands}.subspan(op == Op::Select ? 1 : 0);
  const DType dtype = common_type(adapted);
  for (Term& operand : adapted) operand = operand.as(dtype);
  Shape shape;
  for (const Term& operand : operands) shape = joined(shape, operand.shape());
  std::vector<jit::Value> values;
  values.reserve(operands.size());
  for (const Term& operand : operands)
    values.push_back((is_scalar(operand.shape()) ? operand : operand.repeated_to(shape)).value());
  return Term::of(builder().apply(op, std::move(values)));
}

Term where(const Term& mask, const Term& a, const Term& b) {
  return apply(Op::Select, {mask, a, b});
}

Term constant(DType dtype, jit::Number number) {
  return Term::of(builder().constant(dtype, number));
}
Term real(DType dtype, double value) { return Term::of(builder().real(dtype, value)); }
Term extent_of(Size size) { return Term::of(builder().extent(size)); }

Term positions(const Shape& shape, Axis axis) {
  return Term::of(builder().iota(axis, with_extent(shape, jit::other(axis), {})));
}

/// The exponent of count - 1 as a float, which holds it exactly.
Term ceil_log2(const Term& count) {
  return maximum((maximum(count - 1, 0).as(DType::FP64).bits_as(DType::INT64) >> 52) - 1022, 0);
}

void require(const Term& condition, std::string text, const std::vector<Term>& shown) {
  std::vector<jit::Value> values;
  values.reserve(shown.size());
  for (const Term& term : shown) values.push_back(term.as(DType::INT64).value());
  builder().check(condition.as(DType::Bool).value(), std::move(text), values);
}

void repeat(const Term& count, const std::function<void(const Term&)>& body) {
  builder().repeat(count.value(), [&](jit::Value counter) { body(Term::of(counter)); });
}

Term with_tangent(const Term& value, const Term& input,
                  const std::function<Term(const Term&)>& rule) {
  if (!is_float(value.dtype()) || !is_float(input.dtype())) return value;
  jit::Node node{
      Op::WithJvp, {}, {add_node(Op::Frozen, value.value()->type, {value}).value(), input.value()}};
  builder().open_region();
  const Term tangent = rule(Term::of(builder().add_parameter({Op::Carried, input.value()->type})));
  node.regions.push_back(builder().close_region({tangent.value()}));
  return Term::of(builder().add(std::move(node))->results[0]);
}

Carried::Carried(const Term& initial)
    : variable_(builder_of_pass != nullptr
                    ? builder().add_variable(initial.value()->type)
                    : static_cast<int>(tracer().declare(initial.value()->type).index)) {
  set(initial);
}

Term Carried::get() const { return Term::of(builder().get(variable_)); }
void Carried::set(const Term& value) const { builder().set(variable_, value.value()); }

}  // namespace pto::detail::compose
