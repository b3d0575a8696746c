// Expression templates. A tree is built by operators and recorded when something consumes it.
#pragma once

#include <concepts>
#include <source_location>
#include <utility>

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/unpack.hpp>

#include <pto/lang/recorder.hpp>
#include <pto/lang/typing.hpp>

namespace pto::detail {

using Here = std::source_location;

template <class Self>
struct Operators;

/// Holds an IR value, never a reference, so later assignments cannot change an expression.
template <Form F>
struct Leaf {
  static constexpr Form form = F;
  ValueId id;

  [[nodiscard]] ValueId record(const Site& /*consumer*/) const { return id; }
};

/// Records `operand` with its own type, or with `dtype` if it is a literal.
template <Operand X>
ValueId value_of(const X& operand, DType dtype, const Site& site) {
  if constexpr (Traced<X>)
    return operand.record(site);
  else
    return record::constant(operand, dtype, site);
}

/// The same for an operand of `Code`. Where only bits count, a literal may be written unsigned.
template <Op Code, Operand X>
ValueId operand_of(const X& operand, DType dtype, const Site& site) {
  if constexpr (std::is_integral_v<X> && info(Code).accepts == Accepts::Bits)
    return record::bit_pattern(operand, dtype, site);
  else
    return value_of(operand, dtype, site);
}

/// Records a scalar operand as a value of exactly `Wanted`.
template <Name Operation, DType Wanted, Operand X>
ValueId scalar_of(const X& operand, const Site& site) {
  require_scalar<Operation, form_of<X>>();
  require_element<Operation, Wanted, form_of<X>>();
  return record::adopt(value_of(operand, Wanted, site), Wanted, site);
}

template <Name Operation, Traced X>
ValueId tile_of(const X& operand, const Site& site) {
  require_tile<Operation, form_of<X>>();
  return operand.record(site);
}

/// `Common` is the type that the operands meet in.
template <Op Code, Form F, DType Common, class... Operands>
class Expression : public Operators<Expression<Code, F, Common, Operands...>> {
 public:
  static constexpr Form form = F;
  static constexpr Extent rows = F.rows;
  static constexpr Extent cols = F.cols;
  static constexpr bool is_tree = true;
  using element = element_for<F.dtype>;

  Expression(const Site& site, const Operands&... operands) : site_(site), operands_(operands...) {}
  Expression(const Expression&) = default;
  ~Expression() = default;

  // Rebinding a name in C++ would not carry its value through a traced loop or branch.
  Expression& operator=(const Expression&) = delete;
  template <class X>
  void operator=(X&& /*value*/) {  // NOLINT(misc-unconventional-assign-operator)
    static_assert(
        sizeof(X) == 0,
        "pto: an `auto` expression cannot be assigned to; declare it as a Tile or Scalar");
  }

  [[nodiscard]] ValueId record(const Site& consumer) const {
    Site site = site_.file != nullptr ? site_ : consumer;
    site.operation = site_.operation;
    return hana::unpack(operands_, [&](const auto&... operand) {
      return record::elementwise(Code, Common, {operand_of<Code>(operand, Common, site)...}, site,
                                 tie_);
    });
  }

  [[nodiscard]] Expression with_tie(Tie tie) && {
    tie_ = tie;
    return *this;
  }

 private:
  Site site_;
  Tie tie_ = Tie::Shared;
  hana::basic_tuple<Operands...> operands_;
};

/// Temporaries keep their tree. Anything with a name is recorded here and enters as a leaf, which
/// keeps `auto b = a * a;` from doubling the size of the type at every line.
template <Operand X>
auto as_branch(X&& operand, const Site& site) {
  if constexpr (Arithmetic<X> || requires { X::is_tree; })
    return operand;
  else
    return Leaf<form_of<X>>{operand.record(site)};
}

template <Op Code, Form F, DType Common, class... Xs>
auto make_expression(const Site& site, Xs&&... operands) {
  return Expression<Code, F, Common, decltype(as_branch(std::forward<Xs>(operands), site))...>{
      site, as_branch(std::forward<Xs>(operands), site)...};
}

/// Types an operation from the element-wise table and builds its node.
template <Name Operation, Op Code, class... Xs>
auto apply(const Site& site, Xs&&... operands) {
  constexpr Form common = common_form<Xs...>;
  (require_same_shape<Operation, common, form_of<Xs>>(), ...);
  (require_element<Operation, common.dtype, form_of<Xs>>(), ...);
  require_accepted<Operation, Code, common.dtype>();
  constexpr Form result = info(Code).yields == Yields::Boolean ? common.with(DType::Bool) : common;
  return make_expression<Code, result, common.dtype>(site, std::forward<Xs>(operands)...);
}

// An operator cannot have a default argument, but the implicit conversion of its left operand to
// one of these can, and so learns the user's line.
template <class X>
struct NamedOperand {
  const X& operand;
  Here where;

  template <class Y>
    requires std::same_as<Y, X&> || std::same_as<Y, const X&> || std::same_as<Y, const X>
  NamedOperand(Y&& value, Here here = Here::current()) : operand(value), where(here) {}
};

template <class X>
struct TemporaryOperand {
  X& operand;
  Here where;

  template <std::same_as<X> Y>
  TemporaryOperand(Y&& value, Here here = Here::current()) : operand(value), where(here) {}
};

#define PTO_BINARY_OPERATOR(symbol, name, code)                                              \
  template <Operand B>                                                                       \
  friend auto operator symbol(NamedOperand<Self> a, B&& b) {                                 \
    return apply<name, Op::code>({name, a.where}, a.operand, std::forward<B>(b));            \
  }                                                                                          \
  template <Operand B>                                                                       \
  friend auto operator symbol(TemporaryOperand<Self> a, B&& b) {                             \
    return apply<name, Op::code>({name, a.where}, std::move(a.operand), std::forward<B>(b)); \
  }

/// The operators of every traced value. Those that cannot fail on a valid region, and the two that
/// C++20 would find ambiguous with their reversed forms, are free functions in elementwise.hpp.
template <class Self>
struct Operators {
  PTO_BINARY_OPERATOR(+, "add", Add)
  PTO_BINARY_OPERATOR(-, "sub", Sub)
  PTO_BINARY_OPERATOR(*, "mul", Mul)
  PTO_BINARY_OPERATOR(/, "div", Div)
  PTO_BINARY_OPERATOR(%, "rem", Rem)
  PTO_BINARY_OPERATOR(&, "and", And)
  PTO_BINARY_OPERATOR(|, "or", Or)
  PTO_BINARY_OPERATOR(^, "xor", Xor)
  PTO_BINARY_OPERATOR(<<, "shl", Shl)
  PTO_BINARY_OPERATOR(>>, "shr", Shr)
  PTO_BINARY_OPERATOR(<, "lt", Lt)
  PTO_BINARY_OPERATOR(<=, "le", Le)
  PTO_BINARY_OPERATOR(>, "gt", Gt)
  PTO_BINARY_OPERATOR(>=, "ge", Ge)

  template <class Unused = void>
  explicit operator bool() const {
    static_assert(sizeof(Unused*) == 0,
                  "pto: a traced value is not known while the kernel is traced; use when() or "
                  "where() for a native if, and & or | for && or ||");
    return false;
  }
};

#undef PTO_BINARY_OPERATOR

}  // namespace pto::detail
