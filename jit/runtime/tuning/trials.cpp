#include "jit/runtime/tuning/trials.hpp"

#include "jit/runtime/backend.hpp"
#include "jit/runtime/memory/overlap.hpp"

namespace pto::jit {
namespace {

/// Copies keep their place within a page, which decides their alignment and their sets in a cache.
constexpr std::uintptr_t kPage = 4096;

}  // namespace

Trials::Trials(const Signature& signature, const Queue& queue,
               std::span<const detail::Argument> arguments)
    : signature_(signature),
      queue_(queue),
      backend_(queue.device.backend()),
      arguments_(arguments.begin(), arguments.end()),
      // Caches do not quite evict in order, so filling them once is not enough.
      eviction_bytes_(2 * backend_.cache_bytes()),
      eviction_memory_(allocate(eviction_bytes_)) {
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    const detail::Layout* output = arguments[position].tensor;
    const bool is_replaced = arguments_[position].tensor != output;
    if (output == nullptr || !signature.parameters[position].is_output() || is_replaced) continue;
    const detail::Layout* copy = copy_of(*output);
    for (detail::Argument& argument : arguments_)
      if (argument.tensor != nullptr && is_same_view(*argument.tensor, *output))
        argument.tensor = copy;
  }
}

std::shared_ptr<void> Trials::allocate(std::size_t bytes) {
  std::shared_ptr<void> memory = backend_.allocate(bytes);
  if (!memory)
    fail(signature_.kernel, {"autotune", queue_.where},
         "out of memory on {}: the trials need {} bytes more", backend_.name(), bytes);
  return memory;
}

const detail::Layout* Trials::copy_of(const detail::Layout& tensor) {
  const ByteRange range = byte_range(tensor);
  const auto bytes = static_cast<std::size_t>(range.end - range.begin);
  if (bytes == 0) return &tensor;
  std::shared_ptr<void> memory = allocate(bytes + kPage);
  const auto skipped = (range.begin - reinterpret_cast<std::uintptr_t>(memory.get())) % kPage;
  std::byte* first_byte = static_cast<std::byte*>(memory.get()) + skipped;
  // With a negative stride, some elements lie before the first.
  const std::int64_t before = reinterpret_cast<std::int64_t>(tensor.data) - range.begin;

  detail::Layout layout = tensor;
  layout.data = first_byte + before;
  copies_.push_back({layout, std::move(memory), first_byte,
                     static_cast<const std::byte*>(tensor.data) - before, bytes});
  return &copies_.back().layout;
}

double Trials::time(KernelState& kernel) {
  for (const Copy& copy : copies_)
    backend_.copy(copy.first_byte, copy.original, copy.bytes, queue_.stream);
  backend_.evict_caches(eviction_memory_.get(), eviction_bytes_, queue_.stream);
  return backend_.seconds_of([&] { detail::launch(kernel, queue_, arguments_); }, queue_.stream);
}

}  // namespace pto::jit
