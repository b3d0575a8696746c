// What is compiled, how often, and what is kept on disk.
#include <filesystem>
#include <iostream>
#include <list>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

/// A new kernel each time, so that only the disk cache can spare its compilation.
auto adder(float addend, const KernelOptions& options = {}) {
  const auto body = [addend](InOut<FP32, 8> x) { store(exp(load<1, 8>(x, {0})) + addend, {0}, x); };
  return kernel("adder", body, options);
}

void check_adder(const Device& device, float addend, const KernelOptions& options = {}) {
  const Tensor<FP32> x{device, {8}};
  adder(addend, options)(device, x);
  CHECK(is_close(x, 1 + addend, 1e-5));
}

std::string work_done_by(const std::function<void()>& action) {
  const JitStatistics before = jit_statistics();
  action();
  const JitStatistics after = jit_statistics();
  return std::to_string(after.compilations - before.compilations) + " compiled, " +
         std::to_string(after.disk_hits - before.disk_hits) + " from disk";
}

TEST_CASE("child: add two then one", "[.]") {
  std::cout << work_done_by([] {
    for (const float addend : {2.0F, 1.0F}) check_adder(selected_devices().at(0), addend);
  });
}

DEVICE_TEST("the cache key is the program and options, not the name or order", "[runtime]") {
  require_compiler(device);
  const TemporaryFolder cache;
  const ScopedVariable folder{"PTO_CACHE_DIR", cache.path()};
  CHECK(work_done_by([&] { check_adder(device, 1); }) == "1 compiled, 0 from disk");
  CHECK(work_done_by([&] { check_adder(device, 2); }) == "1 compiled, 0 from disk");
  CHECK(work_done_by([&] { check_adder(device, 1); }) == "0 compiled, 1 from disk");
  CHECK(contains(ChildTest{"child: add two then one", device, cache.path()}.finish(),
                 {"0 compiled, 2 from disk"}));

  const KernelOptions approximate{.approximate_functions = true};
  const Tensor<FP32> x{device, {8}};
  if (adder(1, approximate).source(device, x) != adder(1).source(device, x))
    CHECK(work_done_by([&] { check_adder(device, 1, approximate); }) == "1 compiled, 0 from disk");
}

#ifdef __x86_64__
DEVICE_TEST("each instruction set has its own cache entries", "[runtime]") {
  if (device.name() != "cpu" || !__builtin_cpu_supports("avx2")) skip("it needs a CPU with AVX2");
  const TemporaryFolder cache;
  const auto child_with = [&](const char* instructions) {
    const ScopedVariable cap{"PTO_CPU_ISA", instructions};
    return ChildTest{"child: add two then one", device, cache.path()}.finish();
  };
  CHECK(contains(child_with("avx2"), {"2 compiled, 0 from disk"}));
  CHECK(contains(child_with("sse"), {"2 compiled, 0 from disk"}));
  CHECK(contains(child_with("avx2"), {"0 compiled, 2 from disk"}));
}
#endif

DEVICE_TEST("processes race on an empty cache, and damaged entries are rebuilt", "[runtime]") {
  require_compiler(device);
  const TemporaryFolder cache;
  const auto child = [&] {
    return ChildTest{"child: add two then one", device, cache.path()}.finish();
  };
  std::list<ChildTest> racers;
  for (int k = 0; k < 8; ++k) racers.emplace_back("child: add two then one", device, cache.path());
  for (ChildTest& racer : racers) CHECK(contains(racer.finish(), {"compiled"}));
  const std::vector<std::string> entries = cache.files();
  REQUIRE(entries.size() == 2);

  const std::string first = read_file(entries[0]);
  std::string second = read_file(entries[1]);
  second[second.size() / 2] ^= 1;
  for (const auto& damaged :
       std::vector<Words>{{first.substr(0, first.size() / 2), second}, {"", first}}) {
    write_file(entries[0], damaged[0]);
    write_file(entries[1], damaged[1]);
    CHECK(contains(child(), {"2 compiled, 0 from disk"}));
  }
  CHECK(contains(child(), {"0 compiled, 2 from disk"}));
}

DEVICE_TEST("a cache folder that is unusable or open to others only costs time", "[runtime]") {
  require_compiler(device);
  const TemporaryFolder shared;
  write_file(shared / "file", "");
  std::filesystem::permissions(shared.path(), std::filesystem::perms::all);
  for (const std::string& path : {shared.path(), shared / "file/cache"}) {
    const ScopedVariable folder{"PTO_CACHE_DIR", path};
    check_adder(device, 1);
    CHECK(work_done_by([&] { check_adder(device, 1); }) == "1 compiled, 0 from disk");
  }
  CHECK(shared.files().size() == 1);
}

