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
  const bool stores_rows = access->op == Op::Store && is_contiguous(access) && !is_indexed(access);
  if (access->op != Op::Prefetch && !stores_rows) return false;
  if (program.is_scratch(access->index()) ||
      program.capacity(access->shape().cols) < kShortestRowBytes / bytes_of(access->dtype()))
    return false;
  bool is_read = false;
  walk(program.body, [&](Value node) {
    is_read |=
        (reads_tensor(node->op) || node->op == Op::AtomicAdd) && node->index() == access->index();
  });
  return !is_read;
}

Lanes streams(Frame& frame, Value access, Lanes row, Lanes length, int trip) {
  Code& code = frame.code;
  const int bytes = bytes_of(access->dtype());
  Lanes tensor_bytes = code.index(bytes);
  for (const Size extent : frame.program.signature->parameters[access->index()].extents)
    tensor_bytes = code.CreateMul(tensor_bytes, frame.extent(extent));
  const auto divides = [&](int power_of_two, Lanes number) {
    return code.CreateIsNull(code.CreateAnd(number, code.index(power_of_two - 1)));
  };
  const Lanes start = code.CreatePtrToInt(row, code.getInt64Ty());
  const Lanes is_long = code.CreateICmpSGE(length, code.index(kShortestRowBytes / bytes));
  const Lanes has_no_ends = code.CreateAnd(divides(kCacheLine, start),
                                           divides(std::max(trip, kCacheLine / bytes), length));
  return code.CreateAnd({code.CreateICmpSGE(tensor_bytes, code.index(kSmallestTensorBytes)),
                         divides(code.machine.vector_bytes, start),
                         code.CreateOr(is_long, has_no_ends)});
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
