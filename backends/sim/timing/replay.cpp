// Each pipe works through its instructions in order, and starts one when it is free, the scalar
// pipe has reached it, and the flags that it waits for are raised. Cores meet only in memory, so
// each runs on until it needs a tensor, and the earliest such transfer of any core goes next.
#include "backends/sim/timing/replay.hpp"

#include <algorithm>
#include <optional>
#include <queue>
#include <tuple>

namespace pto::jit::sim {
namespace {

/// How many instructions may be in the pipes' queues. It only bounds the simulator's memory.
constexpr std::size_t kMostQueued = 1024;

class CoreClock {
 public:
  struct Transfer {
    double start;
    int core;
    Pipe pipe;

    auto operator<=>(const Transfer&) const = default;
  };

  CoreClock(const Journal& journal, int core, const Machine& machine, Activity& activity,
            bool keeps_events)
      : journal_(journal),
        own_(journal.cores()[core]),
        core_(core),
        machine_(machine),
        activity_(activity),
        keeps_events_(keeps_events) {
    for (Lane& lane : lanes_) lane.free = machine.launch_cycles;
  }

  /// Runs all that needs no memory, and returns the first transfer that is then due.
  std::optional<Transfer> advance() {
    for (bool has_moved = true; has_moved;) {
      has_moved = issue();
      for (Lane& lane : lanes_) has_moved |= drain(lane);
    }
    std::optional<Transfer> first;
    for (const Lane& lane : lanes_) {
      if (lane.queue.empty() || lane.queue.front().step->footprints == 0) continue;
      const Transfer due{lane.next_start(), core_, lane.queue.front().step->instruction->pipe};
      first = std::min(first.value_or(due), due);
    }
    return first;
  }

  void perform(const Transfer& transfer, MemorySystem& memory) {
    Lane& lane = lanes_[transfer.pipe];
    const Issued& next = lane.queue.front();
    const Opcode opcode = next.step->instruction->opcode;
    double end = transfer.start + next.cost->cycles;
    bool waits_for_ddr = false;
    for (std::size_t k = 0; k < next.step->footprints; ++k) {
      const MemorySystem::Service service =
          memory.serve(own_.footprints[next.first_footprint + k], opcode != Opcode::Store,
                       opcode != Opcode::Load, transfer.start);
      end = std::max(end, service.end);
      waits_for_ddr |= service.waits_for_ddr;
    }
    if (waits_for_ddr) lane.landed = end + machine_.memory.miss_cycles;
    complete(lane, transfer.start, end - transfer.start);
  }

  void finish() {
    run_scalars(own_.last_scalar_cycles);
    double end = 0;
    for (const Lane& lane : lanes_) end = std::max({end, lane.free, lane.landed});
    activity_.cycles = std::max(activity_.cycles, end);
    activity_.core_cycles += end - machine_.launch_cycles;
    ++activity_.cores;
  }

 private:
  struct Issued {
    const Step* step;
    const Cost* cost;
    double time;
    std::size_t first_footprint;
  };

  struct Lane {
    std::queue<Issued> queue;
    double free = 0;
    double landed = 0;     ///< Data from DDR comes late, but the pipe need not wait for it.
    double work_end = -1;  ///< Of the last instruction that was not a flag.

    [[nodiscard]] double next_start() const { return std::max(free, queue.front().time); }
  };

  void run_scalars(double cycles) {
    lanes_[Pipe::S].free += cycles;
    activity_.busy[Pipe::S] += cycles;
  }

  /// The scalar pipe hands out instructions until it has to wait for a flag itself.
  bool issue() {
    Lane& scalar = lanes_[Pipe::S];
    const std::size_t before = issued_;
    while (issued_ < own_.steps.size() && scalar.queue.empty() && queued_ < kMostQueued) {
      const auto& [step, cost] = journal_.step(own_.steps[issued_++]);
      run_scalars(step.scalar_cycles);
      lanes_[step.instruction->pipe].queue.push({&step, &cost, scalar.free, footprints_});
      footprints_ += step.footprints;
      ++queued_;
      drain(scalar);
    }
    return issued_ > before;
  }

  bool drain(Lane& lane) {
    const std::size_t before = queued_;
    while (!lane.queue.empty() && lane.queue.front().step->footprints == 0) {
      const Issued& next = lane.queue.front();
      const double start = lane.next_start();
      if (!is_flag(*next.step->instruction))
        complete(lane, start,
                 next.cost->cycles + (start == lane.work_end ? 0 : next.cost->startup));
      else if (!pass_flag(lane, *next.step->instruction, start))
        break;
    }
    return queued_ < before;
  }

  /// False for a wait whose set has not been reached.
  bool pass_flag(Lane& lane, const Instruction& instruction, double start) {
    const Flag& flag = instruction.flag;
    std::queue<double>& raised = raised_[{flag.from, flag.to, flag.id}];
    if (instruction.opcode == Opcode::SetFlag) {
      raised.push(std::max(start, lane.landed) + machine_.flag_cycles);
    } else {
      if (raised.empty()) return false;
      start = std::max(start, raised.front());
      raised.pop();
    }
    lane.free = start + machine_.flag_cycles;
    lane.queue.pop();
    --queued_;
    return true;
  }

  void complete(Lane& lane, double start, double cycles) {
    const Instruction& instruction = *lane.queue.front().step->instruction;
    const Cost& cost = *lane.queue.front().cost;
    lane.free = lane.work_end = start + cycles;
    lane.queue.pop();
    --queued_;
    activity_.busy[instruction.pipe] += cycles;
    if (cost.bytes > 0) activity_.bytes[cost.path] += cost.bytes;
    const Site& site = instruction.site;
    if (keeps_events_)
      activity_.events.push_back({core_,
                                  std::string{label(instruction.pipe)},
                                  instruction.name,
                                  start,
                                  cycles,
                                  {site.file != nullptr ? site.file : "", site.line}});
  }

  const Journal& journal_;
  const Journal::Core& own_;
  int core_;
  const Machine& machine_;
  Activity& activity_;
  bool keeps_events_;
  PerPipe<Lane> lanes_;
  std::map<std::tuple<Pipe, Pipe, int>, std::queue<double>> raised_;
  std::size_t issued_ = 0, footprints_ = 0, queued_ = 0;
};

}  // namespace

Activity replay(const Journal& journal, const Machine& machine, bool keeps_events) {
  using Transfer = CoreClock::Transfer;
  Activity activity;
  MemorySystem memory{machine.memory};
  std::deque<CoreClock> clocks;
  std::priority_queue<Transfer, std::vector<Transfer>, std::greater<>> due;
  const auto advance = [&](CoreClock& clock) {
    if (const std::optional<Transfer> next = clock.advance())
      due.push(*next);
    else
      clock.finish();
  };
  for (int core = 0; core < std::ssize(journal.cores()); ++core)
    advance(clocks.emplace_back(journal, core, machine, activity, keeps_events));
  while (!due.empty()) {
    const Transfer transfer = due.top();
    due.pop();
    clocks[transfer.core].perform(transfer, memory);
    advance(clocks[transfer.core]);
  }
  activity.cycles = std::max(activity.cycles, memory.drained());
  activity.memory = memory.use();
  std::ranges::sort(activity.events, {}, [](const pto::sim::Event& event) {
    return std::tie(event.core, event.start, event.pipe, event.cycles);
  });
  return activity;
}

}  // namespace pto::jit::sim
