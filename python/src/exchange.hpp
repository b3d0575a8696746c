// DLPack as Python libraries offer it: by a table of C functions, or in a capsule.
#pragma once

#include <cstddef>
#include <memory>

#include <dlpack/dlpack.h>

#include <pto/host/device.hpp>

#include "python/src/interpreter.hpp"

namespace pto_tile {

/// A library's `__dlpack_c_exchange_api__`, which describes an array without running any Python.
struct ExchangeApi;

/// Null if the array's library has none that this version can use.
const ExchangeApi* exchange_api_of(nb::handle array);

struct Description {
  DLTensor tensor{};
  bool writable = true;
};

/// Valid while the array lives and keeps its shape.
Description describe(const ExchangeApi& api, nb::handle array);
void* current_stream(const ExchangeApi& api, const DLDevice& device);

/// Temporary memory from a library whose allocations keep the order of its current stream.
class LibraryAllocator final : public pto::Queue::Allocator {
 public:
  LibraryAllocator(const ExchangeApi& api, const DLDevice& device) : api_(&api), device_(device) {}

  /// Needs no GIL, and neither does giving the memory back.
  [[nodiscard]] std::shared_ptr<void> take(std::size_t bytes,
                                           const pto::Queue& queue) const override;

 private:
  const ExchangeApi* api_;
  DLDevice device_;
};

/// Reads what `__dlpack__` gave. The capsule stays the owner, and must outlive the result.
Description describe(const nb::capsule& capsule);

}  // namespace pto_tile
