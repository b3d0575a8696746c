// Choosing the fastest of several kernels by timing them. Nothing else in pto ever does this.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <pto/lang/kernel.hpp>

namespace pto {

struct TuningOptions {
  /// Where winners are kept. Left out, it is tuning.json in the cache folder; empty keeps nothing.
  std::optional<std::string> file = {};
  /// How often each candidate is timed. The medians are compared.
  int trials = 9;
  /// Times the candidates even if the file has a winner, and replaces it.
  bool retune = false;
};

namespace detail {

/// The position of the winner.
std::size_t autotune(const TuningOptions& options, std::span<jit::KernelState* const> candidates,
                     const Queue& queue, std::span<const Argument> arguments);

}  // namespace detail

/// The candidate that runs fastest on these arguments, which are left as they were. Candidates that
/// the device refuses are passed over. This waits for the queue, and is slow: keep the result.
template <class... Parameters, class... Arguments>
[[nodiscard]] Kernel<Parameters...> autotune(const TuningOptions& options,
                                             const std::vector<Kernel<Parameters...>>& candidates,
                                             const Queue& queue, const Arguments&... arguments) {
  std::vector<jit::KernelState*> states;
  states.reserve(candidates.size());
  for (const Kernel<Parameters...>& candidate : candidates) states.push_back(&state_of(candidate));
  return candidates[detail::autotune(options, states, queue,
                                     detail::pack_arguments<Parameters...>(arguments...))];
}

template <class... Parameters, class... Arguments>
[[nodiscard]] Kernel<Parameters...> autotune(
    const TuningOptions& options, std::initializer_list<Kernel<Parameters...>> candidates,
    const Queue& queue, const Arguments&... arguments) {
  return autotune(options, std::vector(candidates), queue, arguments...);
}

template <class... Parameters, class... Arguments>
[[nodiscard]] Kernel<Parameters...> autotune(const std::vector<Kernel<Parameters...>>& candidates,
                                             const Queue& queue, const Arguments&... arguments) {
  return autotune(TuningOptions{}, candidates, queue, arguments...);
}

template <class... Parameters, class... Arguments>
[[nodiscard]] Kernel<Parameters...> autotune(
    std::initializer_list<Kernel<Parameters...>> candidates, const Queue& queue,
    const Arguments&... arguments) {
  return autotune(TuningOptions{}, std::vector(candidates), queue, arguments...);
}

}  // namespace pto
