#include "backends/cpu/sweep.hpp"

#include <algorithm>

#include <llvm/Analysis/VectorUtils.h>

#include "backends/cpu/arithmetic.hpp"
#include "backends/cpu/outline.hpp"
#include "backends/cpu/reductions.hpp"
#include "backends/cpu/segments.hpp"
#include "backends/cpu/streaming.hpp"

namespace pto::jit::cpu {
namespace {

int register_lanes(const Frame& frame, Value sweep) {
  int widest = 4;
  for (const Value node : sweep->regions[0].nodes)
    widest = std::max(widest, bytes_of(node->dtype()));
  return frame.code.machine.vector_bytes / widest;
}

/// Four independent registers hide the latency of a short body; a long one has enough of its own.
int registers_per_trip(const Frame& frame, Value sweep, int lanes) {
  int work = 0;
  for (const Value node : sweep->regions[0].nodes) {
    if (is_access(node->op) && !is_contiguous(node)) return 1;
    work += info(node->op).cost == detail::Cost::Costly ? 12 : 1;
  }
  int registers = work <= 48 ? 4 : 1;
  const std::int64_t length = frame.program.capacity(sweep->shape()[inner_axis(sweep->shape())]);
  while (registers > 1 && std::int64_t{registers} * lanes > length) registers /= 2;
  return registers;
}

class SweepEmitter {
 public:
  SweepEmitter(Frame& frame, Value sweep)
      : frame_(frame),
        code_(frame.code),
        sweep_(sweep),
        body_(sweep->regions[0].nodes),
        domain_(sweep->shape()),
        inner_(inner_axis(domain_)),
        outer_(other(inner_)),
        lanes_(register_lanes(frame, sweep)),
        trip_(lanes_ * registers_per_trip(frame, sweep, lanes_)),
        length_(frame.extent(domain_[inner_])),
        reductions_(frame, sweep, lanes_) {}

  void emit() {
    reductions_.begin_sweep();
    code_.loop(code_.index(0), frame_.extent(domain_[outer_]), 1, [&](Lanes line) {
      position_[outer_] = line;
      reductions_.begin_line();
      emit_line(code_.index(0), length_);
      reductions_.end_line(position_);
    });
  }

  void emit_in_segments(Lanes spread) {
    reductions_.begin_sweep();
    reductions_.begin_line();
    const auto divided = [&](Lanes by) {
      return code_.CreateUDiv(code_.CreateAdd(length_, code_.plus(by, -1)), by);
    };
    const Lanes count = code_.maximum(
        code_.minimum(divided(code_.index(kSegmentElements)), code_.index(kMostSegments)),
        code_.index(1));
    // Whole trips and whole cache lines.
    const Lanes step = code_.round_up(divided(count), std::max(trip_, kCacheLine));

    const Lanes stack = code_.CreateStackSave();
    const Lanes records = code_.CreateAlloca(reductions_.record_type(), count);
    const auto record_of = [&](Lanes number) {
      return code_.CreateGEP(reductions_.record_type(), records, number);
    };
    const Closure segment = outline(code_, [&](Lanes number) {
      const Lanes begin = code_.CreateMul(number, step);
      SweepEmitter{frame_, sweep_}.emit_segment(
          begin, code_.minimum(code_.CreateAdd(begin, step), length_), record_of(number));
    });
    code_.CreateCall(
        llvm::FunctionType::get(code_.getVoidTy(),
                                {code_.getPtrTy(), code_.getPtrTy(), code_.getInt64Ty()}, false),
        spread, {segment.function, segment.captures, count});
    code_.loop(code_.index(0), count, 1,
               [&](Lanes number) { reductions_.merge(record_of(number)); });
    code_.CreateStackRestore(stack);
    reductions_.end_line({code_.index(0), code_.index(0)});
  }

 private:
  void emit_segment(Lanes begin, Lanes end, Lanes record) {
    position_[outer_] = code_.index(0);
    reductions_.begin_sweep();
    reductions_.begin_line();
    emit_line(begin, end);
    reductions_.save(record);
    await_streams(code_, frame_.program, sweep_->regions[0]);
  }

