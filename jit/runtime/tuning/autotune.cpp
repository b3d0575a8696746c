// A contest between kernels: who takes part, on what, and who wins.
#include <algorithm>
#include <cstdio>
#include <map>

#include <pto/autotune.hpp>

#include "jit/ir/printer.hpp"
#include "jit/runtime/backend.hpp"
#include "jit/runtime/cache/disk_cache.hpp"
#include "jit/runtime/launch/binding.hpp"
#include "jit/runtime/launch/kernel.hpp"
#include "jit/runtime/tuning/trials.hpp"
#include "jit/runtime/tuning/tuning_file.hpp"

namespace pto {
namespace jit {
namespace {

using Arguments = std::span<const detail::Argument>;

/// All that can change which code runs, or how long for. A scalar's value is left out, so that a
/// new learning rate is not a new contest.
std::vector<std::string> describe(const Signature& signature, const Queue& queue,
                                  Arguments arguments) {
  const Binding binding{signature, queue, arguments};
  std::vector<std::string> descriptions;
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    const Parameter& parameter = signature.parameters[position];
    std::string& text = descriptions.emplace_back(name_of(parameter.dtype));
    const detail::Layout* tensor = arguments[position].tensor;
    if (tensor == nullptr) {
      text += parameter.is_tensor() ? " absent" : " scalar";
      continue;
    }
    text += fmt::format(" {} strides {}", detail::to_string(tensor->shape),
                        detail::to_string(tensor->strides));
    if (reinterpret_cast<std::uintptr_t>(tensor->data) % kAlignedBytes != 0) text += " misaligned";
    if (binding.storage[position] != position)
      text += fmt::format(" as argument {}", binding.storage[position] + 1);
  }
  return descriptions;
}

double median(std::vector<double> samples) {
  const auto middle = samples.begin() + (std::ssize(samples) / 2);
  std::ranges::nth_element(samples, middle);
  return *middle;
}

class Tuner {
 public:
  Tuner(std::span<KernelState* const> kernels, const Queue& queue, Arguments arguments)
      : kernels_(kernels),
        queue_(queue),
        arguments_(arguments),
        signature_(*traced_program(*kernels[0]).signature) {
    contest_.device = queue.device.description();
    contest_.machine = queue.device.backend().identity();
    contest_.arguments = describe(signature_, queue, arguments);
    for (KernelState* kernel : kernels) {
      const std::string options = cache_key(detail::kernel_options(*kernel));
      const std::string id = digest(to_string(traced_program(*kernel), Sites::Hidden) + options);
      contest_.candidates.push_back({id, detail::kernel_name(*kernel), options});
    }
  }

  [[nodiscard]] const Contest& contest() const { return contest_; }

  /// The winner that `file` names, unless this build of pto refuses it.
  std::optional<std::size_t> recall(const std::filesystem::path& file) {
    const std::optional<std::size_t> winner = saved_winner(file, contest_);
    const auto compile = [&] { prepare(*kernels_[*winner], queue_, arguments_); };
    return winner && attempt(*winner, compile) ? winner : std::nullopt;
  }

  std::size_t compete(int rounds) {
    // An earlier launch's fault must not be taken for a candidate's.
    queue_.device.backend().synchronize(queue_.stream);
    Trials trials{signature_, queue_, arguments_};
    // The first launch compiles, and so does not count.
    std::map<std::size_t, std::vector<double>> samples;
    for (std::size_t k = 0; k < kernels_.size(); ++k)
      if (attempt(k, [&] { trials.time(*kernels_[k]); })) samples[k] = {};
    if (samples.empty()) refuse_all();

    // Taking turns makes a drifting clock speed affect all alike.
    for (int round = 0; round < rounds; ++round)
      for (auto& [k, seconds] : samples) seconds.push_back(trials.time(*kernels_[k]));
    std::size_t winner = samples.begin()->first;
    for (const auto& [k, seconds] : samples) {
      contest_.candidates[k].seconds = median(seconds);
      if (contest_.candidates[k].seconds < contest_.candidates[winner].seconds) winner = k;
    }
    contest_.winner = contest_.candidates[winner].id;
    return winner;
  }

 private:
  bool attempt(std::size_t candidate, const std::function<void()>& action) {
    try {
      action();
      return true;
    } catch (const Error::Internal&) {
      throw;
    } catch (const Error& error) {
      contest_.candidates[candidate].refusal = error.what();
      return false;
    }
  }

  [[noreturn]] void refuse_all() const {
    std::string reasons;
    for (int number = 0; const Contest::Candidate& candidate : contest_.candidates)
      reasons += fmt::format("\n  candidate {}: {}", ++number, candidate.refusal);
    throw Error{describe_error({}, {"autotune", queue_.where},
                               fmt::format("no candidate runs on {}", queue_.device.name())) +
                reasons};
  }

  std::span<KernelState* const> kernels_;
  const Queue& queue_;
  Arguments arguments_;
  const Signature& signature_;
  Contest contest_;
};

/// Empty for none.
std::filesystem::path file_for(const TuningOptions& options) {
  if (options.file) return *options.file;
  const std::optional<std::filesystem::path> folder = cache_folder();
  return folder ? *folder / "tuning.json" : "";
}

}  // namespace
}  // namespace jit

std::size_t detail::autotune(const TuningOptions& options,
                             std::span<jit::KernelState* const> candidates, const Queue& queue,
                             std::span<const Argument> arguments) {
  const Site site{"autotune", queue.where};
  if (candidates.empty()) jit::fail({}, site, "there are no candidates");
  if (options.trials < 1)
    jit::fail({}, site, "trials is {}, but must be 1 or more", options.trials);

  jit::Tuner tuner{candidates, queue, arguments};
  const std::filesystem::path file = jit::file_for(options);
  if (!file.empty() && !options.retune)
    if (const std::optional<std::size_t> saved = tuner.recall(file)) return *saved;
  const std::size_t winner = tuner.compete(options.trials);
  if (!file.empty())
    if (const std::optional<std::string> problem = jit::save(file, tuner.contest()))
      fmt::print(stderr, "pto: autotune: the winner was not saved in {}: {}\n", file.string(),
                 *problem);
  return winner;
}

}  // namespace pto
