// How long the simulator takes, and how much memory it adds, on the headline kernel; and how its
// timings compare with a chip's.
#include <fstream>
#include <span>
#include <string>

#include <sys/resource.h>

#include <pto/sim.hpp>
#include <pto/testing.hpp>

#include "bench/contest.hpp"
#include "bench/kernels.hpp"
#include "bench/measured.hpp"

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

/// The time is the simulator's own, for a timing-only profile. Busy shares are in percent.
void add_comparisons(const std::string& name, std::span<const measured::Measurement> measurements,
                     sim::Profile (*simulate)(std::int64_t)) {
  for (const measured::Measurement& chip : measurements) {
    const auto compare = [=](benchmark::State& state) {
      sim::Profile profile;
      for ([[maybe_unused]] auto round : state) profile = simulate(chip.size);
      const double microseconds = profile.seconds * 1e6;
      state.counters["measured_us"] = chip.microseconds;
      state.counters["simulated_us"] = microseconds;
      state.counters["error_percent"] = 100 * (microseconds / chip.microseconds - 1);
      for (const sim::PipeUse& pipe : profile.pipes)
        state.counters[pipe.name] = 100 * pipe.busy_share;
      state.SetLabel(chip.is_fitted ? "fitted" : "held out");
    };
    benchmark::RegisterBenchmark(("chip/" + name + "/" + std::to_string(chip.size)).c_str(),
                                 compare)
        ->Iterations(1)
        ->Unit(benchmark::kSecond);
  }
}

}  // namespace

void add_chip_comparisons() {
  using namespace measured;
  add_comparisons("product", kProducts, time_product<1>);
  add_comparisons("product_loading_ahead", kProducts, time_product<4>);
  add_comparisons("sort", kSorts, time_sort);
  add_comparisons("attention", kAttentions, time_attention<attention>);
  add_comparisons("overlapped_attention", kAttentions, time_attention<overlapped_attention>);
}

}  // namespace bench
