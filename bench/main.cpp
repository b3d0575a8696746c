#include <cstdio>
#include <string_view>

#include "bench/contest.hpp"

int main(int argc, char** argv) try {
  if (argc == 3 && std::string_view{argv[1]} == "--first-call") {
    bench::report_first_call(argv[2]);
    return 0;
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const char* name : {"cpu", "cuda"}) {
    if (!pto::Device::available(name)) continue;
    const pto::Device device{name};
    benchmark::AddCustomContext(device.name(), device.description());
    bench::add_row_benchmarks(device);
    bench::add_latency_benchmarks(device, argv[0]);
    bench::add_compile_benchmarks(device);
  }
  bench::add_compile_benchmarks(pto::Device{"sim"});
  bench::add_chip_comparisons();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
