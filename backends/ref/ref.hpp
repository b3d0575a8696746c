// The `ref` device: interprets the traced program, unoptimised. It defines every result.
#pragma once

#include "jit/runtime/backend.hpp"

namespace pto::jit::ref {

Backend& backend();

}  // namespace pto::jit::ref
