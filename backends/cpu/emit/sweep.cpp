#include "backends/cpu/emit/sweep.hpp"

#include <algorithm>

#include "backends/cpu/emit/arithmetic.hpp"
#include "backends/cpu/emit/outline.hpp"
#include "backends/cpu/emit/reductions.hpp"
#include "backends/cpu/emit/scans.hpp"
#include "backends/cpu/emit/streaming.hpp"
#include "backends/cpu/plan/segments.hpp"
#include "backends/cpu/plan/vectors.hpp"

namespace pto::jit::cpu {
namespace {

struct Segments {
  Lanes count;
  Lanes length;  ///< Of all but the last: whole trips and whole cache lines.
};

/// Of a row of `length` elements, which its sweep takes `trip` at a time.
Segments segments_of(Code& code, Lanes length, int trip) {
  constexpr std::int64_t kMostSegments = 128;
  const auto divided = [&](Lanes by) {
    return code.CreateUDiv(code.CreateAdd(length, code.plus(by, -1)), by);
  };
  const Lanes count =
      code.maximum(code.minimum(divided(code.index(kSegmentElements)), code.index(kMostSegments)),
                   code.index(1));
  return {count, code.round_up(divided(count), std::max(trip, kCacheLine))};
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
        lanes_(register_lanes(code_.machine, sweep)),
        trip_(lanes_ * registers_per_trip(code_.machine, frame.program, sweep)),
        shared_(find_shared_by_lanes(sweep)),
        length_(frame.extent(domain_[inner_])),
        reductions_(frame, sweep, lanes_),
        scans_(frame, sweep, lanes_) {}

  void emit() {
    for (const Value node : body_)
      if (frame_.transposed.contains(node))
        pack(code_, frame_.panel_of(node), frame_.transposed.at(node));
    reductions_.begin_sweep();
    walk_along(outer_, code_.index(0), frame_.extent(domain_[outer_]), 1, [&](Lanes line) {
      position_[outer_] = line;
      reductions_.begin_line();
      emit_line(code_.index(0), length_);
      reductions_.end_line(position_);
    });
  }

  void emit_in_segments(Lanes spread) {
    reductions_.begin_sweep();
    reductions_.begin_line();
    const Segments segments = segments_of(code_, length_, trip_);

    const Lanes stack = code_.CreateStackSave();
    const Lanes records = code_.CreateAlloca(reductions_.record_type(), segments.count);
    const auto record_of = [&](Lanes number) {
      return code_.CreateGEP(reductions_.record_type(), records, number);
    };
    const Closure segment = outline(code_, [&](Lanes number) {
      const Lanes begin = code_.CreateMul(number, segments.length);
      SweepEmitter{frame_, sweep_}.emit_segment(
          begin, code_.minimum(code_.CreateAdd(begin, segments.length), length_),
          record_of(number));
    });
    code_.CreateCall(
        llvm::FunctionType::get(code_.getVoidTy(),
                                {code_.getPtrTy(), code_.getPtrTy(), code_.getInt64Ty()}, false),
        spread, {segment.function, segment.captures, segments.count});
    code_.loop(code_.index(0), segments.count, 1,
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
    await_streams(frame_, sweep_->regions[0]);
  }

  /// Only aligned vectors can be streamed, so the elements before the first are a run of their own.
  void emit_line(Lanes begin, Lanes end) {
    const Value anchor = frame_.stream_plan.find_anchor(sweep_);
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
    // A row of two registers or less needs no loop, so its values can stay in registers.
    const std::int64_t capacity = frame_.program.capacity(domain_[inner_]);
    if (domain_[inner_].is_named() && capacity <= 2 * lanes_)
      return emit_body(begin, capacity <= lanes_ ? lanes_ : 2 * lanes_, true);
    const Lanes unmasked = code_.maximum(code_.CreateSub(unmasked_end(), begin), code_.index(0));
    const Lanes split = code_.CreateAdd(begin, code_.CreateAnd(unmasked, code_.index(-trip_)));
    const auto emit_remainder = [&] {
      walk_along(inner_, split, end, lanes_, [&](Lanes first) { emit_body(first, lanes_, true); });
    };
    if (scans_.reverses(inner_)) emit_remainder();
    walk_along(inner_, begin, split, trip_, [&](Lanes first) { emit_body(first, trip_, false); });
    if (!scans_.reverses(inner_)) emit_remainder();
  }

  /// Visits `begin`, `begin + step` and so on, in the order that the scans need.
  void walk_along(Axis axis, Lanes begin, Lanes end, int step,
                  llvm::function_ref<void(Lanes)> body) {
    if (!scans_.reverses(axis)) return code_.loop(begin, end, step, body);
    const Lanes last = code_.CreateAdd(
        begin, code_.plus(code_.round_up(code_.CreateSub(end, begin), step), -step));
    code_.loop(begin, end, step,
               [&](Lanes first) { body(code_.CreateSub(last, code_.CreateSub(first, begin))); });
  }

  Lanes scalar(Value value) { return frame_.values[value]; }

  Lanes line_exists(Value access) {
    const Lanes offset =
        code_.load(DType::INT64, frame_.variable_address(offset_of(access)->index(), position_));
    return code_.CreateICmpNE(offset, code_.index(kNowhere));
  }

  /// How far this run is inside every window.
  Lanes unmasked_end() {
    Lanes length = end_;
    for (const Value node : body_) {
      if (is_access(node->op) && is_indexed_by_row(node))
        length = code_.CreateSelect(line_exists(node), length, code_.index(0));
      if (!has_window(node->op) || (is_whole(node, inner_) && is_whole(node, outer_))) continue;
      const Span span = window_of(node)[inner_];
      const Lanes from_start =
          code_.CreateAnd(line_is_inside(frame_, node, outer_, position_[outer_]),
                          code_.CreateIsNull(scalar(span.begin)));
      length =
          code_.minimum(length, code_.CreateSelect(from_start, scalar(span.end), code_.index(0)));
    }
    return length;
  }

  Lanes address_in_line(Value access, Lanes element) {
    PerAxis<Lanes> position = position_;
    position[inner_] = element;
    return element_address(frame_, access, scalar(offset_of(access)), position);
  }

  Lanes emit_node(Step& step, Value node) {
    const auto operand = [&] { return step.vector(node->operands[0]); };
    if (is_elementwise(node->op)) {
      llvm::SmallVector<Lanes> operands;
      const int sharing =
          shared_.contains(node) && step.width() >= kSharingLanes ? kSharingLanes : 1;
      for (const Value each : node->operands) operands.push_back(step.vector(each, sharing));
      return emit_elementwise(code_, node, operands);
    }
    if (node->op == Op::Load) step.prefetch_ahead(node);
    switch (node->op) {
      case Op::Broadcast: return operand();
      case Op::Iota: return step.iota(node);
      case Op::Load: return step.load(node);
      case Op::Get:
        return code_.load(node->dtype(), frame_.variable_address(node->index(), step.position()),
                          node->shape()[inner_].is_one() ? 0 : step.width());
      case Op::Mask: {
        const Lanes kept = step.vector(masked_by(node));
        const Lanes mask = step.mask_of(node);
        return mask != nullptr ? code_.CreateSelect(mask, kept, step.vector(payload_of(node)))
                               : kept;
      }
      case Op::Scan: return scans_.emit(step, node);
      case Op::RunningMax: return reductions_.track_maximum(node, operand(), step.inside());
      case Op::Set:
        code_.store(node->dtype(), frame_.variable_address(node->index(), step.position()),
                    operand());
        break;
      case Op::Store: step.store(node); break;
      case Op::Atomic: step.update_atomically(node); break;
      case Op::Prefetch: step.prefetch(node); break;
      default: reductions_.accumulate(node, operand(), step.inside(), step.position());
    }
    return nullptr;
  }

  /// Does an access the ordinary way, unless its row is streamed.
  void emit_unless_streamed(Step& step, Value access) {
    const bool is_store = access->op == Op::Store;
    const auto streamed = [&] {
      if (is_store)
        stream(code_, code_.to_memory(step.vector(payload_of(access)), access->dtype()),
               step.address_of(access));
    };
    code_.branch(is_store ? streams(frame_, access, address_in_line(access, begin_), length_, trip_)
                          : will_stream(frame_, access, length_, trip_),
                 streamed, [&] { emit_node(step, access); });
  }

  void emit_body(Lanes first, int width, bool is_masked) {
    position_[inner_] = first;
    Step step{frame_, domain_, position_, width, is_masked ? end_ : nullptr};
    for (const Value node : body_) {
      if (!is_masked && frame_.stream_plan.may_stream(node))
        emit_unless_streamed(step, node);
      else
        frame_.values[node] = emit_node(step, node);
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
  std::set<Value> shared_;
  Lanes length_;
  Reductions reductions_;
  Scans scans_;

  Lanes begin_ = nullptr;  ///< Of the run of a line that is being emitted.
  Lanes end_ = nullptr;
  PerAxis<Lanes> position_;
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
