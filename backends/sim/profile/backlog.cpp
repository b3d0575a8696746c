#include "backends/sim/profile/backlog.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>
#include <set>

#include "backends/sim/run/core.hpp"
#include "jit/runtime/fork_guard.hpp"

namespace pto::jit::sim {
namespace {

/// The memory that simulated devices have handed out.
class Allocations {
 public:
  void add(const std::shared_ptr<void>& memory, std::size_t bytes) {
    const ByteRange range = byte_range(memory.get(), bytes);
    const ForkGuard no_fork;
    const std::scoped_lock lock{mutex_};
    if (by_start_.size() >= next_purge_) {
      std::erase_if(by_start_, [](const auto& entry) { return entry.second.owner.expired(); });
      next_purge_ = 2 * (by_start_.size() + 1);
    }
    by_start_.erase(by_start_.lower_bound(range.begin), by_start_.lower_bound(range.end));
    by_start_[range.begin] = {range.end, memory};
  }

  std::shared_ptr<void> owner_of(const ByteRange& range) {
    const ForkGuard no_fork;
    const std::scoped_lock lock{mutex_};
    const auto after = by_start_.upper_bound(range.begin);
    if (after == by_start_.begin() || std::prev(after)->second.end < range.end) return nullptr;
    return std::prev(after)->second.owner.lock();
  }

 private:
  struct Entry {
    std::int64_t end = 0;
    std::weak_ptr<void> owner;
  };

  std::mutex mutex_;
  std::map<std::int64_t, Entry> by_start_;
  std::size_t next_purge_ = 0;
};

Allocations& allocations() {
  static Allocations all;
  return all;
}

bool any_intersect(const std::vector<ByteRange>& some, const std::vector<ByteRange>& others) {
  return std::ranges::any_of(some, [&](const ByteRange& one) {
    return std::ranges::any_of(others,
                               [&](const ByteRange& other) { return one.intersects(other); });
  });
}

}  // namespace

std::shared_ptr<void> note_allocation(std::shared_ptr<void> memory, std::size_t bytes) {
  if (memory) allocations().add(memory, bytes);
  return memory;
}

bool Backlog::Uses::conflicts_with(const Uses& other) const {
  return any_intersect(written, other.read) || any_intersect(read, other.written) ||
         any_intersect(written, other.written);
}

bool Backlog::put_off(const std::shared_ptr<const Stream>& stream, const Essentials& essentials,
                      const Machine& machine, const std::int64_t* words) {
  const Signature& signature = *stream->signature;
  std::set<std::pair<int, bool>> accesses;
  bool prints = false;
  for_each_instruction(stream->body, [&](const Instruction& instruction) {
    prints |= instruction.opcode == Opcode::Print;
    if (instruction.tensor >= 0 && !stream->is_scratch(instruction.tensor))
      accesses.emplace(instruction.tensor, instruction.opcode != Opcode::Load);
  });

  Launch launch{stream, &machine, {words, words + signature.word_count}};
  Uses needed;
  for (const auto& [tensor, writes] : accesses) {
    const ByteRange range = byte_range(signature.parameters[tensor], words);
    if (range.begin == range.end) continue;
    (writes ? launch.uses.written : launch.uses.read).push_back(range);
    if (essentials.reads(tensor)) needed.read.push_back(range);
    launch.owners.push_back(allocations().owner_of(range));
  }

  // A kernel's later stages may well need this one, and it could not be computed then.
  const bool is_fleeting_stage =
      std::ranges::any_of(signature.parameters, &Parameter::is_appended) &&
      std::ranges::count(launch.owners, nullptr) > 0;
  if (prints || is_fleeting_stage || needed.conflicts_with(launch.uses)) {
    compute_before(std::move(launch.uses));
    return false;
  }
  compute_before(std::move(needed));
  launches_.push_back(std::move(launch));
  return true;
}

void Backlog::settle(const ByteRange& memory) { compute_before({.read = {}, .written = {memory}}); }

void Backlog::settle_all() { settle({0, std::numeric_limits<std::int64_t>::max()}); }

void Backlog::compute_before(Uses uses) {
  std::vector<Launch> due;
  for (Launch& launch : launches_ | std::views::reverse) {
    if (!launch.uses.conflicts_with(uses)) continue;
    std::ranges::copy(launch.uses.read, std::back_inserter(uses.read));
    std::ranges::copy(launch.uses.written, std::back_inserter(uses.written));
    due.push_back(std::exchange(launch, {}));
  }
  std::erase_if(launches_, [](const Launch& launch) { return !launch.stream; });

  for (const Launch& launch : due | std::views::reverse) {
    if (std::ranges::count(launch.owners, nullptr) > 0)
      fail(launch.stream->signature->kernel, Site{"profile"},
           "a timing-only profile put off this launch, and now needs it, but its tensors may be "
           "gone; make them on the simulated device, or leave out timing_only");
    execute(*launch.stream, *launch.machine, launch.words.data());
  }
}

}  // namespace pto::jit::sim
