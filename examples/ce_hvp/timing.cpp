#include "examples/ce_hvp/timing.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>

namespace example {
namespace {

constexpr std::size_t kRounds = 7;
/// Short runs are timed in batches this long, so that waiting for the device hardly counts.
constexpr double kBatchSeconds = 5e-3;

double seconds_per_run(const pto::Device& device, const Launch& launch, int runs) {
  device.synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < runs; ++run) launch();
  device.synchronize();
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count() / runs;
}

int batch_size(const pto::Device& device, const Launch& launch) {
  launch();  // Compiles, and touches every page.
  const double runs = kBatchSeconds / seconds_per_run(device, launch, 1);
  return static_cast<int>(std::clamp(runs, 1.0, 1000.0));
}

}  // namespace

std::vector<double> median_seconds(const pto::Device& device, std::span<const Launch> contenders) {
  std::vector<int> batches;
  for (const Launch& launch : contenders) batches.push_back(batch_size(device, launch));

  std::vector<std::array<double, kRounds>> samples(contenders.size());
  for (std::size_t round = 0; round < kRounds; ++round)
    for (std::size_t k = 0; k < contenders.size(); ++k)
      samples[k][round] = seconds_per_run(device, contenders[k], batches[k]);

  std::vector<double> medians;
  for (auto& times : samples) {
    std::ranges::sort(times);
    medians.push_back(times[kRounds / 2]);
  }
  return medians;
}

}  // namespace example
