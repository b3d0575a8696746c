// How devices run a kernel: threads, repeatability, the edges of memory, and races.
#include <csignal>
#include <iostream>
#include <string_view>

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

/// A hash of the bits of products of many short rows, a few long ones and one very long one.
std::string fingerprint(const Device& device) {
  std::string hashes = "bits";
  for (const auto& [rows, width] : {std::pair{257, 781}, {5, 50257}, {1, 300000}}) {
    const auto logits = tensor_of<FP32>(device, {rows, width}, normal(rows * width, 1, 3));
    const Tensor<FP32> out{device, {rows, width}};
    kernels::ce_hvp(device, logits, logits, Tensor<INT64>{device, {rows}}, out);
    const std::vector<float> values = out.to_vector();
    const std::string_view bytes{reinterpret_cast<const char*>(values.data()),
                                 values.size() * sizeof(float)};
    hashes += " " + std::to_string(std::hash<std::string_view>{}(bytes));
  }
  return hashes;
}

void require_threads(const Device& device) {
  if (device.name() != "cpu") skip("this device starts no threads on the host");
}

DEVICE_TEST("the same launch gives the same bits every time", "[runtime]") {
  require_compiler(device);
  const std::string first = fingerprint(device);
  for (int run = 0; run < 30; ++run) REQUIRE(fingerprint(device) == first);
}

TEST_CASE("child: print the fingerprint", "[.]") {
  std::cout << fingerprint(selected_devices().at(0));
}

DEVICE_TEST("the bits do not depend on the number of threads", "[runtime]") {
  require_threads(device);
  const std::string here = fingerprint(device);
  const TemporaryFolder cache;
  for (const char* count : {"1", "2", "7"}) {
    INFO(count << " threads");
    const ScopedVariable threads{"OMP_NUM_THREADS", count};
    CHECK(
        contains(ChildTest{"child: print the fingerprint", device, cache.path()}.finish(), {here}));
  }
}

void fill_with_sum(In<FP32, V> terms, Out<FP32, N> out) {
  const auto sum = row_sum(load<1, V>(terms, {0}));
  for (const Index i : grid(size(N))) store(sum, {i}, out);
}

