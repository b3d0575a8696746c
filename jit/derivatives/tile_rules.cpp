#include "jit/derivatives/tile_rules.hpp"

#include "jit/composites/scans.hpp"

namespace pto::jit {
namespace {

using compose::add_node;
using compose::Box;
using compose::extent_of;
using compose::Extents;
using compose::Ragged;

Term operand(Value node, int position) { return Term::of(node->operands[position]); }

Extents strides_of(Value access) {
  return {Term::of(stride_of(access, Axis::Rows)), Term::of(stride_of(access, Axis::Cols))};
}

Term nothing_like(const Term& tile, const Shape& shape) {
  return Term{0}.as(tile.dtype()).repeated_to(shape);
}

/// No division is involved, so this holds at every order where elements are zero.
Term product_of_others(const Ragged& tile, Axis axis) {
  const Term wide = tile.all.as(derivative_type(tile.dtype()));
  const auto of_those = [&](bool after) {
    return shifted(running(Op::Mul, wide, axis, tile.counts[axis], after), axis, tile.counts[axis],
                   after ? -1 : 1, 1);
  };
  return of_those(false) * of_those(true);
}

/// The other factor is a derivative, for which FP8 has too little range. BF16 holds every FP8.
Term factor_of(Value product, int position) {
  const Term factor = operand(product, position);
  return is_fp8(factor.dtype()) ? factor.as(DType::BF16) : factor;
}

/// A tangent as a factor of a product. One that is just loaded stays so, for a matrix unit to
/// fetch.
Term as_factor(const Linear& tangent, const Term& primal) {
  const Term value = tangent.value();
  const Value tile =
      value.value()->op == Op::Transpose ? value.value()->operands[0] : value.value();
  return tile->op == Op::LoadTile && tile->dtype() == primal.dtype()
             ? value
             : shaped_like(Linear{value}, primal);
}

/// `factor`, with zeros in the lines that meet only zeros of `partner`, whose sum runs along
/// `axis`.
Term without_idle_lines(Term factor, const Linear& partner, Axis axis) {
  for (const Linear::Condition& condition : partner.conditions())
    if (!condition.is_window() && condition.holds.shape()[other(axis)].is_one() &&
        !condition.holds.value()->is_scalar())
      factor = where(Linear{condition.holds}.transposed().value(), factor, 0);
  return factor;
}

Term multiplied(const Term& left, const Term& right, const Term& start) {
  return add_node(Op::MatMul, start.value()->type, {left, right, start});
}

/// The elements of `shape` that a rectangle came from take it back.
Linear put_back(Value gather, const Linear& cotangent) {
  const Shape shape = payload_of(gather)->shape();
  const Box window = box_of(window_of(gather));
  const Term width = extent_of(shape.cols);
  const Term first = Term::of(offset_of(gather)) + (window.begin.rows * width) + window.begin.cols;
  const Extents corner = {first / width, first % width};
  Box box;
  Term offset = 0;
  const Extents strides = compose::dense_strides(gather->shape());
  for (const Axis axis : kAxes) {
    box.begin[axis] = clamp(corner[axis], extent_of(shape[axis]));
    box.end[axis] =
        clamp(corner[axis] + window.end[axis] - window.begin[axis], extent_of(shape[axis]));
    offset = offset + ((window.begin[axis] - corner[axis]) * strides[axis]);
  }
  return cotangent
      .moved([&](const Term& tile) {
        return gathered(tile, shape, box, offset, strides, Picks::Rectangle);
      })
      .within(box);
}

/// For a Gather of one element, or of one from each row.
Linear one_hot(Value gather, const Linear& cotangent) {
  const Shape shape = payload_of(gather)->shape();
  Linear result = cotangent.within(box_of(window_of(gather))).repeated_to(shape);
  Term col = Term::of(offset_of(gather));
  const auto keep = [&](Axis axis, const Term& position) {
    result = result.only_where(compose::positions(shape, axis) == position.as(DType::INT32));
  };
  if (gather->attributes.picks != Picks::InRow && !shape.rows.is_one()) {
    keep(Axis::Rows, col / extent_of(shape.cols));
    col = col % extent_of(shape.cols);
  }
  keep(Axis::Cols, col);
  return result;
}

/// `source` scattered as `access` says into `target`.
Term scattered_as(Value access, const Term& target, const Term& source, bool adds) {
  return scattered(target, source, box_of(window_of(access)), Term::of(offset_of(access)),
                   strides_of(access), adds);
}

/// A Bool tile is a support, which is true wherever any element lands that is true.
Term added_as(Value access, const Shape& shape, const Term& source, bool may_meet) {
  const bool is_support = source.dtype() == DType::Bool;
  const Term wide = source.as(is_support ? DType::INT32 : derivative_type(source.dtype()));
  const Term sum = scattered_as(access, nothing_like(wide, shape), wide, may_meet);
  return is_support ? sum != 0 : sum;
}

}  // namespace

Linear times_reduction_partials(Value node, const Linear& linear) {
  const Axis axis = node->attributes.axis;
  const Ragged tile{operand(node, 0)};
  if (node->attributes.combiner == Op::Add) return linear;
  if (node->attributes.combiner == Op::Mul) return linear * product_of_others(tile, axis);

  // Equal extremes share evenly. One that is NaN equals none, and makes them all NaN.
  const Term extreme = everywhere(Term::of(node));
  const DType dtype = derivative_type(node->dtype());
  const Term is_extreme =
      !(node->attributes.combiner == Op::Max ? tile.all < extreme : extreme < tile.all);
  const Term ties =
      Linear{is_extreme.as(dtype)}.within(axis, 0, tile.counts[axis]).summed(axis).value();
  return linear.only_where(is_extreme) * where(extreme == extreme, 1 / ties, extreme.as(dtype));
}

Linear product_tangent(Value node, std::span<const Derivative> tangents) {
  const Term left = factor_of(node, 0);
  const Term right = factor_of(node, 1);
  Term sum = dense(tangents[2], node->type);
  if (const Derivative& tangent = tangents[0])
    sum =
        multiplied(as_factor(*tangent, left), without_idle_lines(right, *tangent, Axis::Cols), sum);
  if (const Derivative& tangent = tangents[1])
    sum =
        multiplied(without_idle_lines(left, *tangent, Axis::Rows), as_factor(*tangent, right), sum);
  return Linear{sum};
}

Linear product_cotangent(Value node, int factor, const Linear& cotangent) {
  const bool is_left = factor == 0;
  const Axis summed = is_left ? Axis::Cols : Axis::Rows;
  const Term partner = factor_of(node, 1 - factor);
  const Term across = without_idle_lines(Linear{partner}.transposed().value(), cotangent, summed);
  const Term given = shaped_like(cotangent, Term::of(node)).as(partner.dtype());
  const Term start = dense(std::nullopt, {node->dtype(), node->operands[factor]->shape()});
  const Term product =
      is_left ? multiplied(given, across, start) : multiplied(across, given, start);

  Linear result{everywhere(product)};
  for (const Linear::Condition& condition : cotangent.conditions())
    if (condition.holds.shape()[summed].is_one()) result = result.only_where(condition.holds);
  return result.within({Ragged{product}.counts});
}

Value sort_as_gather(Value sort) {
  const Term tile = operand(sort, 0);
  const Shape& shape = sort->shape();
  const Term cols = add_node(Op::Sort, {DType::INT32, shape}, {tile, operand(sort, 1)}, {1});
  const Box found{{extent_of(shape.rows), minimum(operand(sort, 1), extent_of(shape.cols))}};
  return gathered(tile, shape, found, cols, {extent_of(tile.shape().cols), 0}, Picks::InRow)
      .value();
}

Linear gather_tangent(Value node, const Linear& tangent) {
  const Box window = box_of(window_of(node));
  return tangent.moved([&](const Term& tile) {
    return gathered(tile, node->shape(), window, Term::of(offset_of(node)), strides_of(node),
                    node->attributes.picks);
  });
}

Linear gather_cotangent(Value node, const Linear& cotangent) {
  const Picks picks = node->attributes.picks;
  if (picks == Picks::Rectangle) return put_back(node, cotangent);
  if (picks == Picks::InRow ? node->shape().cols.is_one() : node->is_scalar())
    return one_hot(node, cotangent);
  // A condition that always holds marks the elements that nothing was taken from.
  return cotangent.only_where(Term{1}.as(DType::Bool)).moved([&](const Term& tile) {
    return added_as(node, payload_of(node)->shape(), tile, picks != Picks::Distinct);
  });
}

Linear scatter_tangent(Value node, const Derivative& of_source, const Derivative& of_target) {
  const Shape& shape = node->shape();
  if (node->attributes.adds) {
    Derivative sum = of_target;
    if (of_source)
      add_to(sum, of_source->only_where(Term{1}.as(DType::Bool)).moved([&](const Term& tile) {
        return added_as(node, shape, tile, true);
      }));
    return *sum;
  }
  const auto support = [](const Derivative& tangent, const Shape& of) {
    return (tangent ? tangent->support() : Term{0}.as(DType::Bool)).repeated_to(of);
  };
  const DType dtype = derivative_type(node->dtype());
  const Shape& source = payload_of(node)->shape();
  const Term elements = scattered_as(node, dense(of_target, {dtype, shape}),
                                     dense(of_source, {dtype, source}), false);
  if (of_source && of_target && of_source->conditions().empty() && of_target->conditions().empty())
    return Linear{elements};
  return Linear{
      elements,
      {{scattered_as(node, support(of_target, shape), support(of_source, source), false), true}}};
}

Linear scatter_source_cotangent(Value node, const Linear& cotangent) {
  const Shape shape = payload_of(node)->shape();
  const Box window = box_of(window_of(node));
  const Term offset = Term::of(offset_of(node));
  const auto taken_back = [&](const Term& tile) {
    return gathered(tile, shape, window, maximum(offset, 0), strides_of(node), Picks::Anywhere);
  };
  Linear result = cotangent.moved(taken_back).within(window).only_where(offset >= 0);
  if (node->attributes.adds) return result;

  // Of the elements that meet, only the one that stays counts.
  const Term numbers =
      ((compose::positions(shape, Axis::Rows).as(DType::INT64) * extent_of(shape.cols)) +
       compose::positions(shape, Axis::Cols))
          .repeated_to(shape);
  return result.only_where(taken_back(scattered_as(node, nothing_like(numbers, node->shape()),
                                                   numbers, false)) == numbers);
}

Linear scatter_target_cotangent(Value node, const Linear& cotangent) {
  if (node->attributes.adds) return cotangent;
  const Term is_taken = Term{1}.as(DType::Bool).repeated_to(payload_of(node)->shape());
  return cotangent.only_where(
      !scattered_as(node, nothing_like(is_taken, node->shape()), is_taken, false));
}

}  // namespace pto::jit
