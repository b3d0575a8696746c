#include "jit/runtime/fork_guard.hpp"

#include <atomic>
#include <chrono>
#include <thread>

#include <pthread.h>

namespace pto::jit {
namespace {

// Counters, because no kind of lock is sure to be usable in the child.
std::atomic<int> guarded_threads = 0;
std::atomic<int> waiting_forks = 0;
thread_local int own_guards = 0;

void pause() { std::this_thread::sleep_for(std::chrono::microseconds{100}); }

int own_share() { return own_guards > 0 ? 1 : 0; }

void before_fork() {
  ++waiting_forks;
  while (guarded_threads > own_share()) pause();
}

void in_child() {
  waiting_forks = 0;
  guarded_threads = own_share();
}

[[maybe_unused]] const int handlers =
    pthread_atfork(before_fork, [] { --waiting_forks; }, in_child);

}  // namespace

ForkGuard::ForkGuard() {
  if (own_guards++ > 0) return;
  // A waiting fork goes first, or busy threads could put it off for ever.
  for (++guarded_threads; waiting_forks > 0; ++guarded_threads) {
    --guarded_threads;
    while (waiting_forks > 0) pause();
  }
}

ForkGuard::~ForkGuard() {
  if (--own_guards == 0) --guarded_threads;
}

}  // namespace pto::jit
