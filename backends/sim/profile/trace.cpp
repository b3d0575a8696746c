#include <algorithm>
#include <cmath>
#include <set>

#include <nlohmann/json.hpp>

#include "backends/sim/machine.hpp"
#include "backends/sim/profile/formats.hpp"

namespace pto::jit::sim {

std::string trace_json(const pto::sim::Profile& profile) {
  using nlohmann::json;
  // A name that is not UTF-8 is no reason to lose the trace.
  const auto dump = [](const json& value) {
    return value.dump(-1, ' ', false, json::error_handler_t::replace);
  };
  const json about = {{"kernels", profile.kernels},
                      {"machine", profile.machine},
                      {"timing_model", profile.timing_model}};
  // Each event is written as it is made: a document of them all would be many times the text.
  std::string text =
      R"({"displayTimeUnit":"ns","otherData":)" + dump(about) + R"(,"traceEvents":[)";
  const char* separator = "\n";
  const auto append = [&](const json& event) {
    text += std::exchange(separator, ",\n") + dump(event);
  };

  const double nanoseconds_per_cycle = profile.seconds * 1e9 / profile.cycles;
  std::set<int> cores;
  std::set<std::pair<int, int>> pipes;
  for (const pto::sim::Event& event : profile.timeline) {
    // Viewers treat the ids 0 as the system's own.
    const int process = event.core + 1;
    const int thread =
        static_cast<int>(std::ranges::find(kPipeNames, event.pipe) - kPipeNames.begin()) + 1;
    if (cores.insert(process).second)
      append({{"ph", "M"},
              {"name", "process_name"},
              {"pid", process},
              {"args", {{"name", fmt::format("core {}", event.core)}}}});
    if (pipes.emplace(process, thread).second)
      append({{"ph", "M"},
              {"name", "thread_name"},
              {"pid", process},
              {"tid", thread},
              {"args", {{"name", event.pipe}}}});
    // Whole nanoseconds, the viewer's unit, so that its rounding cannot make neighbours overlap.
    const auto nanoseconds = [&](double cycle) {
      return std::round(cycle * nanoseconds_per_cycle);
    };
    const double start = nanoseconds(event.start);
    append({{"ph", "X"},
            {"name", event.name},
            {"pid", process},
            {"tid", thread},
            {"ts", start / 1e3},
            {"dur", (nanoseconds(event.start + event.cycles) - start) / 1e3},
            {"args",
             {{"cycles", event.cycles},
              {"source", fmt::format("{}:{}", event.source.file, event.source.line)}}}});
  }
  return text + "\n]}\n";
}

}  // namespace pto::jit::sim
