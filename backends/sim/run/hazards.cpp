#include "backends/sim/run/hazards.hpp"

#include <algorithm>

#include "backends/sim/run/violation.hpp"

namespace pto::jit::sim {
namespace {

std::string describe(const Flag& flag) {
  return fmt::format("flag {} from {} to {}", flag.id, label(flag.from), label(flag.to));
}

Violation race(const Access& earlier, const Instruction& culprit, const Access& later) {
  const std::string place =
      later.resource >= kBufferCount
          ? fmt::format("tensor @{}", later.resource - kBufferCount)
          : fmt::format("bytes {} to {} of {}", std::max(earlier.begin, later.begin),
                        std::min(earlier.end, later.end), kSpaceNames[later.resource]);
  return {fmt::format("hazard: {} {} {}, which {} {} in {} at {}:{}, with no flag between them",
                      label(later.pipe), later.writes ? "writes" : "reads", place,
                      label(earlier.pipe), earlier.writes ? "writes" : "reads", culprit.name,
                      culprit.site.file != nullptr ? culprit.site.file : "?", culprit.site.line)};
}

/// Whether whatever races with `earlier` from now on also races with `later`, which follows it.
bool supersedes(const Access& later, const Access& earlier) {
  return later.begin <= earlier.begin && earlier.end <= later.end &&
         (later.writes || (!earlier.writes && later.pipe == earlier.pipe));
}

}  // namespace

void HazardCheck::access(const Instruction& instruction) {
  accesses_.clear();
  list_accesses(instruction, accesses_);
  Knowledge& known = known_[instruction.pipe];
  const std::int64_t number = ++known[instruction.pipe];
  for (const Access& access : accesses_) {
    std::vector<Touch>& touches = touches_[access.resource];
    for (const Touch& touch : touches)
      if (touch.access.races_with(access) && touch.number > known[touch.access.pipe])
        throw race(touch.access, *touch.instruction, access);
    std::erase_if(touches, [&](const Touch& touch) { return supersedes(access, touch.access); });
    touches.push_back({access, number, &instruction});
  }
}

void HazardCheck::set(const Flag& flag) {
  if (!raised_.try_emplace({flag.channel(), flag.id}, Raised{flag, known_[flag.from]}).second)
    throw Violation{fmt::format("{} is set again before anything waits for it", describe(flag))};
}

void HazardCheck::wait(const Flag& flag) {
  const auto raised = raised_.extract({flag.channel(), flag.id});
  if (raised.empty())
    throw Violation{fmt::format("deadlock: {} is awaited but never set", describe(flag))};
  Knowledge& known = known_[flag.to];
  std::ranges::transform(known, raised.mapped().knowledge, known.begin(), std::ranges::max);
}

void HazardCheck::finish() const {
  if (!raised_.empty())
    throw Violation{
        fmt::format("{} is set but never awaited", describe(raised_.begin()->second.flag))};
}

}  // namespace pto::jit::sim
