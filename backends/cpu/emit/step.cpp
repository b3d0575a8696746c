#include "backends/cpu/emit/step.hpp"

#include <llvm/Analysis/VectorUtils.h>

#include "backends/cpu/emit/arithmetic.hpp"
#include "backends/cpu/plan/prefetch.hpp"

namespace pto::jit::cpu {

Lanes line_is_inside(Frame& frame, Value node, Axis outer, Lanes line) {
  Code& code = frame.code;
  if (is_whole(node, outer)) return code.getTrue();
  const Span lines = window_of(node)[outer];
  return code.CreateAnd(code.CreateICmpSGE(line, frame.values[lines.begin]),
                        code.CreateICmpSLT(line, frame.values[lines.end]));
}

Lanes element_address(Frame& frame, Value access, Lanes offset, const PerAxis<Lanes>& position) {
  Code& code = frame.code;
  for (const Axis axis : kAxes)
    offset = code.CreateAdd(offset,
                            code.CreateMul(position[axis], frame.values[stride_of(access, axis)]));
  return frame.tensor_address(access, offset);
}

Step::Step(Frame& frame, const Shape& domain, const PerAxis<Lanes>& position, int width, Lanes end)
    : frame_(frame),
      code_(frame.code),
      domain_(domain),
      inner_(inner_axis(domain)),
      position_(position),
      width_(width),
      end_(end),
      inside_(end != nullptr ? lanes_before(end) : nullptr) {}

Lanes Step::vector(Value value, int sharing) {
  const int wanted = width_ / sharing;
  const Lanes known = code_.splat(frame_.values[value], wanted);
  const int lanes = Code::lanes_of(known);
  if (lanes == wanted) return known;
  return code_.CreateShuffleVector(known, lanes < wanted
                                              ? llvm::createReplicatedMask(wanted / lanes, lanes)
                                              : llvm::createStrideMask(0, sharing, wanted));
}

Lanes Step::lanes_before(Lanes limit) {
  const Lanes count = code_.minimum(code_.CreateSub(limit, position_[inner_]), code_.index(width_));
  const Lanes clamped = code_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, count, code_.index(0));
  return code_.CreateICmpSLT(code_.lane_numbers(code_.getInt32Ty(), width_),
                             code_.splat(code_.CreateTrunc(clamped, code_.getInt32Ty()), width_));
}

Lanes Step::mask_of(Value node) {
  if (inside_ == nullptr) return nullptr;
  const Span span = window_of(node)[inner_];
  const Lanes end = code_.minimum(scalar(span.end), end_);
  const Lanes counts = line_is_inside(frame_, node, other(inner_), position_[other(inner_)]);
  const Lanes mask = lanes_before(code_.CreateSelect(counts, end, code_.index(0)));
  return is_constant(span.begin, 0)
             ? mask
             : code_.CreateAnd(mask, code_.CreateNot(lanes_before(scalar(span.begin))));
}

/// The lanes that an access touches; null for all of them.
Lanes Step::touched_by(Value access) {
  const Lanes mask = mask_of(access);
  if (!is_indexed(access) || (mask == nullptr && is_indexed_by_row(access))) return mask;
  const Lanes exists =
      code_.CreateICmpNE(vector(offset_of(access)), code_.splat(code_.index(kNowhere), width_));
  return mask != nullptr ? code_.CreateAnd(mask, exists) : exists;
}

/// The distance between the lanes of an access that lie close enough to move as one masked
/// vector; zero for any other.
int Step::spacing_of(Value access) const {
  constexpr int kWidestSpacing = 4;
  if (!offset_of(access)->shape()[inner_].is_one()) return 0;
  for (int spacing = 1; spacing <= kWidestSpacing; ++spacing)
    if (is_constant(stride_of(access, inner_), spacing)) return spacing;
  return 0;
}

