// The one interface between the JIT and a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <pto/host/device.hpp>

#include "jit/note.hpp"
#include "jit/passes/passes.hpp"
#include "jit/stages/striping.hpp"

namespace pto::jit {

/// One specialisation of a kernel, ready to run.
class Executable {
 public:
  virtual ~Executable() = default;
  /// `words` is laid out as the signature says. Safe to call from many threads.
  virtual void launch(const std::int64_t* words, const Queue& queue) = 0;

  /// Compiles whatever part of that launch has been left until it is needed.
  virtual void prepare(const std::int64_t* /*words*/) {}

  /// How many iterations of its grid the device runs at once, where the compiled code decides that.
  [[nodiscard]] virtual std::optional<std::int64_t> concurrency() const { return std::nullopt; }
};

/// What a device's code depends on, beyond unit strides and aliasing.
struct Sensitivity {
  /// Rounds a named tile extent up to the largest of its class; null for a single class.
  std::int64_t (*size_class)(std::int64_t size) = nullptr;
  /// Of addresses, strides and extents: nothing, whether they suit a whole vector, or how much of
  /// one and along either axis of a tile. An export, whose class is its contract, knows less than a
  /// JIT.
  enum class Alignment : std::uint8_t { None, Whole, Degrees } alignment = Alignment::None;
};

struct GeneratedSource {
  std::string text;
  std::string_view extension;
};

/// The defaults suit a device that runs in host memory and finishes each launch before returning.
/// Unlike fresh pages, what the heap hands out again costs no faults. It maps anything larger than
/// this afresh, and in small pages.
inline constexpr std::size_t kLargestOnHeap = 32 << 20;

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::string description() const = 0;
  /// Tells apart the machines that have one description. It must not change between releases.
  [[nodiscard]] virtual std::string identity() const { return {}; }
  [[nodiscard]] virtual Device::Traits traits() const;
  [[nodiscard]] virtual Sensitivity sensitivity() const { return {}; }
  [[nodiscard]] virtual Striping striping() const { return {}; }

  /// `program` is traced and specialised.
  virtual std::unique_ptr<Executable> compile(const Program& program,
                                              const KernelOptions& options) = 0;
  virtual GeneratedSource generate(const Program& program, const KernelOptions& options,
                                   const Observer& observer) = 0;

  virtual Notes explain(const Program& program, const KernelOptions& options);
  /// What `find_export_target` calls this device.
  [[nodiscard]] virtual std::string export_target() const { return name(); }

  [[nodiscard]] virtual bool uses_host_memory() const { return true; }
  [[nodiscard]] virtual bool can_access(const void* /*pointer*/) const { return true; }
  [[nodiscard]] virtual std::int64_t free_memory() const;
  /// Zeroed and 64-byte aligned; null if there is not enough.
  virtual std::shared_ptr<void> allocate(std::size_t bytes);
  virtual void upload(void* to, const void* from, std::size_t bytes);
  virtual void download(void* to, const void* from, std::size_t bytes);
  /// Within the device, in stream order.
  virtual void copy(void* to, const void* from, std::size_t bytes, void* stream);
  /// Memory that is taken and returned in the queue's order; null if there is not enough.
  virtual std::shared_ptr<void> borrow(std::size_t bytes, const Queue& queue);
  void clear(void* memory, std::size_t bytes, void* stream) { repeat(memory, 0, 1, bytes, stream); }
  /// Repeats the low `width` bytes of `pattern`, which are 1, 2 or 4, `count` times, in stream
  /// order.
  virtual void repeat(void* memory, std::uint32_t pattern, int width, std::size_t count,
                      void* stream);

  virtual std::shared_ptr<void> create_stream() { return nullptr; }
  virtual void synchronize() {}
  virtual void synchronize(void* /*stream*/) {}
  /// Throws if a finished launch has failed, without waiting.
  virtual void raise_faults() {}

  /// Of all the caches that could carry data from one launch to the next.
  [[nodiscard]] virtual std::size_t cache_bytes() const { return 0; }
  /// Fills those caches with `memory`, in stream order.
  virtual void evict_caches(void* /*memory*/, std::size_t /*bytes*/, void* /*stream*/) {}
  /// How long the device takes over what `launch` puts on `stream`. Waits, and throws if it fails.
  virtual double seconds_of(const std::function<void()>& launch, void* stream);
};

/// From the queue's allocator if it has one, and else from its device. Throws if there is no room.
std::shared_ptr<void> temporary_memory(const Queue& queue, std::size_t bytes, const Site& site);

/// The back end behind a device name, which lives as long as the process. Throws an Error that
/// says why if there is none. Defined in backends/, which alone knows what was built.
Backend& find_backend(std::string_view name);

}  // namespace pto::jit
