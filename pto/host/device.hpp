// Where kernels run, and the order they run in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>

#include <pto/core/headers.hpp>

namespace pto {
namespace jit {
class Backend;
}

/// A cheap handle. Two devices made from the same name are the same device.
class Device {
 public:
  /// What a kernel's author chooses tile sizes by. Later versions may append fields.
  struct Traits {
    enum class Kind : std::uint8_t {
      cpu,  ///< A few cores with caches. `ref` counts as one.
      gpu,  ///< Many thousands of threads.
      npu,  ///< Vector and cube cores, whose tiles must fit their buffers.
    };

    Kind kind = Kind::cpu;
    /// A processor's hardware threads, a GPU's multiprocessors, or an NPU's vector cores.
    int cores = 1;
    /// The fast memory that one grid iteration can have: a core's own cache, shared memory, or Vec.
    std::int64_t on_chip_bytes = 0;
    /// The largest tile of a product's sums that is worth holding.
    std::int64_t accumulator_bytes = 0;
    /// Tensors move fastest if they start, and their lines step, on multiples of this many bytes.
    int alignment = 1;
  };

  /// "cpu", "cuda", "cuda:1", "sim", "ref", or "auto" for cuda where it works and cpu elsewhere.
  explicit Device(std::string_view name = "auto",
                  std::source_location here = std::source_location::current(),
                  const detail::Headers& headers = {});
  explicit Device(jit::Backend& backend) : backend_(&backend) {}

  static bool available(std::string_view name);

  /// The name that makes this device, such as "cuda:0".
  [[nodiscard]] std::string name() const;
  /// The hardware behind it, such as the GPU's model.
  [[nodiscard]] std::string description() const;
  [[nodiscard]] Traits traits() const;
  /// Whether the host can dereference this device's pointers.
  [[nodiscard]] bool uses_host_memory() const;
  /// Whether this device can use tensors that are on `other`.
  [[nodiscard]] bool shares_memory_with(const Device& other) const {
    return *this == other || (uses_host_memory() && other.uses_host_memory());
  }
  /// Bytes that could be allocated now.
  [[nodiscard]] std::int64_t free_memory() const;

  /// Waits for every launch, and throws if one of them failed.
  void synchronize() const;

  [[nodiscard]] jit::Backend& backend() const { return *backend_; }
  friend bool operator==(const Device&, const Device&) = default;

 private:
  jit::Backend* backend_;
};

/// Launches on one stream run in order. Copies name the same stream.
class Stream {
 public:
  explicit Stream(const Device& device);
  /// Borrows a stream of the device's own API, such as a `cudaStream_t`.
  Stream(const Device& device, void* native_handle);

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] void* native_handle() const { return handle_.get(); }

  /// Waits for this stream's launches, and throws if a launch on the device has failed.
  void synchronize() const;

 private:
  friend struct Queue;

  Device device_;
  std::shared_ptr<void> handle_;
};

/// The first argument of a launch: a device or a stream, and the line that launches on it.
struct Queue {
  /// A source of temporary memory other than the device's own, such as a framework's pool.
  struct Allocator {
    virtual ~Allocator() = default;
    /// Memory on a 64-byte boundary, for the launches on `queue` during its life. Null if there is
    /// not enough.
    [[nodiscard]] virtual std::shared_ptr<void> take(std::size_t bytes,
                                                     const Queue& queue) const = 0;
  };

  Device device;
  void* stream = nullptr;
  std::source_location where;
  /// If set, every launch on this queue takes its temporary memory from here.
  const Allocator* allocator = nullptr;

  Queue(const Device& target, std::source_location here = std::source_location::current())
      : device(target), where(here) {}
  Queue(const Stream& target, std::source_location here = std::source_location::current())
      : device(target.device()),
        stream(target.native_handle()),
        where(here),
        owner_(target.handle_) {}

 private:
  std::shared_ptr<void> owner_;  ///< Of the stream, which may have been a temporary.
};

}  // namespace pto
