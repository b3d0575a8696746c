#include "backends/cpu/cpu.hpp"

#include "backends/cpu/explain.hpp"
#include "backends/cpu/launch/export.hpp"
#include "backends/cpu/launch/launcher.hpp"
#include "backends/cpu/launch/spare_block.hpp"
#include "backends/cpu/launch/threads.hpp"
#include "backends/cpu/plan/plan.hpp"
#include "jit/ir/printer.hpp"
#include "jit/runtime/cache/disk_cache.hpp"

namespace pto::jit::cpu {
namespace {

constexpr Striping kStriping = {.most_stripes = 128,
                                .worthwhile_iterations = 32,
                                .spread_elements = 1 << 17,
                                .repeated_elements = 1 << 17,
                                .depths = {.trip_bytes = 640 << 10, .sum_bytes = 256 << 10},
                                .streams = {.tile_bytes = 256 << 10, .factor_bytes = 256 << 10},
                                .product_workers = 8,
                                .least_share_bytes = 4 << 20};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Machine machine) : machine_(std::move(machine)) {}

  [[nodiscard]] std::string name() const override { return "cpu"; }
  [[nodiscard]] std::string description() const override {
    const char* unit = machine_.units.tiles       ? ", AMX tiles"
                       : machine_.units.byte_dots ? ", dot products"
                                                  : "";
    return fmt::format("{}, {}-bit vectors{}, {} threads", machine_.cpu, 8 * machine_.vector_bytes,
                       unit, thread_count());
  }
  [[nodiscard]] Sensitivity sensitivity() const override { return {&fine_size_class}; }
  [[nodiscard]] Striping striping() const override {
    // AMX would spend much of a shallower trip loading and storing its sums.
    Striping striping = kStriping;
    if (machine_.units.tiles) {
      striping.depths.trip_bytes = 768 << 10;
      striping.depths.deepest_of_narrow_types = 512;
    }
    return striping;
  }

  std::unique_ptr<Executable> compile(const Program& program,
                                      const KernelOptions& /*options*/) override {
    const Program planned = plan_for(machine_, program, {});
    const std::string object =
        cached_binary({"cpu", to_string(planned, Sites::Hidden), machine_.key()},
                      [&] { return compile_object({{{planned, kEntryName}}}, machine_); });
    return std::make_unique<Launcher>(planned, load_object(object));
  }

  GeneratedSource generate(const Program& program, const KernelOptions& /*options*/,
                           const Observer& observer) override {
    return {optimised_llvm_ir(plan_for(machine_, program, observer), machine_), ".ll"};
  }

  Notes explain(const Program& program, const KernelOptions& options) override {
    return cpu::explain(machine_, program, options);
  }

  std::shared_ptr<void> borrow(std::size_t bytes, const Queue& queue) override {
    return bytes > kLargestOnHeap ? borrow_large_block(bytes) : Backend::borrow(bytes, queue);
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
  Machine machine_;
};

}  // namespace

Backend& backend() {
  static CpuBackend instance{Machine::detect()};
  return instance;
}

std::unique_ptr<Backend> make_backend(Machine machine) {
  return std::make_unique<CpuBackend>(std::move(machine));
}

ExportTarget export_target() {
  const Machine machine = Machine::detect().generic();
  return {machine.key(),
          {&size_class},
          kStriping,
          [machine](std::span<const ExportedStage> stages, const KernelOptions& /*options*/) {
            return export_object(stages, machine);
          }};
}

}  // namespace pto::jit::cpu