DEVICE_TEST("a fault in a cached binary names the kernel that was launched", "[runtime]") {
  const auto first = kernel("first", [](Index k) { check(k > 0, "too small"); });
  const auto second = kernel("second", [](Index k) { check(k > 0, "too small"); });
  CHECK(faults(device, [&] { first(device, 0); }, {"'first'", line(-2)}));
  CHECK(faults(device, [&] { second(device, 0); }, {"'second'", line(-2)}));
}

DEVICE_TEST("every width from 1 to 4096 takes at most 40 compilations", "[runtime]") {
  const auto softmax =
      kernel("softmax", [](In<FP32, N, V> in, Scalar<FP32> scale, Out<FP32, N, V> out) {
        for (const Index i : grid(size(N))) {
          const auto x = load<1, V>(in, {i, 0});
          const auto e = row_expand_expdif(x, row_max(x));
          store(row_expand_div(e, row_sum(e)) * scale, {i, 0}, out);
        }
      });
  require_compiler(device);
  const Values logits = normal(8192, 1);
  const auto in = tensor_of<FP32>(device, {8192}, logits);
  const Tensor<FP32> out{device, {8192}};
  const JitStatistics before = jit_statistics();
  for (Int width = 1; width <= 4096; ++width) {
    CAPTURE(width);
    const TensorView<FP32> result{device, out.data(), {2, width}};
    softmax(device, TensorView<FP32>{device, in.data(), {2, width}}, 1, result);
    const Values want = host_softmax({logits.begin(), logits.begin() + (2 * width)}, width);
    REQUIRE(is_close(result, want, 0, 1e-5));
  }
  const JitStatistics after = jit_statistics();
  const Int binaries =
      after.compilations + after.disk_hits - before.compilations - before.disk_hits;
  CHECK(binaries >= 1);
  CHECK(binaries <= 40);

  const TensorView<FP32> rows{device, in.data(), {3, 100}};
  const TensorView<FP32> result{device, out.data(), {3, 100}};
  CHECK(work_done_by([&] { softmax(device, rows, 2.5, result); }) == "0 compiled, 0 from disk");
}

DEVICE_TEST("a cached launch does not allocate", "[runtime]") {
  require_compiler(device);
  const Tensor<FP32> x{device, {4, 100}};
  const Tensor<FP32> out{device, {4, 100}};
  const Tensor<INT64> labels{device, {4}};
  const Tensor<FP32> small{device, {8}};
  const auto add_one = adder(1);
  const auto allocations = [&] {
    const Int before = allocation_count();
    add_one(device, small);
    kernels::softmax(device, x, out);
    kernels::ce_hvp(device, x, x, labels, out);
    return allocation_count() - before;
  };
  CHECK(allocations() > 0);
  CHECK(allocations() == 0);
}

template <int Width>
void strided_exp_sum(In<FP32, Width, 2> in, Out<FP32, 1> out) {
  store(row_sum(exp(load<1, Width>(permute<1, 0>(in), {1, 0}))), {0}, out);
}

DEVICE_TEST("generated code does not grow with the tile", "[runtime]") {
  const auto code_size = [&](const auto& sum, Int width) {
    const Tensor<FP32> in{device, {width, 2}};
    const Tensor<FP32> out{device, {1}};
    sum(device, in, out);
    CHECK(is_equal(out, static_cast<double>(width)));
    return sum.source(device, in, out).size();
  };
  const std::size_t smallest = code_size(kernel("small", strided_exp_sum<256>), 256);
  CHECK(code_size(kernel("middling", strided_exp_sum<4096>), 4096) < 4 * smallest);
  try {
    const std::size_t largest = code_size(kernel("large", strided_exp_sum<65536>), 65536);
    CHECK(largest < 4 * smallest);
  } catch (const Error& too_large) {
    CHECK(contains(too_large.what(), {"[1, 65536]", "bytes"}));
  }
}

DEVICE_TEST("PTO_DUMP writes the traced program and the source on a cache hit too", "[runtime]") {
  const Tensor<FP32> x{device, {8}};
  const auto add_one = adder(1);
  add_one(device, x);
  const TemporaryFolder dumps;
  const ScopedVariable folder{"PTO_DUMP", dumps.path()};
  add_one(device, x);

  Words contents;
  for (const std::string& path : dumps.files()) contents.push_back(read_file(path));
  REQUIRE(contents.size() >= 2);
  CHECK(contains(dumps.files()[0], {"adder", "traced"}));
  CHECK(contains(contents[0], {"load", "exp", "store"}));
  CHECK(std::ranges::count(contents, add_one.source(device, x)) >= 1);
}

}  // namespace
}  // namespace pto::test
