#include "tests/fuzz/kernels/identities.hpp"

#include <cmath>

#include "tests/fuzz/kernels/derived_call.hpp"

namespace pto::fuzz {
namespace {

constexpr double kStep = 1e-6;

State on_ref(const Call& call) { return state_after(call, Device{"ref"}); }

/// Judges slopes by the differences of a function from a step to the state that it leaves.
class Differences {
 public:
  explicit Differences(std::function<State(double step)> function)
      : function_(std::move(function)) {}

  /// An element that is not finite has no slope.
  void require(const Call& call, int tensor, std::size_t element, double slope) {
    const auto between = [&](double from, double to) {
      return (at(to)[tensor][element] - at(from)[tensor][element]) / (to - from);
    };
    const double central = between(-kStep, kStep);
    const double error = std::abs(slope - central);
    if (!std::isfinite(central) || error <= 1e-6 * (1 + std::abs(central))) return;
    if (!std::isfinite(slope)) throw Halt{Verdict::NotFinite, "a tangent is not finite"};
    // A kink at the point parts the two sides. One nearby, a sharp bend or rounding parts the
    // sizes.
    const double doubt = std::abs(between(0, kStep) - between(-kStep, 0)) +
                         std::abs(between(-kStep / 7, kStep / 7) - central) +
                         (0x1p-52 * scale_of(at(0)[tensor]) / kStep);
    const bool is_sure = 10 * doubt < std::min(error, 1 + std::abs(central));
    throw Halt{is_sure ? Verdict::Wrong : Verdict::NotSmooth,
               fmt::format("{} has the slope {}, where differences give {}",
                           name_of_element(call, tensor, element), slope, central)};
  }

 private:
  const State& at(double step) {
    if (!states_.contains(step)) states_[step] = function_(step);
    return states_[step];
  }

  std::function<State(double)> function_;
  std::map<double, State> states_;
};

/// The inner product of two lists of tensors.
struct InnerProduct {
  double sum = 0, magnitude = 0;

  void add(const Elements& a, const Elements& b) {
    for (std::size_t k = 0; k < a.size(); ++k) {
      sum += a[k] * b[k];
      magnitude += std::abs(a[k] * b[k]);
    }
  }
};

void require_equal(const Call& call, const char* identity, const InnerProduct& left,
                   const InnerProduct& right) {
  const double error = std::abs(left.sum - right.sum);
  if (!std::isfinite(error)) throw Halt{Verdict::NotFinite, "a derivative is not finite"};
  if (error > 1e-8 * (1 + left.magnitude + right.magnitude))
    throw Halt{Verdict::Wrong,
               fmt::format("{} breaks {}, with {} and {}", detail::kernel_name(*call.kernel),
                           identity, left.sum, right.sum)};
}

void check_probe(const Call& call, const Probe& probe, const State& result) {
  Differences differences{[&](double step) {
    Call moved = call;
    moved.parameters[probe.step].number = Probe::kStart + step;
    return on_ref(moved);
  }};
  differences.require(call, probe.totals, 0, result[probe.totals][1]);
}

/// What a kernel leaves unwritten keeps its tangent, so outputs move by theirs as inputs do.
void check_tangents(const Call& call, const DerivedCall& forward) {
  const State given = state_before(forward);
  const State result = on_ref(forward);
  Differences differences{[&](double step) {
    Call moved = call;
    for (const auto& [tensor, tangent] : forward.partners)
      if (!call.parameters[tensor].is_frozen)
        set_elements(moved.images[tensor], DType::FP64,
                     [&](std::size_t k) { return given[tensor][k] + (step * given[tangent][k]); });
    return on_ref(moved);
  }};
  for (const auto& [tensor, tangent] : forward.partners)
    for (std::size_t k = 0; k < result[tangent].size() && call.parameters[tensor].is_written(); ++k)
      differences.require(call, tensor, k, result[tangent][k]);
}

/// New tangents for the inputs that `reverse` gives a gradient, and zeros for all other tensors.
DerivedCall redirected(DerivedCall forward, const DerivedCall& reverse, Dice& dice) {
  for (const auto& [tensor, tangent] : forward.partners)
    set_elements(forward.images[tangent], DType::FP64, [&](std::size_t /*position*/) {
      return reverse.partners.contains(tensor) ? static_cast<double>(dice.between(-999, 999)) / 500
                                               : 0;
    });
  return forward;
}

void check_adjoint(const DerivedCall& forward, const DerivedCall& reverse, Dice& dice) {
  const State gradients = on_ref(reverse);
  const State tangents = on_ref(redirected(forward, reverse, dice));
  InnerProduct of_outputs, of_inputs;
  for (const auto& [tensor, tangent] : forward.partners) {
    if (forward.parameters[tensor].is_written())
      of_outputs.add(gradients[tensor], tangents[tangent]);
    else if (reverse.partners.contains(tensor))
      of_inputs.add(gradients[reverse.partners.at(tensor)], tangents[tangent]);
  }
  require_equal(reverse, "<g, J u> = <g J, u>", of_outputs, of_inputs);
}

void check_symmetry(const DerivedCall& reverse, const DerivedCall& hessian, Dice& dice) {
  const State along_u = on_ref(redirected(hessian, reverse, dice));
  const State along_v = on_ref(redirected(hessian, reverse, dice));
  InnerProduct v_h_u, u_h_v;
  for (const auto& [tensor, gradient] : reverse.partners) {
    if (!hessian.partners.contains(tensor)) continue;
    const int direction = hessian.partners.at(tensor);
    const int product = hessian.partners.at(gradient);
    v_h_u.add(along_v[direction], along_u[product]);
    u_h_v.add(along_u[direction], along_v[product]);
  }
  require_equal(hessian, "<v, H u> = <u, H v>", v_h_u, u_h_v);
}

/// Those that passed their checks.
struct BothModes {
  std::optional<DerivedCall> forward, reverse;
};

BothModes check_both_modes(const Call& call, Dice& dice, Tally& tally) {
  const DerivedCall forward = derive(call, Op::Jvp, dice);
  const DerivedCall reverse = derive(call, Op::Vjp, dice);
  BothModes passed;
  if (tally.attempt([&] { check_tangents(call, forward); })) passed.forward = forward;
  if (tally.attempt([&] { check_adjoint(forward, reverse, dice); })) passed.reverse = reverse;
  return passed;
}

void check_all(const Sketch& sketch, Dice dice, Tally& tally) {
  const Call call = call_of(sketch);
  const State result = state_after(call, Device{"ref"}, Verdict::BothFailed);
  for (const Probe& probe : sketch.probes) tally.attempt([&] { check_probe(call, probe, result); });

  const BothModes first = check_both_modes(call, dice, tally);
  if (sketch.order < 2) return;
  if (first.reverse && dice.percent(80)) {
    const BothModes second = check_both_modes(*first.reverse, dice, tally);
    if (second.forward) check_symmetry(*first.reverse, *second.forward, dice);
  } else if (first.forward) {
    check_both_modes(*first.forward, dice, tally);
  }
}

}  // namespace

Outcome check_identities(const Sketch& sketch, std::uint64_t seed) {
  Tally tally;
  tally.attempt([&] { check_all(sketch, Dice{seed, 1}, tally); });
  return tally.outcome();
}

}  // namespace pto::fuzz
