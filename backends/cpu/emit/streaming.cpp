#include "backends/cpu/emit/streaming.hpp"

#include <algorithm>

namespace pto::jit::cpu {
namespace {

/// The ends of a row take ordinary stores, and a line that gets both kinds is slow.
constexpr std::int64_t kShortestRowBytes = 4096;
/// A narrower tile is part of a row, whose other parts are stored at other times.
constexpr std::int64_t kNarrowestTileBytes = 1024;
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

bool has_anchor(const Program& program, int tensor) {
  return std::ranges::any_of(find_all(program.body, Op::Sweep), [&](Value sweep) {
    const Value anchor = find_anchor(program, sweep);
    return anchor != nullptr && anchor->index() == tensor;
  });
}

Lanes streams_long_rows(Frame& frame, Value access, Lanes length) {
  return frame.code.CreateAnd(is_large(frame, access), is_long(frame.code, access, length));
}

}  // namespace

bool may_stream(const Program& program, Value access) {
  const bool stores_rows = access->op == Op::Store && is_contiguous(access) && !is_indexed(access);
  if (access->op != Op::Prefetch && !stores_rows) return false;
  if (program.is_scratch(access->index()) ||
      program.capacity(access->shape().cols) < kNarrowestTileBytes / bytes_of(access->dtype()))
    return false;
  bool is_read = false;
  walk(program.body, [&](Value node) {
    is_read |=
        (reads_tensor(node->op) || node->op == Op::AtomicAdd) && node->index() == access->index();
  });
  return !is_read;
}

Value find_anchor(const Program& program, Value sweep) {
  const std::vector<Value>& body = sweep->regions[0].nodes;
  const auto needs_whole_vectors = [](Value node) {
    return node->op == Op::Set || is_reduction(node->op);
  };
  const auto anchor = std::ranges::find_if(
      body, [&](Value node) { return node->op == Op::Store && may_stream(program, node); });
  return anchor == body.end() || std::ranges::any_of(body, needs_whole_vectors) ? nullptr : *anchor;
}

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
  if (!has_anchor(frame.program, prefetch->index())) return as_it_lies;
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

void await_streams(Code& code, const Program& program, const Region& region) {
  if (std::ranges::any_of(find_all(region, Op::Store),
                          [&](Value store) { return may_stream(program, store); }))
    code.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
}

}  // namespace pto::jit::cpu
