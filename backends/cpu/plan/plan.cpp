#include "backends/cpu/plan/plan.hpp"

#include "backends/cpu/plan/prefetch.hpp"
#include "backends/cpu/plan/radix_sort.hpp"
#include "backends/cpu/plan/row_limits.hpp"
#include "backends/cpu/plan/running_sums.hpp"
#include "backends/cpu/plan/segments.hpp"
#include "backends/cpu/plan/vectors.hpp"

namespace pto::jit::cpu {
namespace {

/// Its registers run along the rows of the result, and a single step gains nothing from packing.
bool suits_micro_kernel(Value product) {
  const Shape& right = product->operands[1]->shape();
  return !right.rows.is_one() && !right.cols.is_one();
}

Ordering ordering_of(const Program& program, Value node) {
  if (node->op == Op::ArgExtreme) return Ordering::ByValues;
  return node->op == Op::Scan || suits_radix_sort(program, node) ? Ordering::Own
                                                                 : Ordering::ByRanks;
}

}  // namespace

/// The bounds at which code changes: two registers, FP32 partial sums, what caches hold, and what
/// is worth sharing among threads.
std::int64_t size_class(std::int64_t size) {
  for (const std::int64_t capacity :
       {16, kLongestFloatSum, 1 << 14, 1 << 15, kLongestUndivided, kLongestHeld})
    if (size <= capacity) return capacity;
  return Facts{}.high;
}

std::int64_t fine_size_class(std::int64_t size) {
  constexpr std::int64_t kNarrowRegister = 8;
  return size <= kNarrowRegister ? kNarrowRegister : size_class(size);
}

Program plan_for(const Machine& machine, const Program& program, const Observer& observer) {
  Program lowered = lower(program, observer, &suits_micro_kernel, &ordering_of);
  if (contains(lowered.body, Op::Sort))
    lowered = pruned("lower_sorts", lower_sorts(lowered), observer);
  if (contains(lowered.body, Op::Scan))
    lowered = pruned("widen_running_sums", widen_running_sums(lowered), observer);
  const RowLimits limits = find_row_limits(lowered, machine);
  const Capacities capacities = [&](std::int64_t elements) {
    const bool fits = elements <= limits.held;
    const int cost = fits ? kCostlyOperation : 8 * kCostlyOperation;
    return Retention{.hold_cost = cost, .merge_exp_sums = !fits, .loop_hold_cost = cost};
  };
  Program planned = plan(lowered, capacities, observer);
  // Sweeps between products are bound by arithmetic, so their masks are worth a second form.
  if (contains(planned.body, Op::Accumulate))
    planned = checked("split_interior", split_interior(planned), observer);
  return checked("add_prefetches", add_prefetches(planned, limits.cached), observer);
}

}  // namespace pto::jit::cpu
