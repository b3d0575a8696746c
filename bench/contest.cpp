#include "bench/contest.hpp"

#include <algorithm>
#include <chrono>

namespace bench {
namespace {

constexpr int kRounds = 15;

double seconds_per_launch(const pto::Device& device, const Contender& contender) {
  // A GPU needs several launches in its queue to hide the gap before the first.
  const int launches = device.uses_host_memory() ? 1 : 8;
  const auto start = std::chrono::steady_clock::now();
  for (int k = 0; k < launches; ++k) contender.launch();
  device.synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / launches;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

void run_contest(benchmark::State& state, const pto::Device& device, std::int64_t bytes,
                 const std::vector<Contender>& contenders) {
  for (const Contender& contender : contenders) seconds_per_launch(device, contender);
  std::vector<std::vector<double>> seconds(contenders.size());
  for ([[maybe_unused]] auto round : state) {
    for (std::size_t k = 0; k < contenders.size(); ++k)
      seconds[k].push_back(seconds_per_launch(device, contenders[k]));
    state.SetIterationTime(seconds[0].back());
  }
  state.counters["GB/s"] = static_cast<double>(bytes) / median(seconds[0]) / 1e9;
  for (std::size_t k = 1; k < contenders.size(); ++k)
    state.counters["of_" + contenders[k].name] = median(seconds[k]) / median(seconds[0]);
}

void add_contest(const std::string& name, const std::function<void(benchmark::State&)>& body) {
  benchmark::RegisterBenchmark(name.c_str(), body)
      ->UseManualTime()
      ->Iterations(kRounds)
      ->Unit(benchmark::kMillisecond);
}

}  // namespace bench
