// A kernel's life: traced once, compiled once per device and class of arguments, launched many
// times.
#include "jit/runtime/launch/kernel.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <forward_list>
#include <mutex>

#include <fmt/format.h>

#include "jit/ir/faults.hpp"
#include "jit/ir/printer.hpp"
#include "jit/runtime/float_mode.hpp"
#include "jit/runtime/fork_guard.hpp"
#include "jit/runtime/launch/definition.hpp"
#include "jit/runtime/launch/dump.hpp"
#include "jit/runtime/launch/staged.hpp"
#include "jit/trace/tracer.hpp"

namespace pto {
namespace jit {
namespace {

void check_options(std::string_view kernel, const KernelOptions& options, const Site& site) {
  constexpr int kWarps[] = {0, 1, 2, 4, 8, 12, 16};
  constexpr int kMostStages = 8;
  if (std::ranges::count(kWarps, options.warps) == 0)
    fail(kernel, site, "warps is {}, but must be one of {}", options.warps,
         fmt::join(kWarps, ", "));
  if (options.stages < 0 || options.stages > kMostStages)
    fail(kernel, site, "stages is {}, but must be from 0 to {}", options.stages, kMostStages);
}

}  // namespace

class KernelState {
 public:
  KernelState(std::shared_ptr<Definition> definition, const KernelOptions& options,
              const Site& site)
      : definition_(std::move(definition)),
        signature_(definition_->signature()),
        options_(options) {
    check_options(signature_.kernel, options, site);
  }

  [[nodiscard]] const std::shared_ptr<Definition>& definition() const { return definition_; }
  [[nodiscard]] const KernelOptions& options() const { return options_; }

  void launch(const Queue& queue, std::span<const detail::Argument> arguments) try {
    if (Tracer::current() != nullptr)
      fail(signature_.kernel, {"launch", queue.where},
           "a kernel cannot be launched inside another; share code through a C++ function");
    const StandardFloatMode mode;
    const auto at_launch_site = [&](const auto& step) {
      try {
        step();
      } catch (const Error& fault) {
        reword(fault, with_launch_site(fault.what(), queue.where.file_name(), queue.where.line()));
      }
    };
    // A mistake in the body is reported at its own line, which for the library's is not the user's.
    if (!signature_.names.empty()) at_launch_site([&] { definition_->program(); });
    const Binding binding = definition_->specialiser().bind(queue, arguments);
    at_launch_site([&] {
      executable_for(queue.device.backend(), binding).launch(binding.words.data(), queue);
    });
  } catch (const std::bad_alloc&) {
    fail(signature_.kernel, {"launch", queue.where}, "out of memory on the host");
  }

  Executable& executable_for(Backend& backend, const Binding& binding) {
    ClassKeyStorage storage;
    const ClassKey key =
        definition_->specialiser().classify(binding, backend.sensitivity(), storage);

    if (const char* folder = std::getenv("PTO_DUMP"); folder != nullptr && *folder != '\0')
      dump_once(folder, backend, key, binding);
    Variant* variant = find(backend, key);
    return *(variant != nullptr ? variant : compile(backend, key))->executable;
  }

 private:
  struct Variant {
    Backend* backend;
    std::vector<std::int64_t> key;
    std::unique_ptr<Executable> executable;
    Variant* next;
  };

  /// Variants are only ever added at the front, so launches search without a lock.
  Variant* find(Backend& backend, ClassKey key) const {
    Variant* variant = newest_.load(std::memory_order_acquire);
    while (variant != nullptr &&
           (variant->backend != &backend || !std::ranges::equal(variant->key, key)))
      variant = variant->next;
    return variant;
  }

  Variant* compile(Backend& backend, ClassKey key) {
    const ForkGuard no_fork;
    const std::scoped_lock lock{mutex_};
    if (Variant* raced = find(backend, key)) return raced;
    std::unique_ptr<Executable> executable =
        compile_stages(backend, definition_->specialise(key), options_);
    variants_.push_front(
        {&backend, {key.begin(), key.end()}, std::move(executable), newest_.load()});
    newest_.store(&variants_.front(), std::memory_order_release);
    return &variants_.front();
  }