TEST_CASE("child: fork after a threaded launch", "[.]") {
  const Device& device = selected_devices().at(0);
  const std::string before = fingerprint(device);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    // Turns a hang into a failure.
    alarm(120);
    const Tensor<FP32> x{device, {256, 1024}};
    kernels::softmax(device, x, x);
    // A row long enough to share among threads, before a grid that is empty.
    kernel("fill_with_sum", fill_with_sum)(device, Tensor<FP32>{device, {100000}},
                                           Tensor<FP32>{device, {0}});
    _exit(is_equal(x, 0x1p-10) && fingerprint(device) == before ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  std::cout << "joined";
}

DEVICE_TEST("a forked child launches and compiles after its parent used threads", "[runtime]") {
  require_threads(device);
  const TemporaryFolder cache;
  const ScopedVariable threads{"OMP_NUM_THREADS", "4"};
  CHECK(contains(ChildTest{"child: fork after a threaded launch", device, cache.path()}.finish(),
                 {"joined"}));
}

DEVICE_TEST("no access strays into the page before or after a tensor", "[runtime]") {
  require_host_memory(device);
  const GuardedPages pages{4096};
  for_types<FP32, BF16, INT8>(device, [&]<class T>(T) {
    const auto shift = kernel("shift", [](InOut<T, V> x) {
      const auto before = load<1, V>(x, {-1}, {.fill = 0});
      store(row_expand_add(before, row_max(load<1, 128>(x, {0}))), {0}, x);
    });
    using Pointer = typename T::storage*;
    for (Int width = 1; width <= 70; ++width) {
      CAPTURE(width);
      for (const Pointer data :
           {static_cast<Pointer>(pages.begin()), static_cast<Pointer>(pages.end()) - width}) {
        const TensorView<T> x{device, data, {width}};
        x.fill(1);
        shift(device, x);
        REQUIRE(is_equal(x, tabulate(1, width, [](Int, Int k) { return k == 0 ? 1 : 2; })));
      }
    }
  });
}

DEVICE_TEST("a large fixed tile is refused by sim with its size, and computed elsewhere",
            "[runtime]") {
  const auto large = kernel("large", [](InOut<FP32, 512, 512> x) {
    const auto tile = load<512, 512>(x, {0, 0});
    store(row_expand_add(transpose(tile), row_max(tile)), {0, 0}, x);
  });
  const auto x = tensor_of<FP32>(device, {512, 512}, counting(512 * 512));
  if (is_simulated(device)) {
    CHECK(throws([&] { large(device, x); }, {"'large'", "[512, 512]", "bytes", __FILE__}));
    CHECK(is_equal(x, counting(512 * 512)));
    return;
  }
  large(device, x);
  CHECK(is_equal(x, tabulate(512, 512, [](Int i, Int j) {
                   return static_cast<double>((j * 512) + i + (i * 512) + 511);
                 })));
}

TEST_CASE("ref reports grid iterations that touch what another one stores") {
  const Device device{"ref"};
  const auto move = kernel("move", [](InOut<FP32, 8> x, Index from, Index to) {
    for (const Index i : grid(2)) write(read(x, {i * from}), {i * to + 1}, x);
  });
  const Tensor<FP32> x{device, {8}};
  CHECK_NOTHROW(move(device, x, 0, 1));
  CHECK(throws([&] { move(device, x, 0, 0); }, {"race", "element [1]", "write", line(-4)}));
  CHECK(throws([&] { move(device, x, 1, 2); }, {"race", "element [1]", "read", line(-5)}));
}

TEST_CASE("ref accumulates float sums in FP64") {
  const Device device{"ref"};
  const auto total =
      kernel("total", [](InOut<FP32, 3> x) { store(row_sum(load<1, 3>(x, {0})), {0}, x); });
  const Tensor<FP32> x{device, {3}, {0x1p30F, 1, -0x1p30F}};
  total(device, x);
  CHECK(is_equal(x.slice(0, 0, 1), 1));
}

void launch_at_exit() {
  const Device device{"cpu"};
  // The second width is in another class, and so is compiled now.
  for (const Int width : {1000, 10000}) {
    const Tensor<FP32> x{device, {64, width}};
    const std::vector<std::string> neighbours(100, std::string(4000, 'x'));
    kernels::softmax(device, x, x);
    if (is_close(x, 1.0 / static_cast<double>(width), 0, 1e-6) &&
        std::ranges::count(neighbours, std::string(4000, 'x')) == 100)
      std::cout << "right at " << width << std::endl;
  }
}

TEST_CASE("child: launch before and at exit", "[.]") {
  std::atexit(launch_at_exit);
  const Tensor<FP32> x{Device{"cpu"}, {1, 1000}};
  kernels::softmax(x.device(), x, x);
}

DEVICE_TEST("a kernel runs and compiles after main has returned", "[runtime]") {
  require_threads(device);
  const TemporaryFolder cache;
  CHECK(contains(ChildTest{"child: launch before and at exit", device, cache.path()}.finish(),
                 {"right at 1000\n", "right at 10000\n"}));
}

TEST_CASE("child: load a plugin", "[.]") { CHECK(dlopen(PTO_TEST_PLUGIN, RTLD_NOW) != nullptr); }

TEST_CASE("a plugin may compile a kernel while it is being loaded") {
  const TemporaryFolder cache;
  CHECK(contains(ChildTest{"child: load a plugin", Device{"ref"}, cache.path()}.finish(),
                 {"the plugin got 0.25"}));
}

DEVICE_TEST("a long chain of operations compiles and runs on a thread with a small stack",
            "[runtime]") {
  const Tensor<FP32> x{device, {8}};
  auto launch = [&] {
    kernel("chain", [](InOut<FP32, V> io) {
      // All are alive at once.
      std::vector<Tile<1, V, FP32>> steps{load<1, V>(io, {0})};
      for (int k = 0; k < 1000; ++k) steps.emplace_back(steps.back() + 1);
      Tile<1, V, FP32> a = steps.back();
      for (int k = 1000; k-- > 0;) a = steps[k] - a;
      store(a, {0}, io);
    })(device, x);
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 64 << 10);
  pthread_t thread = {};
  REQUIRE(pthread_create(
              &thread, &attributes,
              [](void* erased) -> void* {
                return (*static_cast<decltype(launch)*>(erased))(), nullptr;
              },
              &launch) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  CHECK(is_equal(x, 500));
}

DEVICE_TEST("the name of an extent stays text", "[runtime]") {
  static constexpr Dim<"a\n#error x\n//\\"> kOdd;
  const Tensor<FP32> x{device, {5}};
  const auto bump = kernel("{}", [](InOut<FP32, kOdd> io, Index most) {
    check(size(kOdd) <= most, "{} is over {}", size(kOdd), most);
    store(load<1, kOdd>(io, {0}) + 1, {0}, io);
  });
  bump(device, x, 5);
  CHECK(is_equal(x, 1));
  CHECK(faults(device, [&] { bump(device, x, 4); }, {"'{}'", "5 is over 4"}));
}

}  // namespace
}  // namespace pto::test
