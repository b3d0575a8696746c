// The recorder's variables, constants and computations.
#include <algorithm>
#include <cmath>

#include "jit/trace/lost_numbers.hpp"
#include "jit/trace/tracer.hpp"

namespace pto::detail::record {
namespace {

using namespace jit;

Value fits(Builder& builder, Value scalar, DType dtype) {
  const Value wide = builder.cast(scalar, DType::INT64);
  return builder.apply(Op::Eq, {builder.cast(builder.cast(scalar, dtype), DType::INT64), wide});
}

bool always_fits(DType from, DType to) { return from == to || bytes_of(from) < bytes_of(to); }

Value narrowed(Builder& builder, Value scalar, DType dtype) {
  if (!always_fits(scalar->dtype(), dtype))
    builder.check(fits(builder, scalar, dtype),
                  fmt::format("the value {{}} does not fit {}; cast<{}> it if it should wrap",
                              name_of(dtype), name_of(dtype)),
                  {builder.cast(scalar, DType::INT64)});
  return builder.cast(scalar, dtype);
}

/// A scalar outside the tile's type compares with every element as it does with zero.
Value compare_with_wider(Builder& builder, Op op, const std::vector<Value>& operands, DType dtype) {
  std::vector<Value> near;
  std::vector<Value> far;
  Value in_range = nullptr;
  for (const Value operand : operands) {
    const bool is_wider = operand->dtype() != dtype;
    if (is_wider) in_range = fits(builder, operand, dtype);
    near.push_back(builder.cast(operand, dtype));
    far.push_back(is_wider ? builder.cast(operand, DType::INT64) : builder.integer(0));
  }
  if (op == Op::Eq) return builder.apply(Op::And, {in_range, builder.apply(op, near)});
  return builder.select(in_range, builder.apply(op, near), builder.apply(op, far));
}

}  // namespace

VariableId declare(DType dtype, const Extent& rows, const Extent& cols, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  return tracer.declare({dtype, tracer.tile_shape(tracer.resolve(rows), tracer.resolve(cols))});
}

ValueId get(VariableId variable, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  return tracer.handle(tracer.get(variable));
}

void set(VariableId variable, ValueId value, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  tracer.set(variable, tracer.resolve(value));
}

bool is_carried(VariableId variable) noexcept {
  const Tracer* tracer = Tracer::current();
  return tracer != nullptr && tracer->is_carried(variable);
}

void retire(VariableId variable) noexcept {
  if (Tracer* tracer = Tracer::current()) tracer->retire(variable);
}

ValueId scalar_parameter(int parameter) {
  Tracer& tracer = Tracer::at({});
  const Parameter& declared = tracer.signature().parameters[parameter];
  return tracer.handle(tracer.builder().argument(declared.word, declared.dtype));
}

ValueId size(const Extent& extent, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  return tracer.handle(tracer.builder().extent(tracer.resolve(extent)));
}

void fix_size(const Extent& extent, std::int64_t number, const Site& site) {
  Tracer::at(site).fix_size(extent, number);
}

ValueId constant(const Literal& literal, DType dtype, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  if (is_float(dtype)) return tracer.handle(float_constant(tracer.builder(), literal, dtype));
  const std::optional<Number> number = from_literal(literal, dtype);
  if (!number)
    tracer.fail("the number {} does not fit {}", jit::to_string(literal), name_of(dtype));
  return tracer.handle(tracer.builder().constant(dtype, *number));
}

ValueId bit_pattern(const Literal& literal, DType dtype, const Site& site) {
  const bool is_unsigned =
      is_integer(dtype) && literal.real >= 0 &&
      (dtype == DType::INT64 || literal.real < std::ldexp(1, 8 * bytes_of(dtype)));
  if (!is_unsigned) return constant(literal, dtype, site);
  Tracer& tracer = Tracer::at(site);
  return tracer.handle(tracer.builder().integer(literal.integer, dtype));
}

ValueId limit(bool positive, DType dtype, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  return tracer.handle(tracer.builder().constant(dtype, limit_of(dtype, positive)));
}

ValueId adopt(ValueId scalar, DType dtype, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  return tracer.handle(narrowed(tracer.builder(), tracer.resolve(scalar), dtype));
}

ValueId elementwise(Op op, DType dtype, std::initializer_list<ValueId> operands, const Site& site,
                    Tie tie) {
  Tracer& tracer = Tracer::at(site);
  Builder& builder = tracer.builder();
  std::vector<Value> values;
  for (const ValueId operand : operands) values.push_back(tracer.resolve(operand));
  if (op == Op::Cast || op == Op::Bitcast) return tracer.handle(builder.cast(values[0], dtype, op));

  const auto too_wide = [&](Value value) { return !always_fits(value->dtype(), dtype); };
  if (info(op).yields == Yields::Boolean && std::ranges::any_of(values, too_wide))
    return tracer.handle(compare_with_wider(builder, op, values, dtype));
  // These give the same low bits whether a scalar is narrowed before or after.
  const bool wraps = op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::And ||
                     op == Op::Or || op == Op::Xor;
  for (Value& value : std::span{values}.subspan(op == Op::Select ? 1 : 0))
    value = wraps ? builder.cast(value, dtype) : narrowed(builder, value, dtype);
  return tracer.handle(builder.apply(op, values, {.tie = tie}));
}

ValueId iota(Axis axis, const Extent& rows, const Extent& cols, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  return tracer.handle(
      tracer.builder().iota(axis, tracer.tile_shape(tracer.resolve(rows), tracer.resolve(cols))));
}

ValueId broadcast(ValueId value, Axis axis, const Extent& extent, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  const Value source = tracer.resolve(value);
  const Type type{source->dtype(), with_extent(source->shape(), axis, tracer.resolve(extent))};
  return tracer.handle(tracer.builder().add({Op::Broadcast, type, {source}, {.axis = axis}}));
}

ValueId reduce(Op combiner, Axis axis, ValueId tile, std::optional<ValueId> scratch,
               const Site& site) {
  Tracer& tracer = Tracer::at(site);
  return tracer.handle(tracer.builder().reduce(combiner, axis, tracer.resolve(tile),
                                               scratch ? tracer.resolve(*scratch) : nullptr));
}

ValueId matmul(ValueId left, ValueId right, ValueId start, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  const Value sum = tracer.resolve(start);
  return tracer.handle(tracer.builder().add(
      {Op::MatMul, sum->type, {tracer.resolve(left), tracer.resolve(right), sum}}));
}

ValueId place(Op op, ValueId tile, MemorySpace space, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  const Value source = tracer.resolve(tile);
  return tracer.handle(tracer.builder().add({op, source->type, {source}, {.memory = space}}));
}

ValueId fillpad(ValueId tile, ValueId fill, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  const Value source = tracer.resolve(tile);
  return tracer.handle(
      tracer.builder().add({Op::FillPad, source->type, {source, tracer.resolve(fill)}}));
}

ValueId transpose(ValueId tile, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  const Value source = tracer.resolve(tile);
  const Type type{source->dtype(), {source->shape().cols, source->shape().rows}};
  return tracer.handle(tracer.builder().add({Op::Transpose, type, {source}}));
}

ValueId item(ValueId tile, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  const Value source = tracer.resolve(tile);
  return tracer.handle(tracer.builder().add({Op::Item, source->type, {source}}));
}

}  // namespace pto::detail::record
