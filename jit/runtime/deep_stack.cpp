#include "jit/runtime/deep_stack.hpp"

#include <cstdint>
#include <exception>
#include <memory>

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "jit/support.hpp"

// Null unless AddressSanitizer is linked, which must be told where the stack is.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* stack,
                                                  std::size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** old_stack,
                                                   std::size_t* old_bytes);
}
// NOLINTEND(readability-identifier-naming)

namespace pto::jit {
namespace {

struct Errand {
  const std::function<void()>& work;
  std::exception_ptr failure = {};
};

/// `makecontext` cannot pass a pointer.
thread_local Errand* next_errand = nullptr;

bool is_watched() { return __sanitizer_start_switch_fiber != nullptr; }

void run_errand() {
  const void* callers_stack = nullptr;
  std::size_t callers_bytes = 0;
  if (is_watched()) __sanitizer_finish_switch_fiber(nullptr, &callers_stack, &callers_bytes);
  Errand& errand = *next_errand;
  try {
    errand.work();
  } catch (...) {
    errand.failure = std::current_exception();
  }
  if (is_watched()) __sanitizer_start_switch_fiber(nullptr, callers_stack, callers_bytes);
}

struct ThreadStack {
  void* lowest = nullptr;
  std::size_t bytes = 0;

  ThreadStack() {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
    pthread_attr_getstack(&attributes, &lowest, &bytes);
    pthread_attr_destroy(&attributes);
  }
};

}  // namespace

std::size_t stack_room() {
  thread_local const ThreadStack stack;
  const std::size_t room = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) -
                           reinterpret_cast<std::uintptr_t>(stack.lowest);
  return room <= stack.bytes ? room : 0;
}

void run_on_deep_stack(std::size_t bytes, const std::function<void()>& work) {
  constexpr std::size_t kGuardBytes = 64 << 10;
  void* stack = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED)
    fail({}, {}, "out of memory on the host: it has no room for a stack of {} bytes", bytes);
  const std::shared_ptr<void> mapping{stack, [bytes](void* start) { munmap(start, bytes); }};
  mprotect(stack, kGuardBytes, PROT_NONE);

  ucontext_t caller;
  ucontext_t callee;
  getcontext(&callee);
  callee.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = bytes};
  callee.uc_link = &caller;
  makecontext(&callee, &run_errand, 0);

  Errand errand{work};
  next_errand = &errand;
  void* saved = nullptr;
  if (is_watched()) __sanitizer_start_switch_fiber(&saved, stack, bytes);
  swapcontext(&caller, &callee);
  if (is_watched()) __sanitizer_finish_switch_fiber(saved, nullptr, nullptr);
  next_errand = nullptr;
  if (errand.failure) std::rethrow_exception(errand.failure);
}

}  // namespace pto::jit
