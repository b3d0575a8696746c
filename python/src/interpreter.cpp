#include "python/src/interpreter.hpp"

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include <pthread.h>
#include <unistd.h>

namespace pto_tile {
namespace {

std::atomic<int> threads_without_gil = 0;
thread_local bool has_called = false;
std::thread::id exiting_thread;
std::terminate_handler earlier_handler = nullptr;

// PyTorch and JAX let go of the GIL too, in what a call asks of them, and there only the abort
// itself can be caught.
void sleep_or_terminate() {
  const bool is_ended_by_python = Py_IsInitialized() == 0 && !std::current_exception() &&
                                  std::this_thread::get_id() != exiting_thread;
  if (has_called && is_ended_by_python) sleep_until_exit();
  earlier_handler();
}

void begin_exit() {
  exiting_thread = std::this_thread::get_id();
  const std::terminate_handler replaced = std::set_terminate(sleep_or_terminate);
  if (replaced != sleep_or_terminate) earlier_handler = replaced;
}

// No call can begin by now, as that takes the GIL. One that outlasts the wait is running a kernel.
void wait_for_calls() {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  while (threads_without_gil > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
}

}  // namespace

void sleep_until_exit() {
  while (true) pause();
}

nb::object import_module(const char* name) {
  return object_from([&] { return PyImport_ImportModule(name); });
}

bool has_attribute(nb::handle object, const char* name) {
  return or_sleep([&] { return PyObject_HasAttrString(object.ptr(), name); }) != 0;
}

WithoutGil::WithoutGil() {
  has_called = true;
  ++threads_without_gil;
  thread_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
  --threads_without_gil;
  or_sleep([&] { PyEval_RestoreThread(thread_); });
}

void prepare_for_exit() {
  call_python(import_module("atexit").attr("register"), nb::cpp_function(begin_exit));
  Py_AtExit(wait_for_calls);
  // A child has none of the other threads.
  pthread_atfork(nullptr, nullptr, [] { threads_without_gil = 0; });
}

}  // namespace pto_tile
