#include "backends/cpu/emit/streaming.hpp"

#include <algorithm>

namespace pto::jit::cpu {
namespace {

/// The ends of a row take ordinary stores, and a line that gets both kinds is slow.
constexpr std::int64_t kShortestRowBytes = 4096;
/// Not the size that a processor reports, which counts caches that most of its cores cannot use.
constexpr std::int64_t kSmallestTensorBytes = 64 << 20;

Lanes is_large(Frame& frame, Value access) {
  Code& code = frame.code;
  Lanes bytes = code.index(bytes_of(access->dtype()));
  for (const Size extent : frame.program.signature->parameters[access->index()].extents)
    bytes = code.CreateMul(bytes, frame.extent(extent));
  return code.CreateICmpSGE(bytes, code.index(kSmallestTensorBytes));
}

Lanes is_long(Code& code, Value access, Lanes length) {
  return code.CreateICmpSGE(length, code.index(kShortestRowBytes / bytes_of(access->dtype())));
}

Lanes streams_long_rows(Frame& frame, Value access, Lanes length) {
  return frame.code.CreateAnd(is_large(frame, access), is_long(frame.code, access, length));
}

}  // namespace

Lanes unaligned_head(Frame& frame, Value store, Lanes first, Lanes length) {
  Code& code = frame.code;
  const Lanes bytes = code.CreateAnd(code.CreateNeg(code.CreatePtrToInt(first, code.getInt64Ty())),
                                     code.index(kCacheLine - 1));
  return code.CreateSelect(streams_long_rows(frame, store, length),
                           code.CreateUDiv(bytes, code.index(bytes_of(store->dtype()))),
                           code.index(0));
}

Lanes streams(Frame& frame, Value access, Lanes row, Lanes length, int trip) {
  Code& code = frame.code;
  const int bytes = bytes_of(access->dtype());
  const auto divides = [&](int power_of_two, Lanes number) {
    return code.CreateIsNull(code.CreateAnd(number, code.index(power_of_two - 1)));
  };
  const Lanes start = code.CreatePtrToInt(row, code.getInt64Ty());
  const Lanes has_no_ends = code.CreateAnd(divides(kCacheLine, start),
                                           divides(std::max(trip, kCacheLine / bytes), length));
  return code.CreateAnd({is_large(frame, access), divides(code.machine.vector_bytes, start),
                         code.CreateOr(is_long(code, access, length), has_no_ends)});
}

Lanes will_stream(Frame& frame, Value prefetch, Lanes length, int trip) {
  const Lanes row = frame.tensor_address(prefetch, frame.values[prefetch->operands[0]]);
  const Lanes as_it_lies = streams(frame, prefetch, row, length, trip);
  if (!frame.stream_plan.has_anchor(prefetch->index())) return as_it_lies;
  return frame.code.CreateOr(as_it_lies, streams_long_rows(frame, prefetch, length));
}

void stream(Code& code, Lanes vector, Lanes address) {
  const auto bytes = vector->getType()->getPrimitiveSizeInBits().getFixedValue() / 8;
  const llvm::Align alignment(std::min<std::uint64_t>(bytes, code.machine.vector_bytes));
  code.CreateAlignedStore(vector, address, alignment)
      ->setMetadata(
          llvm::LLVMContext::MD_nontemporal,
          llvm::MDNode::get(code.getContext(), llvm::ConstantAsMetadata::get(code.getInt32(1))));
}

void await_streams(Frame& frame, const Region& region) {
  if (std::ranges::any_of(find_all(region, Op::Store),
                          [&](Value store) { return frame.stream_plan.may_stream(store); }))
    frame.code.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
}

}  // namespace pto::jit::cpu