/// Puts the lanes `spacing` apart, with zeros between them.
Lanes Step::spread(Lanes lanes, int spacing) {
  if (spacing == 1) return lanes;
  llvm::SmallVector<int> sources;
  for (int lane = 0; lane < width_ * spacing; ++lane)
    sources.push_back(lane % spacing == 0 ? lane / spacing : width_);
  return code_.CreateShuffleVector(lanes, llvm::Constant::getNullValue(lanes->getType()), sources);
}
Lanes Step::spread_mask(Lanes mask, int spacing) {
  return spread(mask != nullptr ? mask : code_.splat(code_.getTrue(), width_), spacing);
}

Lanes Step::address_of(Value access) {
  const bool has_lane_offsets = !offset_of(access)->shape()[inner_].is_one();
  const Lanes first = element_address(
      frame_, access, has_lane_offsets ? code_.index(0) : scalar(offset_of(access)), position_);
  if (spacing_of(access) > 0) return first;
  const Lanes steps = code_.CreateMul(code_.lane_numbers(code_.getInt64Ty(), width_),
                                      vector(stride_of(access, inner_)));
  return code_.address(
      access->dtype(), first,
      has_lane_offsets ? code_.CreateAdd(steps, vector(offset_of(access))) : steps);
}

/// Scalar accesses at a stride are faster than the machine's gather and scatter.
bool Step::goes_lane_by_lane(Value access) const {
  return inside_ == nullptr && !is_indexed(access) && spacing_of(access) == 0;
}

Lanes Step::lane_address(Value access, int lane) {
  return code_.address(access->dtype(),
                       element_address(frame_, access, scalar(offset_of(access)), position_),
                       code_.CreateMul(code_.index(lane), scalar(stride_of(access, inner_))));
}

Lanes Step::load(Value node) {
  const DType dtype = node->dtype();
  const Lanes mask = touched_by(node);
  if (const auto copy = frame_.transposed.find(node); copy != frame_.transposed.end()) {
    const Lanes offset = code_.CreateAdd(
        code_.CreateMul(position_.rows, code_.index(copy->second.width)), position_.cols);
    const Lanes loaded =
        code_.load(dtype, code_.address(dtype, copy->second.origin, offset), width_);
    return mask != nullptr ? code_.CreateSelect(mask, loaded, vector(payload_of(node))) : loaded;
  }
  if (mask == nullptr && is_contiguous(node)) return code_.load(dtype, address_of(node), width_);
  const Lanes fill = code_.to_memory(vector(payload_of(node)), dtype);
  const llvm::Align alignment(bytes_of(dtype));
  const int spacing = spacing_of(node);
  if (goes_lane_by_lane(node)) {
    Lanes loaded = fill;
    for (int lane = 0; lane < width_; ++lane)
      loaded =
          code_.CreateInsertElement(loaded,
                                    code_.CreateAlignedLoad(fill->getType()->getScalarType(),
                                                            lane_address(node, lane), alignment),
                                    lane);
    return code_.from_memory(loaded, dtype);
  }
  if (spacing == 0)
    return code_.from_memory(
        code_.CreateMaskedGather(fill->getType(), address_of(node), alignment, mask, fill), dtype);
  const Lanes fills = spread(fill, spacing);
  Lanes loaded = code_.CreateMaskedLoad(fills->getType(), address_of(node), alignment,
                                        spread_mask(mask, spacing), fills);
  if (spacing > 1)
    loaded = code_.CreateShuffleVector(loaded, llvm::createStrideMask(0, spacing, width_));
  return code_.from_memory(loaded, dtype);
}

