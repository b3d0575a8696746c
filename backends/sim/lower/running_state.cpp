#include "backends/sim/lower/running_state.hpp"

#include <cmath>

#include "jit/ir/scan.hpp"

namespace pto::jit::sim {
namespace {

/// A single row's state would be a scalar, and the scalar pipe would have to wait for each chunk
/// before it could ask for the next. So it is repeated across a block of Vec.
Shape state_for(const Shape& chunk) {
  constexpr std::int64_t kBlock = 8;
  return {chunk.rows, {chunk.rows.is_one() ? kBlock : 1}};
}

}  // namespace

RunningMaximum::RunningMaximum(Builder& out, const Type& chunk)
    : out_(&out), state_{chunk.dtype, state_for(chunk.shape)}, maximum_(start(-HUGE_VAL)) {}

int RunningMaximum::start(double value) {
  const int variable = out_->add_variable(state_);
  out_->set(variable, out_->broadcast(out_->real(state_.dtype, value), state_.shape));
  return variable;
}

int RunningMaximum::start_sum() { return start(0); }

Value RunningMaximum::per_row(Value state) { return out_->reduce(Op::Max, Axis::Cols, state); }

Value RunningMaximum::take(Value chunk, const Shape& shape) {
  Builder& out = *out_;
  const Value zero = out.real(state_.dtype, 0);
  const auto is_lowest = [&](Value value) {
    return out.apply(Op::Eq, {value, out.real(state_.dtype, -HUGE_VAL)});
  };
  const Value before = out.get(maximum_);
  const Value now = out.apply(Op::Max, {before, out.reduce(Op::Max, Axis::Cols, chunk)});
  shrinkage_ = out.select(out.apply(Op::Or, {is_lowest(before), out.apply(Op::Eq, {before, now})}),
                          zero, out.apply(Op::Sub, {before, now}));
  out.set(maximum_, now);
  return out.broadcast(per_row(out.select(is_lowest(now), zero, now)), shape);
}

void RunningMaximum::add_to(int sum, Value terms, Value rate) {
  Builder& out = *out_;
  const Value factor = out.apply(Op::Exp, {out.apply(Op::Mul, {shrinkage_, rate})});
  const Value part = out.reduce(Op::Add, Axis::Cols, terms);
  out.set(sum, out.apply(Op::Add, {out.apply(Op::Mul, {out.get(sum), factor}), part}));
}

ScanCarry::ScanCarry(Builder& out, Value scan, const Shape& chunk) : out_(&out), scan_(scan) {
  const Shape shape = with_extent(chunk, scan->attributes.axis, {});
  for (const Value tile : tiles_of(scan)) {
    variables_.push_back(out.add_variable({tile->dtype(), shape}));
    out.set(variables_.back(), out.broadcast(out.integer(0, tile->dtype()), shape));
  }
}

Value ScanCarry::last_of(Value tile) {
  Builder& out = *out_;
  const Axis axis = scan_->attributes.axis;
  const Shape shape = with_extent(tile->shape(), axis, {});
  const PerAxis<std::int64_t> strides = {tile->shape().cols.number, 1};
  const std::int64_t place = scan_->attributes.reversed ? 0 : tile->shape()[axis].number - 1;
  const Value zero = out.integer(0);
  return out.add(
      {Op::Gather,
       {tile->dtype(), shape},
       {zero, out.extent(shape.rows), zero, out.extent(shape.cols), tile,
        out.integer(place * strides[axis]), out.integer(strides.rows), out.integer(strides.cols)}});
}

std::vector<Value> ScanCarry::scan(Node chunk, Value origin,
                                   const std::function<Value(Value)>& mapped) {
  Builder& out = *out_;
  const Shape shape = chunk.shape();
  const Value length = out.extent(shape[chunk.attributes.axis]);
  const Value remaining = out.apply(Op::Sub, {count_of(&chunk), origin});
  chunk.operands[0] = out.apply(Op::Max, {out.apply(Op::Min, {remaining, length}), out.integer(0)});

  std::vector<Value> earlier, results;
  for (const int variable : variables_) {
    earlier.push_back(out.broadcast(out.get(variable), shape));
    chunk.type.dtype = earlier.back()->dtype();
    chunk.attributes.index = static_cast<int>(results.size());
    results.push_back(out.add(chunk));
  }
  const std::vector<Value> combined =
      combine(scan_, earlier, results, mapped, [&](Value node, const std::vector<Value>& operands) {
        return out.add({node->op, {node->dtype(), shape}, operands, node->attributes});
      });
  const Value has_carry = chunk.attributes.reversed ? out.apply(Op::Lt, {length, remaining})
                                                    : out.apply(Op::Lt, {out.integer(0), origin});
  for (std::size_t k = 0; k < results.size(); ++k)
    results[k] = out.select(has_carry, combined[k], results[k]);
  for (std::size_t k = 0; k < results.size(); ++k) out.set(variables_[k], last_of(results[k]));
  return results;
}

}  // namespace pto::jit::sim
