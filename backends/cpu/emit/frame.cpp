#include "backends/cpu/emit/frame.hpp"

#include "backends/cpu/plan/vectors.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit::cpu {

Frame::Frame(Code& emitter, const Program& planned, Lanes words, Lanes scratch)
    : code(emitter),
      program(planned),
      stream_plan(planned),
      values(planned),
      first_siblings(find_first_siblings(planned)),
      words_(words),
      scratch_(scratch),
      scratch_bytes_(code.index(0)) {
  for (int index = 0; const TensorInfo& tensor : program.tensors) {
    tensors_.push_back(
        program.is_scratch(index)
            ? reserve({tensor.dtype, tensor.scratch_shape})
            : code.CreateLoad(code.getPtrTy(),
                              code.address(DType::INT64, words_,
                                           code.index(program.signature->parameters[index].word))));
    ++index;
  }
  for (const Type& type : program.variables)
    variables_.push_back(is_scalar(type.shape) ? code.local(code.memory_type(type.dtype))
                                               : reserve(type));
  for (const Value scan : find_all(program.body, Op::Scan))
    if (first_siblings[scan] == scan && scan->attributes.axis != inner_axis(scan->shape()))
      for (const Value tile : tiles_of(scan))
        earlier_lines[scan].push_back(reserve({tile->dtype(), {{}, scan->shape().cols}}));
  for (const Value load : find_all(program.body, Op::Load)) {
    if (!is_transposed_first(code.machine, load)) continue;
    const auto& [rows, cols] = load->shape();
    const std::int64_t width = round_up(cols.number, kCacheLine / bytes_of(load->dtype()));
    transposed[load] = reserve({load->dtype(), rows.number, width}, cols.number);
  }
}

Lanes Frame::argument(int word, DType dtype) {
  llvm::LoadInst* load = code.CreateLoad(code.memory_type(dtype),
                                         code.address(DType::INT64, words_, code.index(word)));
  load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(code.getContext(), {}));
  return code.from_memory(load, dtype);
}

Lanes Frame::pitch(Size size) {
  return code.CreateAnd(code.CreateAdd(extent(size), code.index(kCacheLine - 1)),
                        code.index(-kCacheLine));
}

Lanes Frame::reserve(const Type& type) {
  const Axis inner = inner_axis(type.shape);
  const Lanes start = code.address(DType::INT8, scratch_, scratch_bytes_);
  const Lanes lines = extent(type.shape[other(inner)]);
  const Lanes line_bytes =
      code.CreateMul(pitch(type.shape[inner]), code.index(bytes_of(type.dtype)));
  Lanes bytes = code.CreateMul(lines, line_bytes);
  // A size that wrapped could be allocated, and would then be overrun.
  if (capped_product(program.capacity(type.shape.rows), program.capacity(type.shape.cols)) ==
      kLargestSpan) {
    const Lanes room =
        code.maximum(code.CreateSub(code.index(kLargestSpan), scratch_bytes_), code.index(0));
    const Lanes wanted = code.CreateIntrinsic(code.getInt64Ty(), llvm::Intrinsic::smul_fix_sat,
                                              {lines, line_bytes, code.getInt32(0)});
    bytes = code.minimum(wanted, room);
  }
  // Even an empty row may be moved as two registers.
  const int spare = std::max(kCacheLine, 2 * code.machine.vector_bytes);
  scratch_bytes_ = code.CreateAdd(scratch_bytes_, code.plus(bytes, spare));
  return start;
}

Strips Frame::reserve(Strips strips, std::int64_t cols) {
  strips.origin = reserve({strips.dtype, {{}, {strips.elements(cols)}}});
  return strips;
}

Panel Frame::panel_of(Value load) {
  Panel panel{load->dtype(), {}, tensor_address(load, values[offset_of(load)]), {}, {}};
  for (const Axis axis : kAxes) {
    const Span span = window_of(load)[axis];
    const Lanes begin = values[span.begin];
    panel.extents[axis] = load->shape()[axis].number;
    panel.strides[axis] = values[stride_of(load, axis)];
    panel.window[axis] = {begin, code.maximum(begin, values[span.end])};
  }
  return panel;
}

Lanes Frame::variable_address(int variable, const PerAxis<Lanes>& position) {
  const Type& type = program.variables[variable];
  if (is_scalar(type.shape)) return variables_[variable];
  const Axis inner = inner_axis(type.shape);
  Lanes offset = position[inner];
  if (!type.shape[other(inner)].is_one())
    offset = code.CreateAdd(code.CreateMul(position.rows, pitch(type.shape.cols)), offset);
  return code.address(type.dtype, variables_[variable], offset);
}

}  // namespace pto::jit::cpu
