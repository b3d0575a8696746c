#include "backends/cpu/cpu.hpp"

#include "backends/cpu/launch/export.hpp"
#include "backends/cpu/launch/launcher.hpp"
#include "backends/cpu/launch/threads.hpp"
#include "backends/cpu/plan/prefetch.hpp"
#include "backends/cpu/plan/row_limits.hpp"
#include "backends/cpu/plan/segments.hpp"
#include "jit/ir/printer.hpp"
#include "jit/runtime/cache/disk_cache.hpp"

namespace pto::jit::cpu {
namespace {

/// The bounds at which code changes: one register, FP32 partial sums, what caches hold, and what is
/// worth sharing among threads.
std::int64_t size_class(std::int64_t size) {
  for (const std::int64_t capacity :
       {16, 1 << 13, 1 << 14, 1 << 15, kLongestUndivided, kLongestHeld})
    if (size <= capacity) return capacity;
  return Facts{}.high;
}

/// Its registers run along the rows of the result, and a single step gains nothing from packing.
bool suits_micro_kernel(Value product) {
  const Shape& right = product->operands[1]->shape();
  return !right.rows.is_one() && !right.cols.is_one();
}

Program plan_for(const Machine& machine, const Program& program, const Observer& observer) {
  const Program lowered = lower(program, observer, &suits_micro_kernel);
  const RowLimits limits = find_row_limits(lowered, machine);
  const Capacities capacities = [&](std::int64_t elements) {
    const bool fits = elements <= limits.held;
    return Retention{.hold_cost = fits ? kCostlyOperation : 8 * kCostlyOperation,
                     .merge_exp_sums = !fits};
  };
  Program planned = plan(lowered, capacities, observer);
  // Sweeps between products are bound by arithmetic, so their masks are worth a second form.
  if (!find_all(planned.body, Op::Accumulate).empty())
    planned = checked("split_interior", split_interior(planned), observer);
  return checked("add_prefetches", add_prefetches(planned, limits.cached), observer);
}

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] std::string name() const override { return "cpu"; }
  [[nodiscard]] std::string description() const override {
    return fmt::format("{}, {}-bit vectors, {} threads", machine_.cpu, 8 * machine_.vector_bytes,
                       thread_count());
  }
  [[nodiscard]] Sensitivity sensitivity() const override { return {&size_class}; }

  std::unique_ptr<Executable> compile(const Program& program,
                                      const KernelOptions& options) override {
    const Program planned = plan_for(machine_, program, {});
    const std::string object = cached_binary(
        {"cpu", to_string(planned, Sites::Hidden), machine_.key(), cache_key(options)},
        [&] { return compile_object(planned, machine_, kEntryName); });
    return std::make_unique<Launcher>(planned, load_object(object));
  }

  GeneratedSource generate(const Program& program, const KernelOptions& /*options*/,
                           const Observer& observer) override {
    return {optimised_llvm_ir(plan_for(machine_, program, observer), machine_), ".ll"};
  }

  [[nodiscard]] std::size_t cache_bytes() const override {
    return (thread_count() * machine_.cache_bytes) + machine_.shared_cache_bytes;
  }

  void evict_caches(void* memory, std::size_t bytes, void* /*stream*/) override {
    // Not memset, which writes large blocks past the caches.
    constexpr std::size_t kPage = 4096;
    on_threads(static_cast<std::int64_t>(bytes / kPage), [&](std::size_t page) {
      for (std::size_t byte = 0; byte < kPage; byte += kCacheLine)
        ++static_cast<unsigned char*>(memory)[(page * kPage) + byte];
    });
  }

 private:
  Machine machine_ = Machine::detect();
};

}  // namespace

Backend& backend() {
  static CpuBackend instance;
  return instance;
}

ExportTarget export_target() {
  const Machine machine = Machine::detect().generic();
  return {machine.key(),
          {&size_class},
          [machine](const Program& program, const KernelOptions& /*options*/,
                    const std::string& symbol) {
            return export_object(plan_for(machine, program, {}), machine, symbol);
          }};
}

}  // namespace pto::jit::cpu
