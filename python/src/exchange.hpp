// DLPack as Python libraries offer it: by a table of C functions, or in a capsule.
#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

namespace pto_tile {

namespace nb = nanobind;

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

/// Reads what `__dlpack__` gave. The capsule stays the owner, and must outlive the result.
Description describe(const nb::capsule& capsule);

}  // namespace pto_tile
