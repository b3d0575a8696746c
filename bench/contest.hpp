// Times contenders in turn, so that a machine's changing speed affects all of them alike.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <benchmark/benchmark.h>

#include <pto/pto.hpp>

namespace bench {

struct Contender {
  std::string name;
  std::function<void()> launch;
};

/// Reports the first contender's time and bandwidth, and as `of_<name>` each other's median time
/// over the first's: 1 is level, and more is faster.
void run_contest(benchmark::State& state, const pto::Device& device, std::int64_t bytes,
                 const std::vector<Contender>& contenders);

/// Registers `body` as `name`, with the settings that `run_contest` needs.
void add_contest(const std::string& name, const std::function<void(benchmark::State&)>& body);

void add_compile_benchmarks(const pto::Device& device);
void add_chip_comparisons();
void add_row_benchmarks(const pto::Device& device);
void add_latency_benchmarks(const pto::Device& device, const std::string& program);

/// The child process of the first-call benchmarks: prints the seconds that the call took.
void report_first_call(const std::string& device);

}  // namespace bench
