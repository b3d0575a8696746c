// The contests in tuning.json. Commit 13d44d5 wrote that file by running them with `Change` at 0.
#pragma once

#include <string>
#include <vector>

#include <pto/pto.hpp>

namespace pto::test::released {

inline constexpr Dim<"length"> L;

/// Prints as it runs, so that timing it shows. Each `Change` is another program.
template <int Width, int Change>
void scale(In<FP32, L> x, Scalar<FP32> factor, Optional<In<FP32, L>> /*unused*/, Out<FP32, L> out) {
  print("timed", Index{Change});
  for (const Index i : range(0, size(L), Width)) store(load<1, Width>(x, {i}) * factor, {i}, out);
}

/// The position of each contest's winner.
template <int Change>
std::vector<int> run_contests(const std::string& tuning_file, const std::string& machine_file) {
  const auto narrow = kernel("narrow", scale<8, Change>);
  const auto wide = kernel("wide", scale<512, Change>);
  const auto huge = kernel("huge", scale<1 << 20, Change>);
  const auto twin = kernel("narrow", scale<256, Change>);
  const auto unbuffered = wide.with_options({.double_buffering = false, .warps = 8, .stages = 3});

  using Candidate = std::remove_const_t<decltype(narrow)>;
  std::vector<int> winners;
  const auto contest = [&](const std::string& name, std::int64_t length,
                           const std::vector<Candidate>& candidates) {
    const Device device{name};
    const Tensor<FP32> x{device, {length}};
    const auto best =
        autotune({.file = tuning_file, .trials = 1}, candidates, device, x, 2, std::nullopt, x);
    for (int position = 0; const auto& candidate : candidates) {
      if (&state_of(candidate) == &state_of(best)) winners.push_back(position);
      ++position;
    }
  };
  contest("sim", 4096, {narrow, huge, wide});
  contest("sim", 2048, {narrow, twin});
  contest("sim:a5", 4096, {wide, narrow});
  contest("sim:" + machine_file, 8192, {narrow, unbuffered});
  contest("ref", 64, {huge, narrow});
  return winners;
}

}  // namespace pto::test::released
