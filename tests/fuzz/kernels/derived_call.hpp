// The kernels that ad::jvp and ad::vjp make of a call, and what a launch of any of them leaves.
#pragma once

#include <map>
#include <stdexcept>

#include "tests/fuzz/kernels/call.hpp"
#include "tests/fuzz/kernels/trial.hpp"

namespace pto::fuzz {

struct DerivedCall : Call {
  /// The position of each tensor's tangent or gradient, unless the launch leaves that out.
  std::map<int, int> partners = {};
};

/// With random tangents or cotangents.
DerivedCall derive(const Call& call, Op mode, Dice& dice);

/// Ends a check early.
struct Halt : std::runtime_error {
  Halt(Verdict verdict, const std::string& detail) : runtime_error(detail), verdict(verdict) {}
  Verdict verdict;
};

/// Keeps the worst outcome of several checks.
class Tally {
 public:
  /// False if `check` throws a Halt.
  bool attempt(const std::function<void()>& check);
  [[nodiscard]] const Outcome& outcome() const { return worst_; }

 private:
  Outcome worst_{Verdict::Matched};
};

/// The elements of each parameter.
using State = std::vector<Elements>;

State state_before(const Call& call);
/// A launch that fails halts with the verdict `on_error`, unless the error deserves another.
State state_after(const Call& call, const Device& device, Verdict on_error = Verdict::Wrong);

/// The largest finite magnitude.
double scale_of(const Elements& elements);
std::string name_of_element(const Call& call, std::size_t tensor, std::size_t element);

}  // namespace pto::fuzz
