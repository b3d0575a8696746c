#include "backends/cpu/launch/launcher.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "backends/cpu/launch/threads.hpp"
#include "backends/cpu/plan/segments.hpp"
#include "jit/runtime/deep_stack.hpp"

namespace pto::jit::cpu {
namespace {

/// Elements that take a few microseconds, which is what waking another thread costs.
constexpr double kElementsPerPart = 1 << 15;
/// Several parts for each thread even out iterations that differ in cost.
constexpr int kPartsPerThread = 16;
/// Stands in for a count that only the running kernel knows.
constexpr std::int64_t kUnknownCount = 256;

constexpr std::int64_t kLargestKeptScratch = 64 << 20;
/// Each value may be spilled: four registers of it, twice over.
constexpr std::size_t kSpillPerNode = 512;

/// Hands out parts, and keeps the first that fails.
class Run {
 public:
  Run(Entry entry, const std::int64_t* words, std::int64_t parts, pto_launch_spread spread)
      : entry_(entry), spread_(spread), words_(words), parts_(parts), failed_part_(parts) {}

  void work() {
    pto_launch_scratch& scratch = own_scratch();
    for (std::int64_t part = next_++; part < parts_; part = next_++) {
      std::int64_t found[1 + kMaxFaultValues] = {};
      const std::int64_t result =
          pto_launch_part(entry_, words_, &scratch, part, parts_, found, spread_);
      if (result != kFinished) stop(part, result, std::bit_cast<Fault>(found));
    }
    if (scratch.bytes > kLargestKeptScratch) std::free(std::exchange(scratch, {}).memory);
  }

  std::int64_t outcome = kFinished;
  Fault fault;

 private:
  void stop(std::int64_t part, std::int64_t result, const Fault& found) {
    const std::scoped_lock lock{mutex_};
    next_ = parts_;
    if (part > failed_part_) return;
    failed_part_ = part;
    outcome = result;
    fault = found;
  }

  Entry entry_;
  pto_launch_spread spread_;
  const std::int64_t* words_;
  std::int64_t parts_;
  std::int64_t failed_part_;
  std::atomic<std::int64_t> next_ = 0;
  std::mutex mutex_;
};

}  // namespace

Launcher::Launcher(const Program& planned, LoadedCode code)
    : code_(std::move(code)),
      faults_(planned),
      kernel_(planned.signature->kernel),
      prints_(prints(planned)),
      most_spilled_(kSpillPerNode * planned.nodes->size()) {
  if (const Value iterations = parallel_iterations(planned)) grid_size_.emplace(iterations);
  collect_work(planned, planned.body, {});
}

void Launcher::collect_work(const Program& planned, const Region& region,
                            const std::vector<HostValue>& trip_counts) {
  work_.push_back({{}, trip_counts});
  for (const Value node : region.nodes) {
    if (node->op == Op::Sweep) {
      work_.push_back({node->shape(), trip_counts, has_segments(planned, node)});
      continue;
    }
    if (node->op == Op::Accumulate) {
      // A sweep's element takes about as long as this many multiply-adds.
      constexpr std::int64_t kSteps = 8;
      const auto& [depth, cols] = node->operands[1]->shape();
      work_.push_back(
          {{node->shape().rows, {cols.number * ceil_div(depth.number, kSteps)}}, trip_counts});
    }
    std::vector<HostValue> inner_counts = trip_counts;
    if (node->op == Op::For) inner_counts.emplace_back(node->operands[1]);
    for (const Region& inner : node->regions) collect_work(planned, inner, inner_counts);
  }
}

double Launcher::Work::elements(const std::int64_t* words) const {
  // Even one element costs as much as a register of them.
  constexpr double kLeastElements = 16;
  double amount = kLeastElements + (static_cast<double>(value_of(domain.rows, words)) *
                                    static_cast<double>(value_of(domain.cols, words)));
  for (const HostValue& trips : trip_counts)
    amount *= static_cast<double>(trips.evaluate(words).value_or(kUnknownCount));
  return amount;
}

std::int64_t Launcher::count_parts(const std::int64_t* words, std::int64_t iterations) const {
  if (iterations <= 1) return 1;
  double elements = 0;
  for (const Work& work : work_) elements += work.elements(words);
  const double worthwhile = elements * static_cast<double>(iterations) / kElementsPerPart;
  if (worthwhile < 2 || thread_count() == 1) return 1;
  return std::min(iterations, static_cast<std::int64_t>(
                                  std::min<double>(worthwhile, thread_count() * kPartsPerThread)));
}

bool Launcher::shares_rows(const std::int64_t* words, std::int64_t iterations) const {
  if (std::ranges::none_of(work_, &Work::has_segments) ||
      thread_count() <= std::max<std::int64_t>(iterations, 1))
    return false;
  double alone = 0;
  double shared = 0;
  for (const Work& work : work_) {
    const std::int64_t segments =
        work.has_segments ? ceil_div(value_of(work.domain.cols, words), kSegmentElements) : 1;
    const double elements = work.elements(words);
    alone += elements;
    shared += elements / static_cast<double>(std::clamp<std::int64_t>(segments, 1, thread_count()));
  }
  return shared * static_cast<double>(iterations) < alone;
}

void Launcher::launch(const std::int64_t* words, const Queue& /*queue*/) {
  constexpr std::size_t kForCalls = 1 << 20;
  if (most_spilled_ < stack_room())
    run_grid(words);
  else
    run_on_deep_stack(most_spilled_ + kForCalls, [&] { run_grid(words); });
}

void Launcher::run_grid(const std::int64_t* words) const {
  const std::int64_t iterations =
      grid_size_ ? grid_size_->evaluate(words).value_or(kUnknownCount) : 1;
  const bool shares = shares_rows(words, iterations);
  const std::int64_t parts = shares ? 1 : count_parts(words, iterations);
  Run run{code_.entry, words, parts, shares ? spread_over_threads : pto_launch_in_order};
  if (parts == 1)
    run.work();
  else
    on_threads(thread_count(), [&](std::int64_t /*thread*/) { run.work(); });
  if (prints_) std::fflush(stdout);
  if (run.outcome == kFaulted) throw Error{faults_.describe(run.fault)};
  if (run.outcome != kFinished)
    fail(kernel_, Site{"launch"}, "out of memory: each thread needs {} bytes for its tiles",
         run.outcome);
}

}  // namespace pto::jit::cpu