  /// Only aligned vectors can be streamed, so the elements before the first are a run of their own.
  void emit_line(Lanes begin, Lanes end) {
    const Value anchor = find_anchor(frame_.program, sweep_);
    if (anchor == nullptr) return emit_run(begin, end);
    const Lanes head = unaligned_head(frame_, anchor, address_in_line(anchor, begin), length_);
    const Lanes middle = code_.minimum(code_.CreateAdd(begin, head), end);
    code_.loop(code_.CreateZExt(code_.CreateIsNull(head), code_.getInt64Ty()), code_.index(2), 1,
               [&](Lanes run) {
                 const Lanes is_head = code_.CreateIsNull(run);
                 emit_run(code_.CreateSelect(is_head, begin, middle),
                          code_.CreateSelect(is_head, middle, end));
               });
  }

  void emit_run(Lanes begin, Lanes end) {
    begin_ = begin;
    end_ = end;
    // A row of one register or less is all remainder, which halves its code.
    const bool is_short =
        domain_[inner_].is_named() && frame_.program.capacity(domain_[inner_]) <= lanes_;
    const Lanes unmasked = code_.maximum(code_.CreateSub(unmasked_end(), begin), code_.index(0));
    const Lanes split =
        is_short ? begin : code_.CreateAdd(begin, code_.CreateAnd(unmasked, code_.index(-trip_)));
    if (!is_short)
      code_.loop(begin, split, trip_, [&](Lanes first) { emit_body(first, trip_, false); });
    code_.loop(split, end, lanes_, [&](Lanes first) { emit_body(first, lanes_, true); });
  }

  Lanes scalar(Value value) { return frame_.values[value]; }
  Lanes vector(Value value) { return code_.splat(frame_.values[value], width_); }

  Lanes line_is_inside(Value node) {
    if (is_whole(node, outer_)) return code_.getTrue();
    const Span lines = window_of(node)[outer_];
    return code_.CreateAnd(code_.CreateICmpSGE(position_[outer_], scalar(lines.begin)),
                           code_.CreateICmpSLT(position_[outer_], scalar(lines.end)));
  }

  /// How far this run is inside every window.
  Lanes unmasked_end() {
    Lanes length = end_;
    for (const Value node : body_) {
      if (!has_window(node->op) || (is_whole(node, inner_) && is_whole(node, outer_))) continue;
      const Span span = window_of(node)[inner_];
      const Lanes from_start =
          code_.CreateAnd(line_is_inside(node), code_.CreateIsNull(scalar(span.begin)));
      length =
          code_.minimum(length, code_.CreateSelect(from_start, scalar(span.end), code_.index(0)));
    }
    return length;
  }

  Lanes lanes_before(Lanes limit) {
    const Lanes count =
        code_.minimum(code_.CreateSub(limit, position_[inner_]), code_.index(width_));
    const Lanes clamped = code_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, count, code_.index(0));
    return code_.CreateICmpSLT(code_.lane_numbers(code_.getInt32Ty(), width_),
                               code_.splat(code_.CreateTrunc(clamped, code_.getInt32Ty()), width_));
  }

  /// The lanes inside the node's window; null for all of them.
  Lanes mask_of(Value node) {
    if (inside_ == nullptr) return nullptr;
    const Span span = window_of(node)[inner_];
    const Lanes end = end_ == length_ ? scalar(span.end) : code_.minimum(scalar(span.end), end_);
    const Lanes mask = lanes_before(code_.CreateSelect(line_is_inside(node), end, code_.index(0)));
    return is_constant(span.begin, 0)
               ? mask
               : code_.CreateAnd(mask, code_.CreateNot(lanes_before(scalar(span.begin))));
  }

  /// The lanes that an access touches; null for all of them.
  Lanes touched_by(Value access) {
    const Lanes mask = mask_of(access);
    if (!is_indexed(access)) return mask;
    const Lanes exists =
        code_.CreateICmpNE(vector(offset_of(access)), code_.splat(code_.index(kNowhere), width_));
    return mask != nullptr ? code_.CreateAnd(mask, exists) : exists;
  }

  /// The distance between the lanes of an access that lie close enough to move as one masked
  /// vector; zero for any other.
  [[nodiscard]] int spacing_of(Value access) const {
    constexpr int kWidestSpacing = 4;
    if (!offset_of(access)->shape()[inner_].is_one()) return 0;
    for (int spacing = 1; spacing <= kWidestSpacing; ++spacing)
      if (is_constant(stride_of(access, inner_), spacing)) return spacing;
    return 0;
  }

