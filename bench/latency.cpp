// What a call costs apart from its work: compiling, loading from the disk cache, and launching.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include <pto/kernels.hpp>
#include <pto/testing.hpp>

#include "bench/contest.hpp"
#include "bench/kernels.hpp"

namespace bench {
namespace {

/// A first call needs a new process.
double first_call_seconds(const std::string& program, const Device& device,
                          const std::string& cache) {
  setenv("PTO_BENCH_PROGRAM", program.c_str(), 1);
  setenv("PTO_BENCH_CACHE", cache.c_str(), 1);
  const std::string command =
      R"(PTO_CACHE_DIR="$PTO_BENCH_CACHE" "$PTO_BENCH_PROGRAM" --first-call )" + device.name();
  const std::unique_ptr<FILE, int (*)(FILE*)> child{popen(command.c_str(), "r"), &pclose};
  char printed[64] = {};
  if (!child || std::fgets(printed, sizeof printed, child.get()) == nullptr)
    throw Error{"the first-call process printed nothing"};
  return std::stod(printed);
}

void first_call(benchmark::State& state, const std::string& program, const Device& device,
                bool from_disk) {
  std::string cache;
  if (from_disk) {
    cache = std::filesystem::temp_directory_path() / "pto-bench-XXXXXX";
    if (mkdtemp(cache.data()) == nullptr) throw Error{"cannot make a temporary folder"};
    first_call_seconds(program, device, cache);
  }
  for ([[maybe_unused]] auto round : state)
    state.SetIterationTime(first_call_seconds(program, device, cache));
  if (from_disk) std::filesystem::remove_all(cache);
}

void cached_launch(benchmark::State& state, const Device& device) {
  const auto own = kernel("ce_hvp", user_ce_hvp<FP32, Variant::Plain>);
  const Tensor<FP32> logits = testing::randn<FP32>(device, {1, 8}, 1);
  const Tensor<FP32> tangent = testing::randn<FP32>(device, {1, 8}, 2);
  const Tensor<FP32> out{device, {1, 8}};
  own(device, logits, tangent, 1, 1, out);
  for ([[maybe_unused]] auto round : state) own(device, logits, tangent, 1, 1, out);
  device.synchronize();
}

}  // namespace

void report_first_call(const std::string& device_name) {
  const Device device{device_name};
  const Tensor<FP32> logits = testing::randn<FP32>(device, {2, 50304}, 1);
  const Tensor<FP32> tangent = testing::randn<FP32>(device, {2, 50304}, 2);
  const Tensor<FP32> out{device, logits.shape()};
  const Tensor<INT64> labels{device, {2}};
  const auto start = std::chrono::steady_clock::now();
  kernels::ce_hvp(device, logits, tangent, labels, out);
  device.synchronize();
  std::printf("%.6f\n",
              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

void add_latency_benchmarks(const Device& device, const std::string& program) {
  for (const bool from_disk : {false, true}) {
    const std::string name =
        "first_call/" + device.name() + (from_disk ? "/from_disk" : "/compiled");
    benchmark::RegisterBenchmark(name.c_str(), first_call, program, device, from_disk)
        ->UseManualTime()
        ->Iterations(3)
        ->Unit(benchmark::kMillisecond);
  }
  benchmark::RegisterBenchmark(("cached_launch/" + device.name()).c_str(), cached_launch, device)
      ->UseRealTime();
}

}  // namespace bench
