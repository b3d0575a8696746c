#include "backends/cpu/emit/scans.hpp"

#include <algorithm>

#include <llvm/Analysis/VectorUtils.h>

#include "backends/cpu/emit/arithmetic.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit::cpu {

Scans::Scans(Frame& frame, Value sweep, int lanes)
    : frame_(frame),
      code_(frame.code),
      inner_(inner_axis(sweep->shape())),
      lanes_(lanes),
      scans_(find_all(sweep->regions[0], Op::Scan)) {}

bool Scans::reverses(Axis axis) const {
  return !scans_.empty() && scans_[0]->attributes.axis == axis && scans_[0]->attributes.reversed;
}

Lanes Scans::emit(Step& step, Value scan) {
  const Value first = frame_.first_siblings[scan];
  if (first == scan) {
    Items items;
    for (const Value tile : tiles_of(scan)) items.push_back(step.vector(tile));
    results_[scan] = scan->attributes.axis == inner_ ? along_vectors(step, scan, items)
                                                     : across_vectors(step, scan, items);
  }
  return results_.at(first)[scan->index()];
}

Scans::Items Scans::combined_if(Lanes has_earlier, Value scan, const Items& earlier,
                                const Items& later) {
  Items results = combine(
      scan, earlier, later,
      [&](Value scalar) { return code_.splat(frame_.values[scalar], Code::lanes_of(later[0])); },
      [&](Value node, const Items& operands) { return emit_elementwise(code_, node, operands); });
  for (std::size_t k = 0; k < results.size(); ++k)
    results[k] = code_.CreateSelect(has_earlier, results[k], later[k]);
  return results;
}

Scans::Items Scans::moved(const Items& items, llvm::function_ref<int(int)> source_of_lane) {
  llvm::SmallVector<int> sources;
  for (int lane = 0; lane < lanes_; ++lane)
    sources.push_back(std::clamp(source_of_lane(lane), 0, lanes_ - 1));
  Items results;
  for (const Lanes item : items) results.push_back(code_.CreateShuffleVector(item, sources));
  return results;
}

Scans::Items Scans::within_register(Value scan, Items items, Lanes first) {
  const bool reversed = scan->attributes.reversed;
  const auto in_every_lane = [&](Lanes number) {
    return code_.splat(code_.CreateTrunc(number, code_.getInt32Ty()), lanes_);
  };
  const Lanes lane = code_.lane_numbers(code_.getInt32Ty(), lanes_);
  const Lanes counted = code_.maximum(
      code_.minimum(code_.CreateSub(frame_.values[count_of(scan)], first), code_.index(lanes_)),
      code_.index(0));
  for (int distance = 1; distance < lanes_; distance *= 2) {
    const Lanes has_earlier =
        reversed ? code_.CreateICmpSLT(lane, in_every_lane(code_.plus(counted, -distance)))
                 : code_.CreateICmpSGE(lane, in_every_lane(code_.index(distance)));
    const Items earlier =
        moved(items, [&](int to) { return reversed ? to + distance : to - distance; });
    items = combined_if(has_earlier, scan, earlier, items);
  }
  return items;
}

/// The carry grows by each register's own total, so that it never waits for a shuffle.
Scans::Items Scans::along_vectors(Step& step, Value scan, const Items& items) {
  const bool reversed = scan->attributes.reversed;
  const int registers = step.width() / lanes_;
  std::vector<llvm::AllocaInst*>& carries = carries_[scan];
  std::vector<llvm::SmallVector<Lanes>> parts(items.size(), llvm::SmallVector<Lanes>(registers));
  for (int turn = 0; turn < registers; ++turn) {
    const int part = reversed ? registers - 1 - turn : turn;
    const Lanes first = code_.plus(step.position()[inner_], std::int64_t{part} * lanes_);
    Items own, carry;
    for (const Lanes item : items) own.push_back(code_.part(item, part * lanes_, lanes_));
    for (std::size_t k = 0; k < items.size(); ++k) {
      if (carries.size() == k) carries.push_back(code_.local(own[k]->getType()));
      carry.push_back(code_.CreateFreeze(code_.read(carries[k])));
    }
    own = within_register(scan, own, first);
    const Lanes has_carry =
        reversed ? code_.CreateICmpSLT(code_.plus(first, lanes_), frame_.values[count_of(scan)])
                 : code_.CreateIsNotNull(first);
    const Items total = moved(own, [&](int /*lane*/) { return reversed ? 0 : lanes_; });
    const Items results = combined_if(has_carry, scan, carry, own);
    carry = combined_if(has_carry, scan, carry, total);
    for (std::size_t k = 0; k < items.size(); ++k) {
      parts[k][part] = results[k];
      code_.CreateStore(carry[k], carries[k]);
    }
  }
  Items results;
  for (const auto& pieces : parts)
    results.push_back(registers == 1 ? pieces[0] : llvm::concatenateVectors(code_, pieces));
  return results;
}

Scans::Items Scans::across_vectors(Step& step, Value scan, const Items& items) {
  const Lanes line = step.position()[other(inner_)];
  const Lanes has_earlier =
      scan->attributes.reversed
          ? code_.CreateICmpSLT(code_.plus(line, 1), frame_.values[count_of(scan)])
          : code_.CreateIsNotNull(line);
  const auto dtype = [&](std::size_t k) { return tiles_of(scan)[k]->dtype(); };
  const auto address = [&](std::size_t k) {
    return code_.address(dtype(k), frame_.earlier_lines.at(scan)[k], step.position()[inner_]);
  };
  Items earlier;
  for (std::size_t k = 0; k < items.size(); ++k)
    earlier.push_back(code_.load(dtype(k), address(k), step.width()));
  Items results = combined_if(has_earlier, scan, earlier, items);
  for (std::size_t k = 0; k < items.size(); ++k) code_.store(dtype(k), address(k), results[k]);
  return results;
}

}  // namespace pto::jit::cpu
