// The expressions that statements are made of. Each adds its lines and returns the result.
#pragma once

#include "tests/fuzz/kernels/author.hpp"

namespace pto::fuzz {

DType any_type(Author& a);
DType float_type(Author& a);
DType accumulator_of(DType dtype);
Axis any_axis(Author& a);
/// "row" for an operation along the columns, as the language names them.
const char* prefix_of(Axis axis);
/// A side that makes a tile of fair size with `other`.
Side any_side(Author& a, const Side& other);
bool is_fair(const Author& a, const Side& rows, const Side& cols);

Bounds bounds_of_integers(DType dtype);
/// What holds for the elements of both.
Bounds either(const Bounds& x, const Bounds& y);

Value constant(Author& a, DType dtype, double number);
Value any_constant(Author& a, DType dtype);
/// A constant, a parameter or a computed number, from `low` to `high`.
Value index_between(Author& a, Int low, Int high);
Value full(Author& a, const Value& scalar, const Side& rows, const Side& cols);
Value iota(Author& a, Axis axis, const Side& rows, const Side& cols);

/// An element-wise operation. It does nothing to keep a product exact.
Value apply(Author& a, Op op, std::vector<Value> operands);
Value apply(Author& a, Op op, const Value& x, double number);
Value cast(Author& a, const Value& x, DType dtype);
Value reduce(Author& a, Op combiner, Axis axis, const Value& x);
/// The sum of all valid elements, as a float in a tile.
Value total_of(Author& a, const Value& x);
Value item(Author& a, const Value& x);
Value expand(Author& a, Value vector, Axis axis, const Side& side);
Value fillpad(Author& a, const Value& x, const Value& fill);
Value padded(Author& a, const Value& x);
Value transpose(Author& a, const Value& x);
Value frozen(Author& a, const Value& x);
/// `x`, nearly always with a valid region that agrees with that of `model`.
Value agreeing(Author& a, const Value& x, const Value& model);

/// `x`, with floats brought to quarters of at most `magnitude`. Infinities and NaN may remain.
/// A smooth kernel is free to round, and is left as it is.
Value tame(Author& a, const Value& x, double magnitude = 8);
Value tame_and_finite(Author& a, const Value& x, double magnitude = 8);
/// `x`, such that any sum of `count` of its elements is exact.
Value summable(Author& a, const Value& x, Int count);
/// `x` with nothing in its bits that a device may choose.
Value with_defined_bits(Author& a, const Value& x);

/// A tile from earlier, or else a new one.
Value any_tile(Author& a, const Author::Filter& filter = {});
Value float_tile(Author& a);
Value tile_of(Author& a, DType dtype, const Side& rows, const Side& cols);
Value any_scalar(Author& a, DType dtype);
Value condition(Author& a);
/// Something that `x` can be combined with: a tile, a repeated vector or a scalar.
Value partner(Author& a, const Value& x);
/// Scattered integers from 0 to `count - 1`.
Value indices(Author& a, const Side& rows, const Side& cols, Int count);

}  // namespace pto::fuzz
