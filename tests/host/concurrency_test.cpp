// Kernels among threads and forks. `./dev sanitize` runs this file under ThreadSanitizer.
#include <atomic>
#include <latch>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

constexpr int kThreads = 8;

/// Starts `work(thread)` on all threads at once, and gives what each has thrown.
Words errors_of_threads(const std::function<void(int)>& work) {
  Words errors(kThreads);
  std::latch start{kThreads};
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      try {
        work(thread);
      } catch (const Error& error) {
        errors[thread] = error.what();
      }
    });
  }
  threads.clear();
  return errors;
}

auto incrementer(int step) {
  return kernel("increment", [step](InOut<INT32, N, V> x) {
    for (const Index i : grid(size(N))) store(load<1, V>(x, {i, 0}) + step, {i, 0}, x);
  });
}

DEVICE_TEST("a kernel that many new threads launch at once is traced and compiled once",
            "[runtime]") {
  const ScopedVariable no_cache{"PTO_CACHE_DIR", ""};
  std::atomic<int> traces = 0;
  const auto increment = kernel("increment", [&](InOut<INT32, 1, V> x) {
    ++traces;
    store(load<1, V>(x, {0, 0}) + 1, {0, 0}, x);
  });
  const Tensor<INT32> x{device, {kThreads, 128}};
  const Int before = jit_statistics().compilations;
  for (const int round : {1, 2}) {
    CHECK(errors_of_threads([&](int row) {
            const Stream stream{device};
            for (int k = 0; k < 20; ++k) increment(stream, x.slice(0, row, row + 1));
            stream.synchronize();
          }) == Words(kThreads));
    CHECK(is_equal(x, 20 * round));
  }
  CHECK(traces == 1);
  require_compiler(device);
  CHECK(jit_statistics().compilations - before == 1);
}

DEVICE_TEST("threads make, launch and destroy kernels, and share the library's", "[runtime]") {
  const Tensor<INT32> counts{device, {kThreads, 8}};
  const Tensor<FP32> rows{device, {kThreads, 64}};
  CHECK(errors_of_threads([&](int row) {
          for (int step = 1; step <= 3; ++step)
            incrementer(step)(device, counts.slice(0, row, row + 1));
          const TensorView<FP32> mine = rows.slice(0, row, row + 1);
          kernels::log_softmax(device, mine, mine);
          kernels::softmax(device, mine, mine);
        }) == Words(kThreads));
  CHECK(is_equal(counts, 6));
  CHECK(is_close(rows, 0x1p-6, 1e-7));
}

DEVICE_TEST("each thread gets the error of its own launch", "[runtime]") {
  require_host_memory(device);
  const auto even = kernel("even", [](Index k) { check(k % 2 == 0, "{} is odd", k); });
  const Words errors = errors_of_threads([&](int thread) { even(device, thread); });
  for (int thread = 0; thread < kThreads; thread += 2) {
    CHECK(errors[thread].empty());
    CHECK(contains(errors[thread + 1], {std::to_string(thread + 1) + " is odd"}));
  }
}

DEVICE_TEST("a child that was forked while another thread compiled can compile too", "[runtime]") {
  if (device.name() != "cpu") skip("only the cpu device compiles and runs in a forked child");
  const ScopedVariable no_cache{"PTO_CACHE_DIR", ""};
  const Tensor<INT32> x{device, {1, 8}}, busy{device, {1, 8}};
  for (int round = 1; round <= 10; ++round) {
    // The fork comes while the other thread is inside this very kernel's first launch.
    std::atomic<bool> is_traced = false;
    const auto shared = kernel("shared", [&](InOut<INT32, 1, 8> y) {
      store(load<1, 8>(y, {0, 0}) + round, {0, 0}, y);
      is_traced = true;
    });
    const std::jthread other{[&] { shared(device, busy); }};
    while (!is_traced) std::this_thread::yield();
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      alarm(60);  // Turns a hang into a failure.
      shared(device, x);
      incrementer(1)(device, x);
      _exit(is_equal(x, round + 1) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    REQUIRE(status == 0);
  }
}

}  // namespace
}  // namespace pto::test