  /// Puts the lanes `spacing` apart, with zeros between them.
  Lanes spread(Lanes lanes, int spacing) {
    if (spacing == 1) return lanes;
    llvm::SmallVector<int> sources;
    for (int lane = 0; lane < width_ * spacing; ++lane)
      sources.push_back(lane % spacing == 0 ? lane / spacing : width_);
    return code_.CreateShuffleVector(lanes, llvm::Constant::getNullValue(lanes->getType()),
                                     sources);
  }
  Lanes spread_mask(Lanes mask, int spacing) {
    return spread(mask != nullptr ? mask : code_.splat(code_.getTrue(), width_), spacing);
  }

  /// Where the tile's element at `position` lies, if its first is at `offset`.
  Lanes element_address(Value access, Lanes offset, const PerAxis<Lanes>& position) {
    for (const Axis axis : kAxes)
      offset =
          code_.CreateAdd(offset, code_.CreateMul(position[axis], scalar(stride_of(access, axis))));
    return frame_.tensor_address(access, offset);
  }

  Lanes address_in_line(Value access, Lanes element) {
    PerAxis<Lanes> position = position_;
    position[inner_] = element;
    return element_address(access, scalar(offset_of(access)), position);
  }

  /// One pointer if the lanes are evenly and closely spaced, else one per lane.
  Lanes address_of(Value access) {
    const bool has_lane_offsets = !offset_of(access)->shape()[inner_].is_one();
    const Lanes first = element_address(
        access, has_lane_offsets ? code_.index(0) : scalar(offset_of(access)), position_);
    if (spacing_of(access) > 0) return first;
    const Lanes steps = code_.CreateMul(code_.lane_numbers(code_.getInt64Ty(), width_),
                                        vector(stride_of(access, inner_)));
    return code_.address(
        access->dtype(), first,
        has_lane_offsets ? code_.CreateAdd(steps, vector(offset_of(access))) : steps);
  }

  Lanes load(Value node) {
    const DType dtype = node->dtype();
    const Lanes mask = touched_by(node);
    if (mask == nullptr && is_contiguous(node)) return code_.load(dtype, address_of(node), width_);
    const Lanes fill = code_.to_memory(vector(payload_of(node)), dtype);
    const llvm::Align alignment(bytes_of(dtype));
    const int spacing = spacing_of(node);
    if (spacing == 0)
      return code_.from_memory(
          code_.CreateMaskedGather(fill->getType(), address_of(node), alignment, mask, fill),
          dtype);
    const Lanes fills = spread(fill, spacing);
    Lanes loaded = code_.CreateMaskedLoad(fills->getType(), address_of(node), alignment,
                                          spread_mask(mask, spacing), fills);
    if (spacing > 1)
      loaded = code_.CreateShuffleVector(loaded, llvm::createStrideMask(0, spacing, width_));
    return code_.from_memory(loaded, dtype);
  }

  void store(Value node) {
    const Lanes mask = touched_by(node);
    const Lanes stored = code_.to_memory(vector(payload_of(node)), node->dtype());
    const llvm::Align alignment(bytes_of(node->dtype()));
    const int spacing = spacing_of(node);
    if (spacing == 0)
      code_.CreateMaskedScatter(stored, address_of(node), alignment, mask);
    else if (mask != nullptr || spacing > 1)
      code_.CreateMaskedStore(spread(stored, spacing), address_of(node), alignment,
                              spread_mask(mask, spacing));
    else
      code_.CreateAlignedStore(stored, address_of(node), alignment);
  }

  void atomic_add(Value node) {
    const Lanes mask = touched_by(node);
    const int spacing = spacing_of(node);
    const Lanes addresses = address_of(node);
    const Lanes terms = vector(payload_of(node));
    code_.loop(code_.index(0), code_.index(width_), 1, [&](Lanes lane) {
      code_.branch(mask != nullptr ? code_.CreateExtractElement(mask, lane) : code_.getTrue(), [&] {
        const Lanes address = spacing > 0
                                  ? code_.address(node->dtype(), addresses,
                                                  code_.CreateMul(lane, code_.index(spacing)))
                                  : code_.CreateExtractElement(addresses, lane);
        emit_atomic_add(code_, node->dtype(), address, code_.CreateExtractElement(terms, lane));
      });
    });
  }

  /// Asks for the lines of one vector of `dtype`, `bytes_ahead` after `first`.
  void prefetch(DType dtype, Lanes first, int bytes_ahead, Cache cache) {
    for (int byte = 0; byte < width_ * bytes_of(dtype); byte += kCacheLine)
      code_.prefetch(code_.address(DType::INT8, first, code_.index(bytes_ahead + byte)), cache);
  }

