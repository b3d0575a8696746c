#pragma once

#include <functional>

#include "backends/cuda/emit/writer.hpp"

namespace pto::jit::cuda {

/// Emits a loop whose loads run ahead; see device/ahead.cuh. `emit_scalar` defines one of the
/// loop's scalars, and `emit_body` writes one trip.
void emit_in_batches(Writer& out, Value loop, const std::function<void(Value)>& emit_scalar,
                     const std::function<void()>& emit_body);

}  // namespace pto::jit::cuda
