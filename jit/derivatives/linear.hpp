// A tangent or a cotangent. Beside its elements it keeps the conditions outside which it is zero by
// structure, so that no infinite or NaN factor can spoil such a zero.
#pragma once

#include <vector>

#include "jit/composites/ragged.hpp"

namespace pto::jit {

namespace compose = detail::compose;
using compose::Term;

/// What derivatives of `dtype` are computed in. They are rounded to 16 bits only on their way out.
inline DType derivative_type(DType dtype) { return is_narrow_float(dtype) ? DType::FP32 : dtype; }

/// The same elements, valid everywhere.
Term everywhere(const Term& tile);

compose::Box box_of(const Window& window);

class Linear {
 public:
  struct Condition {
    Term holds;               ///< Valid everywhere. It broadcasts to the elements.
    bool is_applied = false;  ///< The elements are already zero where it fails.

    /// Whether it only says that a position is in a span.
    [[nodiscard]] bool is_window() const;
  };

  explicit Linear(Term elements, std::vector<Condition> conditions = {});

  [[nodiscard]] Shape shape() const { return elements_.shape(); }
  [[nodiscard]] const std::vector<Condition>& conditions() const { return conditions_; }
  /// With zeros wherever a condition fails.
  [[nodiscard]] Term value() const;
  /// Where all conditions hold.
  [[nodiscard]] Term support() const;

  [[nodiscard]] Linear only_where(const Term& mask) const;
  [[nodiscard]] Linear within(Axis axis, const Term& begin, const Term& end,
                              bool is_applied = false) const;
  [[nodiscard]] Linear within(const compose::Box& box, bool is_applied = false) const;

  /// For a factor that is finite wherever the function is defined. It costs no second mask.
  [[nodiscard]] Linear times_finite(const Term& factor) const;
  friend Linear operator*(const Linear& linear, const Term& factor);
  friend Linear operator/(const Linear& linear, const Term& divisor);
  friend Linear operator-(const Linear& linear);
  friend Linear operator+(const Linear& a, const Linear& b);

  /// For a value of type `dtype`.
  [[nodiscard]] Linear converted(DType dtype) const;
  [[nodiscard]] Linear valid_everywhere() const;
  [[nodiscard]] Linear repeated_to(const Shape& shape) const;
  [[nodiscard]] Linear transposed() const;
  /// Of all elements along `axis`, valid or not.
  [[nodiscard]] Linear summed(Axis axis) const;
  [[nodiscard]] Linear summed_to(const Shape& shape) const;

  /// For a `move` that only puts elements, or zeros, in other places.
  template <class Move>
  [[nodiscard]] Linear moved(const Move& move) const {
    Linear result{move(everywhere(value()))};
    if (!conditions_.empty())
      result.conditions_.push_back({move(support().repeated_to(shape())), true});
    return result;
  }

 private:
  [[nodiscard]] Term wide() const { return elements_.as(derivative_type(elements_.dtype())); }
  [[nodiscard]] Linear with_factor(const Term& product) const;

  Term elements_;
  std::vector<Condition> conditions_;
};

/// Nothing stands for a derivative that is zero everywhere.
using Derivative = std::optional<Linear>;

inline void add_to(Derivative& sum, const Derivative& term) {
  if (term) sum = sum ? *sum + *term : *term;
}

/// As a tile of `type`, valid everywhere.
Term dense(const Derivative& derivative, const Type& type);
/// With the type and the valid region of `primal`.
Term shaped_like(const Derivative& derivative, const Term& primal);

/// Variables that take a derivative into a loop, or out of a loop or branch. It starts as zero.
class Slot {
 public:
  explicit Slot(const Type& type);

  void set(const Derivative& derivative);
  void add(const Linear& term);
  [[nodiscard]] Derivative get() const {
    return has_terms_ ? Derivative{get(is_partial_)} : std::nullopt;
  }
  [[nodiscard]] Linear get(bool with_support) const;

 private:
  Type type_;
  compose::Carried elements_, support_;
  bool has_terms_ = false;
  bool is_partial_ = false;
};

}  // namespace pto::jit
