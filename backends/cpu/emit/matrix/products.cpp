#include "backends/cpu/emit/matrix/products.hpp"

#include "backends/cpu/emit/matrix/lookahead.hpp"

namespace pto::jit::cpu {
namespace {

/// What factors are multiplied as. FP32 is the fastest, and holds sums of bytes exactly to 2^24.
DType working_type(DType factor, std::int64_t depth) {
  if (bytes_of(factor) >= 4) return factor;
  if (is_narrow_float(factor)) return DType::FP32;
  const std::int64_t largest = factor == DType::INT8 ? 128 : 255;
  return depth * largest * largest <= (1 << 24) ? DType::FP32 : DType::INT32;
}

Interval intersection(Code& code, const Interval& a, const Interval& b) {
  const Lanes begin = code.maximum(a.begin, b.begin);
  return {begin, code.maximum(begin, code.minimum(a.end, b.end))};
}

}  // namespace

Products::Products(Frame& frame) : frame_(frame), code_(frame.code) {
  for (const Value product : find_all(frame.program.body, Op::Accumulate))
    for (const auto& [factor, summed] :
         {std::pair{product->operands[0], Axis::Cols}, {product->operands[1], Axis::Rows}})
      if (!factors_.contains(factor))
        factors_[factor] = plan(factor, summed, factor->depth < product->depth);
}

Products::Factor Products::plan(Value node, Axis summed, bool is_reused) {
  const auto& [rows, cols] = node->shape();
  const DType dtype = working_type(node->dtype(), node->shape()[summed].number);
  const Blocking blocking{code_.machine, dtype, cols.number};
  const bool is_left = summed == Axis::Cols;
  // A tensor's rows may collide in the cache, which matters only if they are read again.
  const bool is_ready = node->op == Op::Get || (is_contiguous(node) && !is_reused);
  if (is_left && is_ready && dtype == node->dtype()) return {};

  const std::int64_t width = is_left ? round_up(cols.number, blocking.lanes) : blocking.width();
  Strips packed{dtype, rows.number, width};
  packed.origin = frame_.reserve({dtype, {{}, {packed.elements(cols.number)}}});
  return {packed};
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

Panel Products::locate(Value node) {
  if (node->op == Op::Get) return variable(node->index());
  Panel panel{
      node->dtype(), {}, frame_.tensor_address(node, frame_.values[offset_of(node)]), {}, {}};
  for (const Axis axis : kAxes) {
    const Span span = window_of(node)[axis];
    const Lanes begin = frame_.values[span.begin];
    panel.extents[axis] = node->shape()[axis].number;
    panel.strides[axis] = frame_.values[stride_of(node, axis)];
    panel.window[axis] = {begin, code_.maximum(begin, frame_.values[span.end])};
  }
  return panel;
}

void Products::prepare(Value node) {
  const auto found = factors_.find(node);
  if (found == factors_.end()) return;
  Factor& factor = found->second;
  factor.panel = locate(node);
  if (node->op == Op::LoadPanel) {
    factor.next = factor.panel;
    factor.next->origin = frame_.tensor_address(node, on_next_trip(frame_, offset_of(node)));
  }
  if (factor.packed) pack(code_, factor.panel, *factor.packed);
}

void Products::clear_unless_whole(const Panel& result) {
  Lanes is_whole = code_.getTrue();
  for (const Axis axis : kAxes)
    is_whole = code_.CreateAnd(
        code_.CreateICmpEQ(code_.CreateSub(result.window[axis].end, result.window[axis].begin),
                           code_.index(result.extents[axis])),
        is_whole);
  code_.branch(code_.CreateNot(is_whole), [&] {
    const Lanes bytes = code_.CreateMul(result.strides.rows,
                                        code_.index(result.extents.rows * bytes_of(result.dtype)));
    code_.CreateMemSet(result.origin, code_.getInt8(0), bytes, llvm::Align(kCacheLine));
  });
}

void Products::accumulate(Value product) {
  const Factor& left = factors_.at(product->operands[0]);
  const Factor& right = factors_.at(product->operands[1]);
  const Strips& strips = right.packed.value();
  Multiplication work{{code_.machine, strips.dtype, product->shape().cols.number},
                      left.panel,
                      strips,
                      variable(product->index()),
                      product->attributes.overwrites};
  if (left.packed) {
    work.left.dtype = left.packed->dtype;
    work.left.origin = left.packed->origin;
    work.left.strides = {code_.index(left.packed->width), code_.index(1)};
  } else {
    work.next_left = left.next;
  }
  for (const Value operand : product->operands)
    if (const Factor& factor = factors_.at(operand);
        factor.packed && factor.next && operand->depth == product->depth)
      work.next_packed.push_back(*factor.next);

  // Outside its window a factor is zero, and adds nothing.
  work.left.window.cols = intersection(code_, left.panel.window.cols, right.panel.window.rows);
  work.result.window = {left.panel.window.rows, right.panel.window.cols};
  if (work.overwrites) clear_unless_whole(work.result);
  multiply(code_, work);
}

}  // namespace pto::jit::cpu
