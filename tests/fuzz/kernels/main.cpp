// The differential tester. Kernels run in worker processes, so that one which crashes or hangs can
// be shrunk like any other. Exits with 1 if any is wrong, and 77 if there is no GPU.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <mutex>
#include <sstream>
#include <thread>
#include <tuple>

#include <CLI/CLI.hpp>
#include <fmt/ranges.h>
#include <unistd.h>

#include <pto/core/error.hpp>

#include "tests/fuzz/kernels/derived_trial.hpp"
#include "tests/fuzz/kernels/identities.hpp"
#include "tests/fuzz/kernels/planted.hpp"
#include "tests/fuzz/kernels/trial.hpp"
#include "tests/support/offline_cuda.hpp"

namespace pto::fuzz {
namespace {

constexpr int kSkipped = 77;
constexpr int kSecondsToHang = 120;
constexpr const char* kOffline = "cuda-offline";

struct Settings {
  std::string device = "cpu";
  std::uint64_t first = 0, count = 1000;
  int jobs = 1;
  int most_failures = 3;
  bool keeps_size = false;
  bool derives = false;
  std::string fault;
  std::set<std::uint64_t> without;
  bool is_worker = false;

  [[nodiscard]] Abilities abilities() const {
    Abilities abilities = device.starts_with("sim") ? Abilities{false, 2048} : Abilities{};
    if (derives)
      abilities.purpose = device == "ref" ? Purpose::ExactDerivatives : Purpose::Derivatives;
    return abilities;
  }

  [[nodiscard]] std::string arguments() const {
    std::string text = fmt::format("--device '{}' --first {} --count {}", device, first, count);
    if (derives) text += " --derivatives";
    if (!fault.empty()) text += " --plant " + fault;
    return without.empty() ? text : fmt::format("{} --without {}", text, fmt::join(without, ","));
  }
};

bool is_failure(Verdict verdict) { return verdict >= Verdict::Wrong; }

Outcome try_seed(std::uint64_t seed, const Settings& settings, const Device& device) {
  const Abilities abilities = settings.abilities();
  const Sketch sketch = sketch_kernel(seed, abilities, settings.without);
  if (abilities.purpose == Purpose::Values) return try_sketch(sketch, device);
  return abilities.purpose == Purpose::ExactDerivatives ? check_identities(sketch, seed)
                                                        : compare_derivatives(sketch, seed, device);
}

/// Prints a line for each kernel, and stops at a failure, which may have ruined a GPU's context.
int work(const Settings& settings) {
  Device device =
      settings.device == kOffline ? Device{*test::offline_cuda()} : Device{settings.device};
  if (!settings.fault.empty()) device = with_fault(device, settings.fault);
  for (std::uint64_t seed = settings.first; seed < settings.first + settings.count; ++seed) {
    // A kernel has up to four derived ones, each of several stages.
    alarm(kSecondsToHang * (settings.derives ? 5 : 1));
    Outcome outcome{Verdict::Wrong};
    try {
      outcome = try_seed(seed, settings, device);
    } catch (const std::exception& error) {
      outcome.detail = error.what();
    }
    std::ranges::replace(outcome.detail, '\n', ' ');
    std::cout << static_cast<int>(outcome.verdict) << ' ' << outcome.detail.substr(0, 600) << '\n'
              << std::flush;
    if (is_failure(outcome.verdict)) break;
  }
  return 0;
}

/// The outcomes of a worker's kernels, up to its first failure.
std::vector<Outcome> run_worker(const Settings& settings) {
  const std::string command =
      fmt::format("exec '{}' --worker {}", std::filesystem::read_symlink("/proc/self/exe").string(),
                  settings.arguments());
  std::FILE* const pipe = popen(command.c_str(), "re");
  if (pipe == nullptr) throw Error{"cannot start a worker"};
  std::vector<Outcome> outcomes;
  for (std::array<char, 1024> line{}; std::fgets(line.data(), line.size(), pipe) != nullptr;)
    outcomes.push_back({static_cast<Verdict>(line[0] - '0'), &line[2]});
  const int status = pclose(pipe);
  if (status != 0 && outcomes.size() == settings.count) outcomes.pop_back();
  if (status != 0)
    outcomes.push_back(
        {Verdict::Crashed, fmt::format("the worker ended with status {}\n", status)});
  return outcomes;
}

/// Leaves out one statement at a time, for as long as the kernel fails in the same way.
Outcome shrink(Settings& one, Outcome outcome) {
  for (bool has_shrunk = true; std::exchange(has_shrunk, false);) {
    const auto statements = [&] {
      return sketch_kernel(one.first, one.abilities(), one.without).statements;
    };
    const std::vector<std::uint64_t> candidates = statements();
    for (const std::uint64_t statement : candidates) {
      if (std::ranges::count(statements(), statement) == 0) continue;
      Settings smaller = one;
      smaller.without.insert(statement);
      const Outcome again = run_worker(smaller).back();
      if (again.verdict != outcome.verdict) continue;
      std::tie(one, outcome, has_shrunk) = std::tuple{smaller, again, true};
    }
  }
  return outcome;
}

class Campaign {
 public:
  explicit Campaign(const Settings& settings) : settings_(settings) {}

