// The GPU's capacities, and the order of its own passes.
#include "backends/cuda/generate.hpp"

#include <algorithm>
#include <bit>

#include "backends/cuda/cuda.hpp"
#include "backends/cuda/emit/emit.hpp"
#include "backends/cuda/plan/barriers.hpp"
#include "backends/cuda/plan/cut_sweeps.hpp"
#include "backends/cuda/plan/field_casts.hpp"
#include "backends/cuda/plan/lines_in_place.hpp"
#include "backends/cuda/plan/matrix/read_panels.hpp"
#include "backends/cuda/plan/matrix/share_panels.hpp"
#include "backends/cuda/plan/matrix/transpose_products.hpp"
#include "backends/cuda/plan/packs.hpp"
#include "backends/cuda/plan/prefetch.hpp"
#include "backends/cuda/plan/sorts.hpp"
#include "backends/cuda/plan/temperatures.hpp"
#include "backends/cuda/plan/transposed_accesses.hpp"
#include "backends/cuda/plan/weights.hpp"

namespace pto::jit::cuda {
namespace {

/// Longer rows share one class, and are streamed.
constexpr std::int64_t kLongestClass = 1 << 21;
constexpr std::int64_t kLongestInWarp = 1024;
/// More elements are as fast from the cache, since their loop then has other work to overlap.
constexpr std::int64_t kMostHeldAcrossLoop = 2048;

/// A class wastes the slots between a row's length and its capacity, and every class costs a
/// compilation, so they grow finer as rows grow longer.
std::int64_t size_class(std::int64_t size) {
  if (size > kLongestClass) return Facts{}.high;
  const auto octave = static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(size, 8))));
  if (octave <= 256) return octave;
  return round_up(size, octave / (octave <= 4096 ? 4 : 8));
}

/// Up to `largest_held` elements, a tile's loads stay on chip.
Capacities capacities(bool has_products, std::int64_t largest_held) {
  return [=](std::int64_t elements) {
    if (elements > largest_held)
      return Retention{.hold_cost = 16 * kCostlyOperation, .merge_exp_sums = true};
    // Within a warp an exchange is a few shuffles, cheaper than a second exponential. Beyond one,
    // barriers cost more, and recomputing keeps 16-bit rows packed.
    Retention retention =
        has_products || elements <= kLongestInWarp
            ? Retention{.hold_loads = true, .hold_cost = kCostlyOperation, .feeds_last = true}
            : Retention{
                  .hold_loads = true, .hold_cost = 3 * kCostlyOperation, .merge_exp_sums = true};
    // A loop of products has no registers to spare.
    if (!has_products)
      retention.loop_hold_cost =
          elements <= kMostHeldAcrossLoop ? kRepeatedLoad : 2 * kCostlyOperation;
    return retention;
  };
}

/// What does not fit on chip is better read again than held in the workspace, and only a layout
/// shows what fits.
Program plan_for_chip(const Program& lowered, const Target& target, const KernelOptions& options,
                      const Observer& observer) {
  const bool has_products = contains(lowered.body, Op::MatMul);
  std::int64_t largest_held = find_transposed_line(lowered) != nullptr ? 1 : kLongestClass;
  Program planned = plan(lowered, capacities(has_products, largest_held), {});
  const Layout layout = choose_layout(planned, target, options);
  for (int index = 0; const Type& variable : planned.variables)
    if (layout.variables[index++].in_workspace && !variable.shape.cols.is_one())
      largest_held = std::min(largest_held, element_capacity(planned, variable.shape) - 1);
  if (largest_held < kLongestClass || observer)
    planned = plan(lowered, capacities(has_products, largest_held), observer);
  if (has_products) return planned;
  if (has_stencil(planned) && !contains(planned.body, Op::For) && !is_huge(planned, /*copies=*/2))
    planned = checked("split_interior", split_interior(planned), observer);
  if (is_huge(planned)) planned = checked("cut_sweeps", cut_sweeps(planned), observer);
  return checked("add_prefetches", add_prefetches(planned), observer);
}

Ordering ordering_of(const Program& program, Value node) {
  if (node->op == Op::ArgExtreme)
    return element_capacity(program, node->operands[0]->shape()) > 4 * kLongestInWarp
               ? Ordering::ByRanks
               : Ordering::ByValues;
  return node->op == Op::Scan || suits_sorter(program, node) ? Ordering::Own : Ordering::ByRanks;
}

