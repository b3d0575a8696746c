// A kernel's life: traced once, compiled once per device and class of arguments, launched many
// times.
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <forward_list>
#include <mutex>

#include <pto/host/launch.hpp>

#include "jit/ir/faults.hpp"
#include "jit/ir/printer.hpp"
#include "jit/runtime/dump.hpp"
#include "jit/runtime/specialise.hpp"
#include "jit/trace/tracer.hpp"

namespace pto {
namespace jit {

class KernelState {
 public:
  KernelState(std::string_view name, std::span<const detail::ParameterType> parameters,
              std::unique_ptr<detail::KernelBody> body, const KernelOptions& options,
              const Site& site)
      : signature_(std::make_shared<Signature>(name, parameters, site)),
        body_(std::move(body)),
        options_(options),
        site_(site) {}

  void launch(const Queue& queue, std::span<const detail::Argument> arguments) {
    if (Tracer::current() != nullptr)
      fail(signature_->kernel, {"launch", queue.where},
           "a kernel cannot be launched inside another; share code through a C++ function");
    Backend& backend = queue.device.backend();
    const Binding binding{*signature_, queue, arguments};
    ClassKeyStorage storage;
    const ClassKey key = traced().specialiser.classify(binding, backend.sensitivity(), storage);

    if (const char* folder = std::getenv("PTO_DUMP"); folder != nullptr && *folder != '\0')
      dump_once(folder, backend, key);
    Variant* variant = find(backend, key);
    if (variant == nullptr) variant = compile(backend, key);
    try {
      variant->executable->launch(binding.words.data(), queue);
    } catch (const Error& fault) {
      throw Error{with_launch_site(fault.what(), queue.where.file_name(), queue.where.line())};
    }
  }

  std::string ir() { return to_string(traced().program); }

  std::string source(const Queue& queue, std::span<const detail::Argument> arguments) {
    Backend& backend = queue.device.backend();
    ClassKeyStorage storage;
    const Specialiser& specialiser = traced().specialiser;
    const ClassKey key =
        specialiser.classify({*signature_, queue, arguments}, backend.sensitivity(), storage);
    return backend.generate(specialiser.specialise(key), options_, {}).text;
  }

 private:
  struct Traced {
    Program program;
    Specialiser specialiser{program};

    explicit Traced(Program traced) : program(std::move(traced)) {}
  };

  struct Variant {
    Backend* backend;
    std::vector<std::int64_t> key;
    std::unique_ptr<Executable> executable;
    Variant* next;
  };

  /// A failed trace is not remembered, so every use reports it.
  const Traced& traced() {
    if (!is_traced_.load(std::memory_order_acquire)) {
      const std::scoped_lock lock{mutex_};
      if (!traced_) traced_ = std::make_unique<Traced>(trace(signature_, *body_, site_));
      is_traced_.store(true, std::memory_order_release);
    }
    return *traced_;
  }

  /// Variants are only ever added at the front, so launches search without a lock.
  Variant* find(Backend& backend, ClassKey key) const {
    Variant* variant = newest_.load(std::memory_order_acquire);
    while (variant != nullptr &&
           (variant->backend != &backend || !std::ranges::equal(variant->key, key)))
      variant = variant->next;
    return variant;
  }

  Variant* compile(Backend& backend, ClassKey key) {
    const std::scoped_lock lock{mutex_};
    if (Variant* raced = find(backend, key)) return raced;
    auto executable = backend.compile(traced_->specialiser.specialise(key), options_);
    variants_.push_front(
        {&backend, {key.begin(), key.end()}, std::move(executable), newest_.load()});
    newest_.store(&variants_.front(), std::memory_order_release);
    return &variants_.front();
  }

  void dump_once(const char* folder, Backend& backend, ClassKey key) {
    const std::scoped_lock lock{mutex_};
    const Dumped wanted{folder, &backend, {key.begin(), key.end()}};
    if (std::ranges::find(dumped_, wanted) != dumped_.end()) return;
    dump(folder, backend, traced_->specialiser.specialise(key), options_);
    dumped_.push_back(wanted);
  }

  using Dumped = std::tuple<std::string, Backend*, std::vector<std::int64_t>>;

  std::shared_ptr<const Signature> signature_;
  std::unique_ptr<detail::KernelBody> body_;
  KernelOptions options_;
  Site site_;

  std::mutex mutex_;
  std::unique_ptr<Traced> traced_;
  std::atomic<bool> is_traced_ = false;
  std::forward_list<Variant> variants_;
  std::atomic<Variant*> newest_ = nullptr;
  std::vector<Dumped> dumped_;
};

}  // namespace jit

namespace detail {

std::shared_ptr<jit::KernelState> make_kernel(std::string_view name,
                                              std::span<const ParameterType> parameters,
                                              std::unique_ptr<KernelBody> body,
                                              const KernelOptions& options, const Site& site) {
  return std::make_shared<jit::KernelState>(name, parameters, std::move(body), options, site);
}

void launch(jit::KernelState& kernel, const Queue& queue, std::span<const Argument> arguments) {
  kernel.launch(queue, arguments);
}

std::string traced_ir(jit::KernelState& kernel) { return kernel.ir(); }

std::string generated_source(jit::KernelState& kernel, const Queue& queue,
                             std::span<const Argument> arguments) {
  return kernel.source(queue, arguments);
}

}  // namespace detail
}  // namespace pto
