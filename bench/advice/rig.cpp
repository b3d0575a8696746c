#include "bench/advice/rig.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>

namespace advice {
namespace {

double elapsed_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double used_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// The seconds of one launch of each contender. They take turns, so that a machine's changing speed
/// affects all of them alike.
std::vector<double> race(const Rig& rig, const Contest& contest, CpuTime cpu_time) {
  const auto now =
      !rig.is_gpu() && cpu_time == CpuTime::median_used ? used_seconds : elapsed_seconds;
  const auto seconds_of = [&](const Contender& contender, int launches) {
    const double start = now();
    for (int k = 0; k < launches; ++k) contender.launch();
    rig.device.synchronize();
    return (now() - start) / launches;
  };
  for (const Contender& contender : contest) seconds_of(contender, 1);  // This compiles it.

  // A GPU needs some milliseconds of launches in its queue to hide the gap before the first.
  std::vector<int> launches;
  for (const Contender& contender : contest) {
    const double seconds = seconds_of(contender, 1);
    launches.push_back(rig.is_gpu() ? static_cast<int>(std::clamp(5e-3 / seconds, 1.0, 32.0)) : 1);
  }

  std::vector<std::vector<double>> turns(contest.size());
  for (int round = 0; round < rig.pick(7, 15); ++round)
    for (std::size_t k = 0; k < contest.size(); ++k)
      turns[k].push_back(seconds_of(contest[k], launches[k]));

  const bool takes_median = rig.is_gpu() || cpu_time == CpuTime::median_used;
  std::vector<double> seconds;
  for (std::vector<double>& times : turns) {
    std::ranges::sort(times);
    seconds.push_back(times[takes_median ? times.size() / 2 : 0]);
  }
  return seconds;
}

/// Prints `name` if it is wanted.
bool begins(const Rig& rig, const std::string& name) {
  if (name.find(rig.only) == std::string::npos) return false;
  std::puts(name.c_str());
  std::fflush(stdout);
  return true;
}

}  // namespace

void Rig::check(const std::string& name, const std::function<void()>& verify) const {
  if (!begins(*this, name)) return;
  verify();
  std::puts("    matches ref");
}

void Rig::time(const std::string& name, const std::function<Contest()>& make,
               CpuTime cpu_time) const {
  if (!begins(*this, name)) return;
  const Contest contest = make();
  const std::vector<double> seconds = race(*this, contest, cpu_time);
  for (std::size_t k = 0; k < contest.size(); ++k) {
    std::printf("    %-30s %10.1f us   time %6.2f and speed %6.3f of the first's\n",
                contest[k].name.c_str(), seconds[k] * 1e6, seconds[k] / seconds[0],
                seconds[0] / seconds[k]);
    if (explains && contest[k].explain) std::fputs(contest[k].explain().c_str(), stdout);
  }
}

Contender Rig::copy_of(Int bytes) const {
  const auto from = randn<FP32>({bytes / 8}), to = blank<FP32>({bytes / 8});
  return {"copy", [=, this] { to.copy_from(device, from); }};
}

}  // namespace advice
