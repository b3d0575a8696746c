// A row's maximum over the trips so far, and the exponentials that a trip takes against it.
#pragma once

#include "jit/products/streaming/shifted_exponential.hpp"

namespace pto::jit::streaming {

class RunningMaximum {
 public:
  /// `outside` gives null for a value that is not yet computed.
  /// If a later loop takes the same exponentials, this one must `round_as_written` too.
  RunningMaximum(const Consumer& peak, Slicer& slicer, Slicer::Outside outside,
                 bool round_as_written);

  /// Takes in this trip's elements, and returns what the loop is to carry.
  Term advance(const Term& carried);
  /// The maximum that a carried value stands for.
  [[nodiscard]] Term maximum_of(const Term& carried) const;

  /// This trip's slice of an exponential.
  [[nodiscard]] Term slice(const ShiftedExponential& exponential) const;
  /// What restates its sums over the earlier trips against the new maximum.
  [[nodiscard]] Term decay(const ShiftedExponential& exponential) const;
  /// Whether a row has nothing to subtract, so that its exponentials as written are NaN. The loop
  /// has taken them as zero, since it could not know that no later trip would change that.
  [[nodiscard]] Term is_undefined(const ShiftedExponential& exponential, const Term& carried) const;

 private:
  [[nodiscard]] Term early(Value value) const;
  [[nodiscard]] Term guard(Value node, const Term& maximum) const;
  [[nodiscard]] bool is_unscaled(const ShiftedExponential& exponential) const;
  [[nodiscard]] Term shift(const ShiftedExponential& exponential, const Term& carried) const;
  [[nodiscard]] Term exponential_of(const ShiftedExponential& exponential,
                                    const Term& difference) const;
  [[nodiscard]] Term unscaled_slice(Value tile) const;

  Consumer peak_;
  Slicer& slicer_;
  Slicer::Outside outside_;
  /// A positive constant that scales the row. It joins the exponent's rate instead, and the loop
  /// carries the maximum without it.
  std::optional<Scaling> scaling_;
  Term row_, before_, after_;
};

}  // namespace pto::jit::streaming
