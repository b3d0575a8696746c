// How long the simulator takes, and how much memory it adds, on the headline kernel.
#include <fstream>

#include <sys/resource.h>

#include <pto/sim.hpp>
#include <pto/testing.hpp>

#include "bench/contest.hpp"
#include "bench/kernels.hpp"

namespace bench {
namespace {

void reset_peak_resident() { std::ofstream{"/proc/self/clear_refs"} << 5; }

double peak_resident_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

/// Each round includes tracing and lowering.
void simulate_ce_hvp(benchmark::State& state) {
  const Device device{"sim"};
  const Dimensions shape = {state.range(0), state.range(1)};
  const Tensor<FP32> logits = testing::randn<FP32>(device, shape, 1);
  const Tensor<FP32> tangent = testing::randn<FP32>(device, shape, 2);
  const Tensor<FP32> out{device, shape};
  out.fill(0);
  reset_peak_resident();
  const double resident = peak_resident_mib();
  sim::Profile profile;
  for ([[maybe_unused]] auto round : state) {
    const auto own = kernel("ce_hvp", user_ce_hvp<FP32, Variant::Plain>);
    profile = sim::profile([&] { own(device, logits, tangent, 1, 1, out); });
  }
  state.counters["added_MiB"] = peak_resident_mib() - resident;
  state.counters["cycles"] = profile.cycles;
  state.counters["vec_bytes"] = static_cast<double>(profile.peak_bytes(MemorySpace::Vec));
}

BENCHMARK(simulate_ce_hvp)
    ->Name("simulate/ce_hvp")
    ->Args({256, 50304})
    ->Iterations(3)
    ->UseRealTime()
    ->Unit(benchmark::kSecond);

}  // namespace
}  // namespace bench
