#include <algorithm>
#include <span>

#include <fmt/ranges.h>

#include <pto/sim.hpp>

#include "backends/sim/profile/formats.hpp"
#include "backends/sim/profile/recorder.hpp"
#include "jit/runtime/save_file.hpp"

namespace pto::sim {
namespace {

void write_file(const std::string& path, const std::string& text, const detail::Site& site) {
  if (const std::error_code error = jit::save_file(path, {text}))
    jit::fail({}, site, "cannot write {}: {}", path, error.message());
}

/// A mistyped name must not pass for an idle pipe or an unused path.
void require_one_of(std::span<const std::string_view> known, std::string_view name,
                    const char* function) {
  if (std::ranges::find(known, name) == known.end())
    jit::fail({}, detail::Site{function}, "'{}' is none of {}", name, fmt::join(known, ", "));
}

}  // namespace

double Profile::busy_share(std::string_view pipe) const {
  require_one_of(jit::sim::kPipeNames, pipe, "busy_share");
  const auto found = std::ranges::find(pipes, pipe, &PipeUse::name);
  return found == pipes.end() ? 0 : found->busy_share;
}

std::int64_t Profile::bytes_moved(std::string_view from, std::string_view to) const {
  for (const std::string_view end : {from, to})
    require_one_of(jit::sim::kSpaceNames, end, "bytes_moved");
  const auto found = std::ranges::find_if(
      traffic, [&](const Traffic& path) { return path.from == from && path.to == to; });
  return found == traffic.end() ? 0 : found->bytes;
}

std::int64_t Profile::peak_bytes(MemorySpace space) const {
  const auto found = std::ranges::find(buffers, space, &BufferUse::space);
  return found == buffers.end() ? 0 : found->peak_bytes;
}

std::string Profile::summary() const {
  std::string text =
      fmt::format("{} on {}: an estimated {:.0f} cycles, {:.2f} us\n{}\n", fmt::join(kernels, ", "),
                  machine, cycles, seconds * 1e6, bottleneck);
  text += fmt::format("  launch {:>26.0f} cycles\n", launch_cycles);
  for (const PipeUse& pipe : pipes)
    text += fmt::format("  pipe   {:<14}{:>12.1f}% busy\n", pipe.name, 100 * pipe.busy_share);
  text += fmt::format("  shared {:<14}{:>12.1f}% busy, with {} bytes\n", "DDR", 100 * ddr_share,
                      ddr_bytes);
  text += fmt::format("  shared {:<14}{:>12.1f}% hits\n", "L2", 100 * l2_hit_share);
  for (const Traffic& path : traffic)
    text += fmt::format("  moved  {:<14}{:>12} bytes\n", path.from + " -> " + path.to, path.bytes);
  for (const BufferUse& buffer : buffers)
    text += fmt::format("  peak   {:<14}{:>12} of {} bytes\n", detail::name_of(buffer.space),
                        buffer.peak_bytes, buffer.capacity);
  return text + fmt::format("Timing model: {}.\n", timing_model);
}

Profile profile(const std::function<void()>& launches, const ProfileOptions& options,
                std::source_location here) {
  const detail::Site site{"profile", here};
  jit::sim::Recorder recorder{options};
  launches();
  Profile result = recorder.finish(site);
  if (!options.trace.empty()) write_file(options.trace, jit::sim::trace_json(result), site);
  if (!options.report.empty()) write_file(options.report, jit::sim::report_html(result), site);
  return result;
}

}  // namespace pto::sim
