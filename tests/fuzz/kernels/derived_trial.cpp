#include "tests/fuzz/kernels/derived_trial.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "tests/fuzz/kernels/derived_call.hpp"

namespace pto::fuzz {
namespace {

/// Every float moves by an ulp or two of `dtype`, or stays. Equal elements remain equal.
Call shaken(Call call, DType dtype, std::uint64_t salt) {
  const State state = state_before(call);
  for (std::size_t tensor = 0; tensor < state.size(); ++tensor) {
    if (!is_float(call.parameters[tensor].dtype) || state[tensor].empty()) continue;
    set_elements(call.images[tensor], call.parameters[tensor].dtype, [&](std::size_t k) {
      const double element = state[tensor][k];
      const std::uint64_t lot = (std::bit_cast<std::uint64_t>(element) >> 20) * (salt | 1) >> 40;
      return element * (1 + (epsilon_of(dtype) * (static_cast<double>(lot % 3) - 1)));
    });
  }
  return call;
}

struct Difference {
  double size = 0;
  std::size_t element = 0;
};

/// Among the elements that are finite on `ref`. A device may regroup a sum, and so change the rest.
Difference largest_difference(const Elements& got, const Elements& want) {
  Difference largest;
  for (std::size_t k = 0; k < want.size(); ++k) {
    const double size = std::isnan(got[k]) ? kInfinity : std::abs(got[k] - want[k]);
    if (std::isfinite(want[k]) && size > largest.size) largest = {size, k};
  }
  return largest;
}

/// How far rounding can move each tensor on `ref` itself, across a kink or by cancellation.
std::vector<double> find_spreads(const Call& call, const State& want, DType dtype) {
  constexpr int kShakes = 16;
  std::vector<double> spreads(want.size());
  Dice dice{0, 0};
  for (int shake = 0; shake < kShakes; ++shake) {
    const State moved =
        state_after(shaken(call, dtype, dice.bits()), Device{"ref"}, Verdict::NotSmooth);
    for (std::size_t k = 0; k < want.size(); ++k)
      spreads[k] = std::max(spreads[k], largest_difference(moved[k], want[k]).size);
  }
  return spreads;
}

void compare_with_ref(const Call& call, const State& want, const Device& device, DType coarsest) {
  const State got = state_after(call, device);
  const double tolerance = epsilon_of(coarsest) * (detail::is_half(coarsest) ? 4 : 256);
  std::vector<double> spreads;
  for (std::size_t tensor = 0; tensor < want.size(); ++tensor) {
    const auto [size, element] = largest_difference(got[tensor], want[tensor]);
    const double excess = size - (tolerance * (1 + scale_of(want[tensor])));
    if (excess <= 0) continue;
    if (spreads.empty()) spreads = find_spreads(call, want, coarsest);
    if (excess > 8 * spreads[tensor])
      throw Halt{Verdict::Wrong,
                 fmt::format("{} is {}, where ref has {}", name_of_element(call, tensor, element),
                             got[tensor][element], want[tensor][element])};
  }
  if (!spreads.empty()) throw Halt{Verdict::NotSmooth, "it differs as much on ref, if shaken"};
  for (std::size_t tensor = 0; tensor < want.size(); ++tensor)
    if (std::isinf(largest_difference(want[tensor], got[tensor]).size))
      throw Halt{Verdict::NotFinite, "an element is finite, but not on ref"};
}

}  // namespace

Outcome compare_derivatives(const Sketch& sketch, std::uint64_t seed, const Device& device) {
  const Device ref{"ref"};
  const Call call = call_of(sketch);
  Dice dice{seed, 1};
  Tally tally;
  if (!tally.attempt([&] { state_after(call, ref, Verdict::BothFailed); })) return tally.outcome();

  // Compiling takes most of the time, so the device runs one derived kernel: the last that `ref`
  // can.
  std::optional<DerivedCall> last;
  State want;
  const auto derive_from = [&](const Call& original, Op mode) {
    return tally.attempt([&] {
      DerivedCall derived = derive(original, mode, dice);
      want = state_after(derived, ref);
      last = std::move(derived);
    });
  };
  const bool is_reverse = dice.percent(60) && derive_from(call, Op::Vjp);
  if (!is_reverse && !derive_from(call, Op::Jvp)) return tally.outcome();
  if (sketch.order > 1 && dice.percent(is_reverse ? 50 : 15))
    derive_from(*last, dice.among({Op::Jvp, Op::Jvp, Op::Vjp}));
  tally.attempt([&] { compare_with_ref(*last, want, device, sketch.coarsest_type); });
  return tally.outcome();
}

}  // namespace pto::fuzz
