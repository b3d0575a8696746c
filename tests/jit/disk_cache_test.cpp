// The disk cache, among other processes, other users and failing disks.
#include <csignal>
#include <filesystem>
#include <iostream>
#include <list>

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/support/compilations.hpp"
#include "tests/support/offline_cuda.hpp"

namespace pto::test {
namespace {

namespace fs = std::filesystem;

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

/// Writing a file past its first kibibyte then fails, or if `is_fatal` kills the process.
void limit_files(bool is_fatal) {
  std::signal(SIGXFSZ, is_fatal ? +[](int) { std::raise(SIGKILL); } : SIG_IGN);
  const rlimit limit{1024, 1024};
  REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

TEST_CASE("child: compile onto a full disk", "[.]") {
  limit_files(false);
  check_adder(selected_devices().at(0), 1);
}

TEST_CASE("child: die while writing an entry", "[.]") {
  limit_files(true);
  check_adder(selected_devices().at(0), 1);
}

DEVICE_TEST("a full disk, or a kill in mid-write, leaves no entry to trip over", "[runtime]") {
  require_compiler(device);
  const TemporaryFolder cache;
  const ScopedVariable driver_cache{"CUDA_CACHE_DISABLE", "1"};
  ChildTest{"child: compile onto a full disk", device, cache.path()}.finish();
  CHECK(cache.files().empty());

  const int status = ChildTest{"child: die while writing an entry", device, cache.path()}.wait();
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
  REQUIRE(cache.files().size() == 1);
  const std::string draft = cache.files()[0];
  CHECK(fs::file_size(draft) == 1024);

  fs::last_write_time(draft, fs::last_write_time(draft) - std::chrono::hours{2});
  CHECK(contains(ChildTest{"child: add two then one", device, cache.path()}.finish(),
                 {"2 compiled, 0 from disk"}));
  CHECK_FALSE(fs::exists(draft));
}

DEVICE_TEST("a cache folder that cannot be written to only costs time", "[runtime]") {
  require_compiler(device);
  // This one is the user's own, and not even root can add a file to it.
  const ScopedVariable folder{"PTO_CACHE_DIR", "/proc/self/fd"};
  check_adder(device, 1);
  CHECK(work_done_by([&] { check_adder(device, 1); }) == "1 compiled, 0 from disk");
}

DEVICE_TEST("an entry is private, and is not used once others could have written it", "[runtime]") {
  require_compiler(device);
  const TemporaryFolder parent, elsewhere;
  const ScopedVariable folder{"PTO_CACHE_DIR", parent / "cache"};
  check_adder(device, 1);
  const fs::path entry = fs::directory_iterator{parent / "cache"} -> path();
  CHECK(fs::status(parent / "cache").permissions() == fs::perms::owner_all);
  CHECK(fs::status(entry).permissions() == (fs::perms::owner_read | fs::perms::owner_write));

  const std::vector<std::function<void()>> changes = {
      [&] { fs::permissions(entry, fs::perms::group_write, fs::perm_options::add); },
      [&] {
        fs::copy_file(entry, elsewhere / "entry");
        fs::remove(entry);
        fs::create_symlink(elsewhere / "entry", entry);
      },
      [&] {
        fs::remove(entry);
        REQUIRE(mkfifo(entry.c_str(), S_IRUSR | S_IWUSR) == 0);
      }};
  for (const auto& change : changes) {
    change();
    CHECK(work_done_by([&] { check_adder(device, 1); }) == "1 compiled, 0 from disk");
    CHECK(work_done_by([&] { check_adder(device, 1); }) == "0 compiled, 1 from disk");
  }
}

DEVICE_TEST("the cache keeps to its limit, and drops what was used longest ago", "[runtime]") {
  require_compiler(device);
  const TemporaryFolder cache;
  const ScopedVariable folder{"PTO_CACHE_DIR", cache.path()};
  check_adder(device, 2);
  const double limit = 4.5 * static_cast<double>(fs::file_size(cache.files().at(0)));
  const ScopedVariable cap{"PTO_CACHE_MB", std::to_string(limit / 0x1p20)};
  write_file(cache / "tuning.json", "");
  write_file(cache / std::string(32, 'a'), "");

  for (const float addend : {3.0F, 4.0F, 5.0F, 6.0F, 7.0F, 8.0F}) {
    for (const std::string& file : cache.files())
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::minutes{1});
    CHECK(work_done_by([&] { check_adder(device, 2); }) == "0 compiled, 1 from disk");
    check_adder(device, addend);
    double bytes = 0;
    for (const std::string& file : cache.files()) bytes += static_cast<double>(fs::file_size(file));
    CHECK(bytes <= limit);
  }
  CHECK(fs::exists(cache / "tuning.json"));
  CHECK(fs::exists(cache / std::string(32, 'a')));
  CHECK(work_done_by([&] { check_adder(device, 8); }) == "0 compiled, 1 from disk");
  CHECK(work_done_by([&] { check_adder(device, 3); }) == "1 compiled, 0 from disk");

  const ScopedVariable nonsense{"PTO_CACHE_MB", "2G"};
  for (const float addend : {8.0F, 9.0F})
    CHECK(throws([&] { check_adder(device, addend); }, {"PTO_CACHE_MB", "'2G'"}));
}

DEVICE_TEST("each GPU has its own entries, and so does TF32", "[runtime]") {
  if (!is_stand_in(device)) skip("only the stand-in compiles for two GPUs");
  const TemporaryFolder cache;
  const ScopedVariable folder{"PTO_CACHE_DIR", cache.path()};
  const auto square = [](InOut<FP32, 16, 16> x) {
    store(matmul(load<16, 16>(x, {0, 0}), load<16, 16>(x, {0, 0})), {0, 0}, x);
  };
  const Device both{*offline_cuda(Chips::Both)};
  const Tensor<FP32> x{both, {16, 16}};
  const auto work_for = [&](bool tf32) {
    return work_done_by([&] { kernel("square", square, {.tf32 = tf32})(both, x); });
  };
  CHECK(work_for(false) == "2 compiled, 0 from disk");
  CHECK(work_for(true) == "2 compiled, 0 from disk");
  CHECK(work_for(false) == "0 compiled, 2 from disk");
}

}  // namespace
}  // namespace pto::test