/// Scans and sorts have no code for the tensor cores' layout, nor for a kernel in several
/// functions.
Program plan_with_orders(const MatrixUnit& unit, const Program& program, const Target& target,
                         const KernelOptions& options, const Observer& observer) {
  const auto plan_with = [&](const Orderings& orderings) {
    Program lowered = lower(program, observer, unit, orderings);
    lowered = pruned("invert_temperatures", invert_temperatures(lowered), observer);
    if (contains(lowered.body, Op::Sort))
      lowered = pruned("lower_sorts", lower_sorts(lowered), observer);
    if (!contains(lowered.body, Op::MatMul))
      lowered = checked("transpose_accesses", transpose_accesses(lowered), observer);
    else
      lowered = pruned("convert_fields", convert_fields_by_adding(lowered), observer);
    return plan_for_chip(lowered, target, options, observer);
  };
  Program planned = plan_with(&ordering_of);
  const bool has_orders = contains(planned.body, Op::Scan) || contains(planned.body, Op::SortRows);
  if (has_orders && (is_huge(planned) || contains(planned.body, Op::Accumulate)))
    return plan_with({});
  return planned;
}

/// Nothing if the panels need more shared memory than there is.
std::optional<GeneratedKernel> generate_from(Program planned, const Target& target,
                                             const KernelOptions& options,
                                             const Observer& observer) {
  if (contains(planned.body, Op::Accumulate))
    planned = checked("split_interior", split_interior(planned), observer);
  planned = checked("insert_barriers",
                    insert_barriers(planned, choose_layout(planned, target, options)), observer);
  // A barrier needs the blocks of a group linked, which may change how many there are.
  Layout layout = choose_layout(planned, target, options);
  std::optional<Pipeline> pipeline = plan_pipeline(planned, layout, target, options);
  if (!pipeline) {
    // Scratch can move to the workspace, and panels cannot.
    Target without_room = target;
    without_room.shared_bytes = 0;
    layout = choose_layout(planned, without_room, options);
    pipeline = plan_pipeline(planned, layout, target, options);
  }
  if (!pipeline) return std::nullopt;
  GeneratedKernel kernel{std::move(planned), std::move(layout), std::move(*pipeline), {}};
  kernel.source = emit_source(kernel, target, options);
  return kernel;
}

}  // namespace

Sensitivity sensitivity() { return {&size_class, Sensitivity::Alignment::Degrees}; }

/// A copy takes two passes over a tensor and its reading a third, so two readings in place win.
bool reads_in_place(const Program& traced) {
  if (!steps_across_lines(traced)) return false;
  const Value grid = find_all(traced.body, Op::Grid)[0];
  bool is_plain = true;
  walk(grid, [&](Value node) {
    is_plain &= node->shape().rows.is_one() && node->op != Op::For && node->op != Op::GridReduce &&
                node->op != Op::Scan && node->op != Op::Sort;
  });
  if (!is_plain) return false;
  const Program planned = plan(lower(traced, {}), capacities(/*has_products=*/false, 1), {});
  return find_held_tiles(planned).empty() &&
         std::ssize(planned.tensors) == std::ssize(planned.signature->parameters) &&
         std::ranges::none_of(find_repeated_loads(planned), [&](const auto& repeated) {
           return repeated.second > 2 && planned.tensors[repeated.first->index()].line_axis >= 0;
         });
}

GeneratedKernel generate_kernel(const Program& program, const Target& target,
                                const KernelOptions& options, const Observer& observer) {
  std::optional<Program> turned;
  if (contains(program.body, Op::MatMul))
    turned = checked("transpose_products", transpose_products(program), observer);
  Program planned = plan_with_orders(panel_products(program, options), turned ? *turned : program,
                                     target, options, observer);
  if (contains(planned.body, Op::Accumulate)) {
    planned = checked("share_panels", share_panels(planned), observer);
    for (const ReadAhead wanted : {ReadAhead::BlocksAndLines, ReadAhead::Blocks}) {
      Program reading =
          checked("read_through_panels", read_through_panels(planned, wanted), observer);
      if (!contains(reading.body, Op::ReadPanel)) break;
      if (auto kernel = generate_from(std::move(reading), target, options, observer);
          kernel && kernel->pipeline.runs_ahead())
        return std::move(*kernel);
    }
  }
  if (auto kernel = generate_from(std::move(planned), target, options, observer))
    return std::move(*kernel);
  if (auto kernel = generate_from(plan_with_orders({}, program, target, options, observer), target,
                                  options, observer))
    return std::move(*kernel);
  internal_error("a kernel without panels has run out of shared memory");
}

}  // namespace pto::jit::cuda
