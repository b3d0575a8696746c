#include "backends/cpu/launch/threads.hpp"

#include <atomic>
#include <fstream>
#include <sstream>
#include <string>
#include <utility>

#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include "jit/runtime/float_mode.hpp"

namespace pto::jit::cpu {
namespace {

/// OpenMP's threads do not survive a fork, and a child that waited for them would hang.
std::atomic<bool> is_forked_child = false;
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

/// The kernel keeps a flag for a process that has forked and not yet run a new program.
bool was_forked() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  constexpr int kFieldsBeforeFlags = 6;
  std::string line;
  std::getline(std::ifstream{"/proc/self/stat"}, line, '\0');
  std::istringstream fields{line.substr(line.rfind(')') + 1)};
  for (int skipped = 0; skipped < kFieldsBeforeFlags; ++skipped) fields >> line;
  unsigned flags = 0;
  return fields >> flags && (flags & kForkedWithoutExec) != 0;
}

/// No handler of ours saw such a fork. Only the thread that made it can remember lost threads.
const bool was_forked_before_loading = was_forked();

void share_out(pto_launch_segment segment, void* captures, std::int64_t count) {
#pragma omp parallel default(none) shared(segment, captures, count)
  {
    const StandardFloatMode mode;
#pragma omp for schedule(static) nowait
    for (std::int64_t number = 0; number < count; ++number) segment(captures, number);
  }
}

}  // namespace

int thread_count() { return is_forked_child ? 1 : omp_get_max_threads(); }

void spread_over_threads(pto_launch_segment segment, void* captures, std::int64_t count) {
  if (thread_count() == 1) return pto_launch_in_order(segment, captures, count);
  if (!was_forked_before_loading || gettid() != getpid())
    return share_out(segment, captures, count);
  // Inside another parallel region, even one of a single thread, OpenMP starts new threads.
#pragma omp parallel num_threads(1) default(none) shared(segment, captures, count)
  share_out(segment, captures, count);
}

// A key's destructor, unlike a thread_local's, does not run before the static destructors of the
// program, which may still launch.
pto_launch_scratch& own_scratch() {
  static const pthread_key_t key = [] {
    pthread_key_t made = {};
    pthread_key_create(&made, [](void* scratch) {
      std::free(std::exchange(*static_cast<pto_launch_scratch*>(scratch), {}).memory);
    });
    return made;
  }();
  thread_local pto_launch_scratch scratch = {};
  if (scratch.memory == nullptr) pthread_setspecific(key, &scratch);
  return scratch;
}

}  // namespace pto::jit::cpu
