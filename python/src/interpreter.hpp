// Calls into Python, and releases of its GIL, that a daemon thread can be in when Python exits.
//
// Before version 3.14, Python ends such a thread where it next asks for the GIL, by unwinding its
// stack. That aborts the process at the first noexcept function, and runs destructors that need the
// GIL on the way. Here the thread sleeps instead, until the process is gone.
#pragma once

#include <nanobind/nanobind.h>

namespace pto_tile {

namespace nb = nanobind;

[[noreturn]] void sleep_until_exit();

/// `call` uses only Python's C functions, so nothing else can unwind it.
template <class CallOfC>
auto or_sleep(const CallOfC& call) noexcept {
  try {
    return call();
  } catch (...) {
    sleep_until_exit();
  }
}

template <class CallOfC>
nb::object object_from(const CallOfC& call) {
  PyObject* result = or_sleep(call);
  if (result == nullptr) throw nb::python_error{};
  return nb::steal(result);
}

template <class... Objects>
nb::object call_python(nb::handle function, const Objects&... arguments) {
  return object_from(
      [&] { return PyObject_CallFunctionObjArgs(function.ptr(), arguments.ptr()..., nullptr); });
}

nb::object import_module(const char* name);
bool has_attribute(nb::handle object, const char* name);

/// Lets go of the GIL for its life.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* thread_;
};

/// Makes the exit spare threads that have used pto, and wait a little for the calls that daemon
/// threads have begun, which may be in a compiler or a driver that the exit is about to take down.
void prepare_for_exit();

}  // namespace pto_tile
