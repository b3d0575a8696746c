#include "backends/cpu/emit/matrix/products.hpp"

#include <algorithm>
#include <utility>

#include "backends/cpu/emit/matrix/lookahead.hpp"

namespace pto::jit::cpu {
namespace {

/// A batch of this many rows of a left factor stays in a cache until it has been used.
constexpr std::int64_t kBatchRows = 96;

Interval intersection(Code& code, const Interval& a, const Interval& b) {
  const Lanes begin = code.maximum(a.begin, b.begin);
  return {begin, code.maximum(begin, code.minimum(a.end, b.end))};
}

/// The unit's groups that a window of the depth touches, in whole steps.
Interval groups_of(Code& code, const Unit& unit, const Interval& depth) {
  if (unit.group() == 1) return depth;
  const auto [begin, end] = rounded_outward(code, depth, unit.depth_step());
  const Lanes group = code.index(unit.group());
  return {code.CreateUDiv(begin, group), code.CreateUDiv(end, group)};
}

void multiply(Code& code, const Multiplication& work) {
  (work.unit.kind == Unit::Kind::Tiles ? multiply_in_tiles : multiply_in_registers)(code, work);
}

}  // namespace

Products::Products(Frame& frame) : frame_(frame), code_(frame.code) {
  const NodeMap<int> uses = count_uses(frame.program);
  for (const Value product : find_all(frame.program.body, Op::Accumulate)) {
    const Value left = product->operands[0];
    const Value right = product->operands[1];
    if (!factors_.contains(left))
      factors_[left] = plan_left(left, left->depth < product->depth, uses[left] > 1);
    if (!factors_.contains(right))
      factors_[right] = plan_right(right, streams_right(code_.machine, product, uses));
  }
}

bool Products::use_tiles() const {
  return std::ranges::any_of(
      factors_, [](const auto& entry) { return entry.second.unit.kind == Unit::Kind::Tiles; });
}

Products::Factor Products::plan_left(Value node, bool is_reused, bool is_shared) {
  const std::int64_t rows = node->shape().rows.number;
  const std::int64_t depth = node->shape().cols.number;
  const Unit unit = Unit::choose(code_.machine, node->dtype(), depth);
  const std::int64_t overrun = unit.kind == Unit::Kind::Tiles ? kTileSide - 1 : 0;
  // A tensor's rows may collide in the cache, which matters only if they are read again. Its window
  // may also end anywhere in a group.
  const bool is_ready = node->op == Op::Get
                            ? depth % unit.depth_step() == 0 && rows % (overrun + 1) == 0
                            : is_contiguous(node) && !is_reused && unit.group() == 1;
  if (is_ready && unit.dtype == node->dtype() && !unit.flips_left()) return {unit};

  const std::int64_t batch = round_up(kBatchRows, Blocking{code_.machine, unit, kBatchRows}.rows);
  const bool is_batched = node->op == Op::LoadPanel && !is_reused && !is_shared && rows > batch;
  const std::int64_t lanes = code_.machine.vector_bytes / bytes_of(unit.dtype);
  // A transposition writes down the columns, which a spare line spreads over the sets of the cache.
  const bool is_turned = node->op == Op::LoadPanel && !is_contiguous(node);
  const std::int64_t spare = is_turned ? kCacheLine / bytes_of(unit.dtype) : 0;
  const Strips packed{.dtype = unit.dtype,
                      .rows = (is_batched ? batch : rows) + overrun,
                      .width = round_up(depth, lanes) + spare,
                      .is_flipped = unit.flips_left()};
  return {unit, frame_.reserve(packed, depth), is_batched ? batch : 0};
}

Products::Factor Products::plan_right(Value node, bool is_streamed) {
  const auto& [depth, cols] = node->shape();
  const Unit unit = Unit::choose(code_.machine, node->dtype(), depth.number);
  if (is_streamed) return {unit};
  return {unit, frame_.reserve({.dtype = unit.dtype,
                                .rows = round_up(depth.number, unit.depth_step()),
                                .width = Blocking{code_.machine, unit, cols.number}.width(),
                                .group = unit.group(),
                                .row_step = unit.depth_step()},
                               cols.number)};
}

Panel Products::variable(int index) {
  const Type& type = frame_.program.variables[index];
  const Lanes zero = code_.index(0);
  return {type.dtype,
          {type.shape.rows.number, type.shape.cols.number},
          frame_.variable_address(index, {zero, zero}),
          {frame_.pitch(type.shape.cols), code_.index(1)},
          {{zero, frame_.extent(type.shape.rows)}, {zero, frame_.extent(type.shape.cols)}}};
}

void Products::prepare(Value node) {
  const auto found = factors_.find(node);
  if (found == factors_.end()) return;
  Factor& factor = found->second;
  factor.panel = node->op == Op::Get ? variable(node->index()) : frame_.panel_of(node);
  if (node->op == Op::LoadPanel) {
    factor.next = factor.panel;
    factor.next->origin = frame_.tensor_address(node, on_next_trip(frame_, offset_of(node)));
  }
  if (factor.packed && factor.batch_rows == 0) pack(code_, factor.panel, *factor.packed);
}

void Products::clear(const Panel& result) {
  const Lanes bytes = code_.CreateMul(result.strides.rows,
                                      code_.index(result.extents.rows * bytes_of(result.dtype)));
  code_.CreateMemSet(result.origin, code_.getInt8(0), bytes, llvm::Align(kCacheLine));
}

void Products::clear_unless_whole(const Panel& result) {
  Lanes is_whole = code_.getTrue();
  for (const Axis axis : kAxes)
    is_whole = code_.CreateAnd(
        code_.CreateICmpEQ(code_.CreateSub(result.window[axis].end, result.window[axis].begin),
                           code_.index(result.extents[axis])),
        is_whole);
  code_.branch(code_.CreateNot(is_whole), [&] { clear(result); });
}

void Products::accumulate(Value product) {
  const Factor& left = factors_.at(product->operands[0]);
  const Factor& right = factors_.at(product->operands[1]);
  const Unit& unit = right.unit;
  const Strips strips = right.packed.value_or(Strips{});
  Multiplication work{unit,
                      {code_.machine, unit, product->shape().cols.number},
                      left.panel,
                      {unit.sum_type(), strips.rows / unit.group(), strips.width, strips.origin},
                      variable(product->index()),
                      product->attributes.overwrites};
  if (left.packed) {
    work.left.origin = left.packed->origin;
    work.left.strides = {code_.index(left.packed->width), code_.index(1)};
  } else {
    work.next_left = left.next;
  }
  work.left.dtype = unit.sum_type();
  if (unit.group() > 1)
    work.left.strides.rows = code_.CreateUDiv(work.left.strides.rows, code_.index(unit.group()));
  for (const Value operand : product->operands)
    if (const Factor& factor = factors_.at(operand);
        factor.packed && factor.next && factor.batch_rows == 0 && operand->depth == product->depth)
      work.next_packed.push_back({*factor.next, code_.index(0), left.panel.extents.rows});

  // Outside its window a factor is zero, and adds nothing.
  work.left.window.cols = intersection(code_, groups_of(code_, unit, left.panel.window.cols),
                                       groups_of(code_, unit, right.panel.window.rows));
  work.result.window = {left.panel.window.rows, right.panel.window.cols};
  if (!right.packed) {
    if (std::exchange(work.overwrites, false)) clear(work.result);
    multiply_in_memory(code_, work, right.panel);
    return;
  }
  if (work.overwrites) clear_unless_whole(work.result);
  if (left.batch_rows == 0)
    multiply(code_, work);
  else
    multiply_in_batches(left, std::move(work));
}

void Products::multiply_in_batches(const Factor& left, Multiplication work) {
  const Interval rows = left.panel.window.rows;
  code_.loop(rows.begin, rows.end, left.batch_rows, [&](Lanes first) {
    const Lanes below = code_.plus(first, left.batch_rows);
    Panel batch = left.panel;
    batch.window.rows = work.left.window.rows = {first, code_.minimum(below, rows.end)};
    Strips packed = left.packed.value();
    packed.origin = work.left.origin =
        packed.address(code_, code_.CreateNeg(first), code_.index(0));
    pack(code_, batch, packed);

    batch.extents.rows = left.batch_rows;
    batch.origin =
        code_.CreateSelect(code_.CreateICmpSLT(below, rows.end),
                           batch.address(code_, below, code_.index(0)), left.next.value().origin);
    work.next_packed.push_back({batch, first, left.batch_rows});
    multiply(code_, work);
  });
}

}  // namespace pto::jit::cpu