  /// Arithmetic fills the reorder window before the hardware has asked for enough lines. Fetching
  /// ahead took a two-sweep row kernel from 0.62 to 0.91 of the memory floor.
  void prefetch_ahead(Value access) {
    constexpr int kBytesAhead = 2048;
    const bool runs_on =
        domain_[outer_].is_one() || frame_.program.capacity(domain_[inner_]) > kBytesAhead;
    if (inside_ == nullptr && runs_on && is_contiguous(access) &&
        !frame_.program.is_scratch(access->index()))
      prefetch(access->dtype(), address_of(access), kBytesAhead, Cache::First);
  }

  Lanes iota(Value node) {
    const Axis axis = node->attributes.axis;
    const Lanes first = code_.splat(code_.CreateTrunc(position_[axis], code_.getInt32Ty()), width_);
    return axis == inner_ ? code_.CreateAdd(first, code_.lane_numbers(code_.getInt32Ty(), width_))
                          : first;
  }

  Lanes emit_node(Value node) {
    if (is_elementwise(node->op)) {
      llvm::SmallVector<Lanes> operands;
      for (const Value operand : node->operands) operands.push_back(vector(operand));
      return emit_elementwise(code_, node, operands);
    }
    if (is_access(node->op)) prefetch_ahead(node);
    switch (node->op) {
      case Op::Broadcast: return vector(node->operands[0]);
      case Op::Iota: return iota(node);
      case Op::Load: return load(node);
      case Op::Get:
        return code_.load(node->dtype(), frame_.variable_address(node->index(), position_),
                          node->shape()[inner_].is_one() ? 0 : width_);
      case Op::Mask:
        return inside_ != nullptr ? code_.CreateSelect(mask_of(node), vector(masked_by(node)),
                                                       vector(payload_of(node)))
                                  : vector(masked_by(node));
      case Op::RunningMax:
        return reductions_.track_maximum(node, vector(node->operands[0]), inside_);
      case Op::Set:
        code_.store(node->dtype(), frame_.variable_address(node->index(), position_),
                    vector(node->operands[0]));
        break;
      case Op::Store: store(node); break;
      case Op::AtomicAdd: atomic_add(node); break;
      case Op::Prefetch:
        prefetch(node->dtype(),
                 frame_.tensor_address(
                     node, code_.CreateAdd(scalar(node->operands[0]), position_[inner_])),
                 0, Cache::Second);
        break;
      default: reductions_.accumulate(node, vector(node->operands[0]), inside_, position_);
    }
    return nullptr;
  }

  /// Does an access the ordinary way, unless its row is streamed.
  void emit_unless_streamed(Value access) {
    const bool is_store = access->op == Op::Store;
    const auto streamed = [&] {
      if (is_store)
        stream(code_, code_.to_memory(vector(payload_of(access)), access->dtype()),
               address_of(access));
    };
    code_.branch(is_store ? streams(frame_, access, address_in_line(access, begin_), length_, trip_)
                          : streams_long_rows(frame_, access, length_),
                 streamed, [&] { emit_node(access); });
  }

  void emit_body(Lanes first, int width, bool is_masked) {
    position_[inner_] = first;
    width_ = width;
    inside_ = is_masked ? lanes_before(end_) : nullptr;
    for (const Value node : body_) {
      if (!is_masked && may_stream(frame_.program, node))
        emit_unless_streamed(node);
      else
        frame_.values[node] = emit_node(node);
    }
  }

  Frame& frame_;
  Code& code_;
  Value sweep_;
  const std::vector<Value>& body_;
  Shape domain_;
  Axis inner_;
  Axis outer_;
  int lanes_;
  int trip_;
  Lanes length_;
  Reductions reductions_;

  Lanes begin_ = nullptr;  ///< Of the run of a line that is being emitted.
  Lanes end_ = nullptr;
  PerAxis<Lanes> position_;
  int width_ = 0;
  Lanes inside_ = nullptr;  ///< The lanes inside the run; null in the unmasked loop.
};

}  // namespace

void emit_sweep(Frame& frame, Value sweep, Lanes spread) {
  SweepEmitter emitter{frame, sweep};
  if (has_segments(frame.program, sweep))
    emitter.emit_in_segments(spread);
  else
    emitter.emit();
}

}  // namespace pto::jit::cpu