  void dump_once(const char* folder, Backend& backend, ClassKey key, const Binding& binding) {
    const ForkGuard no_fork;
    const std::scoped_lock lock{mutex_};
    const Dumped wanted{folder, &backend, {key.begin(), key.end()}};
    if (std::ranges::find(dumped_, wanted) != dumped_.end()) return;
    const Program program = definition_->specialise(key);
    for_each_stage(program, backend.striping(), binding.words.data(),
                   [&](const Program& stage, std::string_view /*purpose*/) {
                     dump(folder, backend, stage, options_);
                   });
    dumped_.push_back(wanted);
  }

  using Dumped = std::tuple<std::string, Backend*, std::vector<std::int64_t>>;

  std::shared_ptr<Definition> definition_;
  const Signature& signature_;
  KernelOptions options_;

  std::mutex mutex_;
  std::forward_list<Variant> variants_;
  std::atomic<Variant*> newest_ = nullptr;
  std::vector<Dumped> dumped_;
};

const Program& traced_program(KernelState& kernel) { return kernel.definition()->program(); }

Binding bind(KernelState& kernel, const Queue& queue, std::span<const detail::Argument> arguments) {
  return kernel.definition()->specialiser().bind(queue, arguments);
}

Program specialised_program(KernelState& kernel, const Binding& binding,
                            const Sensitivity& sensitivity) {
  const Specialiser& specialiser = kernel.definition()->specialiser();
  ClassKeyStorage storage;
  return kernel.definition()->specialise(specialiser.classify(binding, sensitivity, storage));
}

void prepare(KernelState& kernel, const Queue& queue, std::span<const detail::Argument> arguments) {
  const Binding binding = bind(kernel, queue, arguments);
  kernel.executable_for(queue.device.backend(), binding).prepare(binding.words.data());
}

}  // namespace jit

namespace detail {

std::shared_ptr<jit::KernelState> make_kernel(std::string_view name,
                                              std::span<const ParameterType> parameters,
                                              std::unique_ptr<KernelBody> body,
                                              const KernelOptions& options, const Site& site,
                                              const Headers& headers) {
  require_same_headers(headers, site);
  return std::make_shared<jit::KernelState>(
      std::make_shared<jit::Definition>(jit::Signature{name, parameters, site}, std::move(body),
                                        site),
      options, site);
}

std::shared_ptr<jit::KernelState> with_options(const jit::KernelState& kernel,
                                               const KernelOptions& options, const Site& site) {
  return std::make_shared<jit::KernelState>(kernel.definition(), options, site);
}

std::shared_ptr<jit::KernelState> derive_kernel(const jit::KernelState& kernel, Op mode,
                                                std::span<const ParameterType> parameters,
                                                const Site& site) {
  const std::string name = fmt::format("{}_{}", kernel_name(kernel), info(mode).name);
  return std::make_shared<jit::KernelState>(
      std::make_shared<jit::Definition>(jit::Signature{name, parameters, site}, kernel.definition(),
                                        mode),
      kernel.options(), site);
}

const std::string& kernel_name(const jit::KernelState& kernel) {
  return kernel.definition()->signature().kernel;
}

void name_parameters(jit::KernelState& kernel, std::span<const std::string_view> names) {
  kernel.definition()->signature().names.assign(names.begin(), names.end());
}

std::string_view parameter_name(const jit::KernelState& kernel, int position) {
  return kernel.definition()->signature().names.at(position);
}

const KernelOptions& kernel_options(const jit::KernelState& kernel) { return kernel.options(); }

void launch(jit::KernelState& kernel, const Queue& queue, std::span<const Argument> arguments) {
  kernel.launch(queue, arguments);
}

std::string traced_ir(jit::KernelState& kernel) {
  return jit::to_string(jit::traced_program(kernel));
}

std::string generated_source(jit::KernelState& kernel, const Queue& queue,
                             std::span<const Argument> arguments) {
  jit::Backend& backend = queue.device.backend();
  const jit::Binding binding = jit::bind(kernel, queue, arguments);
  const jit::Program program = jit::specialised_program(kernel, binding, backend.sensitivity());
  std::string text;
  jit::for_each_stage(program, backend.striping(), binding.words.data(),
                      [&](const jit::Program& stage, std::string_view /*purpose*/) {
                        text += backend.generate(stage, kernel.options(), {}).text;
                      });
  return text;
}

}  // namespace detail
}  // namespace pto
