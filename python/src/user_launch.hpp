// Launches a user's kernel, whose parameters are known only at run time.
#pragma once

#include <pto/python.hpp>

#include "python/src/interpreter.hpp"

namespace pto_tile {

/// `given` has an object for each parameter, and then the backend.
void launch_bound(const pto::detail::BoundKernel& kernel, const nb::args& given);

template <class T>
const T& held_by(const nb::capsule& capsule) {
  const void* held = PyCapsule_GetPointer(capsule.ptr(), T::kCapsule);
  if (held == nullptr) throw nb::python_error{};
  return *static_cast<const T*>(held);
}

}  // namespace pto_tile
