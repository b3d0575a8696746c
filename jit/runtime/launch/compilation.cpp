#include "jit/runtime/launch/compilation.hpp"

#include <exception>
#include <stdexcept>
#include <system_error>

#include <pthread.h>

#include "jit/runtime/float_mode.hpp"
#include "jit/runtime/fork_guard.hpp"

namespace pto::jit {
namespace {

constexpr std::size_t kLeastStack = 16 << 20;
constexpr std::size_t kStackPerNode = 8 << 10;

struct Job {
  const std::function<void()>& compile;
  const ForkGuard no_fork = {};
  std::exception_ptr failure = {};

  void run() const try {
    const ForkGuard::Shared guard{no_fork};
    const StandardFloatMode mode;
    compile();
  } catch (const std::logic_error& mistake) {
    internal_error(mistake.what());
  }
};

void* run_job(void* job) {
  try {
    static_cast<Job*>(job)->run();
  } catch (...) {
    static_cast<Job*>(job)->failure = std::current_exception();
  }
  return nullptr;
}

}  // namespace

void run_compilation(const Program& program, const std::function<void()>& compile) {
  const std::size_t stack_bytes = kLeastStack + (kStackPerNode * program.nodes->size());
  Job job{compile};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread = {};
  const int error = pthread_create(&thread, &attributes, &run_job, &job);
  pthread_attr_destroy(&attributes);
  if (error != 0)
    fail(
        program.signature->kernel, {},
        "out of memory or threads on the host: compiling needs a thread with {} bytes of stack: {}",
        stack_bytes, std::generic_category().message(error));
  pthread_join(thread, nullptr);
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace pto::jit