  int run() {
    std::vector<std::thread> threads;
    for (int job = 0; job < settings_.jobs; ++job)
      threads.emplace_back([this, job] { take_share(job); });
    for (std::thread& thread : threads) thread.join();
    const auto count = [&](Verdict verdict) {
      return counts_.at(static_cast<int>(verdict)).load();
    };
    fmt::print("{}: {} kernels ", settings_.device, count(Verdict::Matched));
    if (settings_.derives)
      fmt::print(
          "passed every check, {} were refused by reverse mode, {} were not finite, {} were "
          "not smooth, {} failed to launch, ",
          count(Verdict::Refused), count(Verdict::NotFinite), count(Verdict::NotSmooth),
          count(Verdict::BothFailed));
    else
      fmt::print("matched ref, {} failed on both, ", count(Verdict::BothFailed));
    fmt::print("{} did not fit, {} were wrong, {} crashed\n", count(Verdict::TooLarge),
               count(Verdict::Wrong), count(Verdict::Crashed));
    return failures_ > 0 ? 1 : 0;
  }

 private:
  void take_share(int job) {
    const auto bound = [&](int part) {
      return settings_.first + (settings_.count * part / settings_.jobs);
    };
    Settings share = settings_;
    for (share.first = bound(job);
         share.first < bound(job + 1) && failures_ < settings_.most_failures;) {
      share.count = bound(job + 1) - share.first;
      for (const Outcome& outcome : run_worker(share)) {
        ++counts_.at(static_cast<int>(outcome.verdict));
        if (is_failure(outcome.verdict)) report(share.first, outcome);
        ++share.first;
      }
    }
  }

  void report(std::uint64_t seed, Outcome outcome) {
    ++failures_;
    Settings one = settings_;
    one.first = seed;
    one.count = 1;
    if (!settings_.keeps_size) outcome = shrink(one, outcome);
    const Sketch sketch = sketch_kernel(seed, one.abilities(), one.without);
    const std::scoped_lock lock{output_};
    std::cout << "FAILED, with " << sketch.statements.size() << " statements: " << outcome.detail
              << to_string(sketch) << "To see it again: " << one.arguments() << "\n\n"
              << std::flush;
  }

  const Settings& settings_;
  std::array<std::atomic<int>, static_cast<int>(Verdict::Crashed) + 1> counts_ = {};
  std::atomic<int> failures_ = 0;
  std::mutex output_;
};

}  // namespace
}  // namespace pto::fuzz

int main(int argc, char** argv) try {
  using namespace pto::fuzz;
  Settings settings;
  CLI::App app{"Runs random kernels on a device and on ref, and shrinks any on which they differ."};
  app.option_defaults()->always_capture_default();
  app.add_option("--device", settings.device,
                 "A device, or cuda-offline to compile for a GPU without one");
  app.add_flag("--derivatives", settings.derives,
               "Derive the kernels: ref is held to differences and identities, and others to ref");
  app.add_option("--first", settings.first, "The seed of the first kernel");
  app.add_option("--count", settings.count, "How many kernels");
  app.add_option("--jobs", settings.jobs, "How many at once")->check(CLI::PositiveNumber);
  app.add_option("--most-failures", settings.most_failures, "When to give up");
  app.add_flag("--no-shrink", settings.keeps_size, "Print failures whole");
  app.add_option("--without", settings.without, "Statements to leave out")->delimiter(',');
  app.add_option("--plant", settings.fault, "A fault to plant, which should then be found")
      ->check(CLI::IsMember(planted_faults()));
  app.add_flag("--worker", settings.is_worker)->group("");
  CLI11_PARSE(app, argc, argv);
  if (settings.is_worker) return work(settings);

  const bool is_offline = settings.device == kOffline;
  if (is_offline ? !pto::test::has_nvrtc()
                 : settings.device == "cuda" && !pto::Device::available("cuda")) {
    std::cout << "SKIPPED: the device " << settings.device << " is not available\n";
    return kSkipped;
  }
  // Throws for a misspelt name, which must not pass for a missing GPU.
  if (!is_offline) std::ignore = pto::Device{settings.device};
  // Each kernel is new, and would only push the user's own out of the cache.
  setenv("PTO_CACHE_DIR", "", 1);
  return Campaign{settings}.run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