void Step::store(Value node) {
  const Lanes mask = touched_by(node);
  const Lanes stored = code_.to_memory(vector(payload_of(node)), node->dtype());
  const llvm::Align alignment(bytes_of(node->dtype()));
  const int spacing = spacing_of(node);
  if (goes_lane_by_lane(node))
    for (int lane = 0; lane < width_; ++lane)
      code_.CreateAlignedStore(code_.CreateExtractElement(stored, lane), lane_address(node, lane),
                               alignment);
  else if (spacing == 0)
    code_.CreateMaskedScatter(stored, address_of(node), alignment, mask);
  else if (mask != nullptr || spacing > 1)
    code_.CreateMaskedStore(spread(stored, spacing), address_of(node), alignment,
                            spread_mask(mask, spacing));
  else
    code_.CreateAlignedStore(stored, address_of(node), alignment);
}

void Step::update_atomically(Value node) {
  const Lanes mask = touched_by(node);
  const int spacing = spacing_of(node);
  const Lanes addresses = address_of(node);
  const Lanes terms = vector(payload_of(node));
  const int together = kWidestAtomicBytes / bytes_of(node->dtype());
  if (mask != nullptr || spacing != 1 || !is_float(node->dtype()) || width_ < together)
    return update_each_lane(node, addresses, terms, mask);
  const Lanes misalignment =
      code_.CreateAnd(code_.CreatePtrToInt(addresses, code_.getInt64Ty()), kWidestAtomicBytes - 1);
  const auto update_together = [&] {
    for (int lane = 0; lane < width_; lane += together)
      emit_atomic(code_, node, code_.address(node->dtype(), addresses, code_.index(lane)),
                  code_.part(terms, lane, together));
  };
  code_.branch(code_.CreateIsNull(misalignment), update_together,
               [&] { update_each_lane(node, addresses, terms, mask); });
}

void Step::update_each_lane(Value node, Lanes addresses, Lanes terms, Lanes mask) {
  const int spacing = spacing_of(node);
  code_.loop(code_.index(0), code_.index(width_), 1, [&](Lanes lane) {
    code_.branch(mask != nullptr ? code_.CreateExtractElement(mask, lane) : code_.getTrue(), [&] {
      const Lanes address = spacing > 0 ? code_.address(node->dtype(), addresses,
                                                        code_.CreateMul(lane, code_.index(spacing)))
                                        : code_.CreateExtractElement(addresses, lane);
      emit_atomic(code_, node, address, code_.CreateExtractElement(terms, lane));
    });
  });
}

/// Asks for the lines of one vector of `dtype`, `bytes_ahead` after `first`.
void Step::prefetch_lines(DType dtype, Lanes first, int bytes_ahead) {
  for (int byte = 0; byte < width_ * bytes_of(dtype); byte += kCacheLine)
    code_.prefetch(code_.address(DType::INT8, first, code_.index(bytes_ahead + byte)),
                   Cache::Second);
}

/// Arithmetic fills the reorder window before the hardware has asked for enough lines. Fetching
/// into the first cache, or ahead of stores, was up to 30% slower on Zen 4 than not fetching.
void Step::prefetch_ahead(Value load) {
  constexpr int kBytesAhead = 4096;
  const bool runs_on =
      domain_[other(inner_)].is_one() || frame_.program.capacity(domain_[inner_]) > kLongestTallRow;
  if (runs_on && is_contiguous(load) && !frame_.program.is_scratch(load->index()))
    prefetch_lines(load->dtype(), address_of(load), kBytesAhead);
}

Lanes Step::iota(Value node) {
  const Axis axis = node->attributes.axis;
  const Lanes first = code_.splat(code_.CreateTrunc(position_[axis], code_.getInt32Ty()), width_);
  return axis == inner_ ? code_.CreateAdd(first, code_.lane_numbers(code_.getInt32Ty(), width_))
                        : first;
}

void Step::prefetch(Value node) {
  Lanes offset = code_.CreateAdd(scalar(node->operands[0]), position_[inner_]);
  if (node->operands.size() > 1)
    offset = code_.CreateAdd(offset, code_.CreateMul(position_.rows, scalar(node->operands[1])));
  prefetch_lines(node->dtype(), frame_.tensor_address(node, offset), 0);
}

}  // namespace pto::jit::cpu
