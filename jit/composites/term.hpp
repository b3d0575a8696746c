// The language without its static types, for writing composite operations once instead of in every
// user's file. Each expression appends to the program being traced, at the line of the user's call,
// or to the one that a pass is building.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <pto/lang/composites.hpp>

#include "jit/trace/tracer.hpp"

namespace pto::detail::compose {

using jit::kAxes;
using jit::PerAxis;
using jit::Shape;
using jit::Size;
using jit::Tracer;

/// A tile, a scalar, or an integer that takes the type of what it meets. Operands broadcast, and
/// integer types widen to meet.
class Term {
 public:
  Term(std::int64_t literal = 0) : literal_(literal) {}
  Term(ValueId id);
  static Term of(jit::Value value);

  [[nodiscard]] bool is_literal() const { return value_ == nullptr; }
  [[nodiscard]] jit::Value value() const;
  [[nodiscard]] ValueId id() const;
  [[nodiscard]] DType dtype() const { return value()->dtype(); }
  [[nodiscard]] Shape shape() const { return value()->shape(); }

  [[nodiscard]] Term as(DType dtype) const;
  [[nodiscard]] Term bits_as(DType dtype) const;
  [[nodiscard]] Term repeated_to(const Shape& shape) const;

 private:
  jit::Value value_ = nullptr;
  std::int64_t literal_ = 0;
};

Tracer& tracer();
jit::Builder& builder();

/// While this lives, terms go to a pass's builder and not to the tracer's.
class Composing {
 public:
  explicit Composing(jit::Builder& target);
  Composing(const Composing&) = delete;
  Composing& operator=(const Composing&) = delete;
  ~Composing();

 private:
  jit::Builder* outer_;
};

/// Adds a node that needs no operand adapted.
Term add_node(Op op, const jit::Type& type, const std::vector<Term>& operands,
              jit::Attributes attributes = {});

Term apply(Op op, std::vector<Term> operands);
Term where(const Term& mask, const Term& a, const Term& b);

#define PTO_TERM_OPERATOR(symbol, code) \
  inline Term operator symbol(const Term& a, const Term& b) { return apply(Op::code, {a, b}); }
PTO_TERM_OPERATOR(+, Add)
PTO_TERM_OPERATOR(-, Sub)
PTO_TERM_OPERATOR(*, Mul)
PTO_TERM_OPERATOR(/, Div)
PTO_TERM_OPERATOR(%, Rem)
PTO_TERM_OPERATOR(&, And)
PTO_TERM_OPERATOR(|, Or)
PTO_TERM_OPERATOR(^, Xor)
PTO_TERM_OPERATOR(<<, Shl)
PTO_TERM_OPERATOR(>>, Shr)
PTO_TERM_OPERATOR(==, Eq)
PTO_TERM_OPERATOR(!=, Ne)
PTO_TERM_OPERATOR(<, Lt)
PTO_TERM_OPERATOR(<=, Le)
PTO_TERM_OPERATOR(>, Gt)
PTO_TERM_OPERATOR(>=, Ge)
#undef PTO_TERM_OPERATOR

inline Term operator-(const Term& x) { return apply(Op::Neg, {x}); }
inline Term operator!(const Term& x) { return apply(Op::Not, {x}); }
inline Term maximum(const Term& a, const Term& b) { return apply(Op::Max, {a, b}); }
inline Term minimum(const Term& a, const Term& b) { return apply(Op::Min, {a, b}); }
inline Term clamp(const Term& x, const Term& high) { return maximum(minimum(x, high), 0); }

inline Term divide_up(const Term& a, const Term& b) { return where(a > 0, ((a - 1) / b) + 1, 0); }

Term constant(DType dtype, jit::Number number);
Term real(DType dtype, double value);
Term extent_of(Size size);
/// The INT32 vector that counts along one axis of `shape`.
Term positions(const Shape& shape, Axis axis);
/// The number of doublings that take 1 to at least `count`.
Term ceil_log2(const Term& count);

/// Fails the launch unless the scalar `condition` holds.
void require(const Term& condition, std::string text, const std::vector<Term>& shown = {});
/// Traces `body` once, for a counter that runs from zero to `count`.
void repeat(const Term& count, const std::function<void(const Term&)>& body);

/// `value`, whose tangent is `rule` of the tangent of `input`, however it was computed.
Term with_tangent(const Term& value, const Term& input,
                  const std::function<Term(const Term&)>& rule);

/// A value that loops carry.
class Carried {
 public:
  explicit Carried(const Term& initial);

  [[nodiscard]] Term get() const;
  void set(const Term& value) const;

 private:
  int variable_;
};

}  // namespace pto::detail::compose
