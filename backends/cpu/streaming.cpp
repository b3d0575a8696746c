#include "backends/cpu/streaming.hpp"

#include <algorithm>

namespace pto::jit::cpu {
namespace {

/// The ends of a row take ordinary stores, and a line that gets both kinds is slow.
constexpr std::int64_t kShortestRowBytes = 1024;
/// Not the size that a processor reports, which counts caches that most of its cores cannot use.
constexpr std::int64_t kSmallestTensorBytes = 64 << 20;

}  // namespace

bool may_stream(const Program& program, Value access) {
  if (access->op != Op::Prefetch && (access->op != Op::Store || !is_contiguous(access)))
    return false;
  const Shape& shape = access->shape();
  if (program.is_scratch(access->index()) || !shape.rows.is_one() ||
      program.capacity(shape.cols) < kShortestRowBytes / bytes_of(access->dtype()))
    return false;
  bool is_read = false;
  walk(program.body, [&](Value node) {
    is_read |=
        (reads_tensor(node->op) || node->op == Op::AtomicAdd) && node->index() == access->index();
  });
  return !is_read;
}

Lanes streams(Frame& frame, Value access, Lanes row, Lanes length) {
  Code& code = frame.code;
  const int bytes = bytes_of(access->dtype());
  Lanes tensor_bytes = code.index(bytes);
  for (const Size extent : frame.program.signature->parameters[access->index()].extents)
    tensor_bytes = code.CreateMul(tensor_bytes, frame.extent(extent));
  const Lanes misalignment = code.CreateAnd(code.CreatePtrToInt(row, code.getInt64Ty()),
                                            code.index(code.machine.vector_bytes - 1));
  return code.CreateAnd({code.CreateICmpSGE(tensor_bytes, code.index(kSmallestTensorBytes)),
                         code.CreateICmpSGE(length, code.index(kShortestRowBytes / bytes)),
                         code.CreateIsNull(misalignment)});
}

void stream(Code& code, Lanes vector, Lanes address) {
  const auto bytes = vector->getType()->getPrimitiveSizeInBits().getFixedValue() / 8;
  const llvm::Align alignment(std::min<std::uint64_t>(bytes, code.machine.vector_bytes));
  code.CreateAlignedStore(vector, address, alignment)
      ->setMetadata(
          llvm::LLVMContext::MD_nontemporal,
          llvm::MDNode::get(code.getContext(), llvm::ConstantAsMetadata::get(code.getInt32(1))));
}

void await_streams(Code& code, const Program& program) {
  if (std::ranges::any_of(find_all(program.body, Op::Store),
                          [&](Value store) { return may_stream(program, store); }))
    code.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
}

}  // namespace pto::jit::cpu
