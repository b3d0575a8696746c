// The compile-time algebra of shapes and element types, and how its errors are worded.
#pragma once

#include <type_traits>

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/fold_left.hpp>

#include <pto/core/element.hpp>
#include <pto/core/extent.hpp>
#include <pto/core/operations.hpp>

namespace pto {

// Never defined. static_assert cannot compute its text, but the compiler prints the argument of an
// incomplete type, so naming one of these makes the whole explanation the first error.
template <detail::Message>
struct ShapeError;
template <detail::Message>
struct TypeError;

namespace detail {

namespace hana = boost::hana;

enum class Kind : std::uint8_t { IntegerLiteral, FloatLiteral, Scalar, Tile };

/// All that the C++ compiler knows about an operand.
struct Form {
  Kind kind = Kind::Scalar;
  DType dtype = DType::FP32;
  Extent rows = 1;
  Extent cols = 1;

  [[nodiscard]] constexpr bool is_literal() const { return kind < Kind::Scalar; }
  [[nodiscard]] constexpr bool is_tile() const { return kind == Kind::Tile; }
  [[nodiscard]] constexpr Form with(DType element) const { return {kind, element, rows, cols}; }
  [[nodiscard]] constexpr bool same_shape(const Form& other) const {
    return rows == other.rows && cols == other.cols;
  }
};

constexpr Message operator+(const Message& message, const Form& form) {
  if (!form.is_tile()) return message + "a scalar";
  return message + "[" + form.rows + ", " + form.cols + "]";
}

template <class X>
concept Traced = std::is_same_v<decltype(std::remove_cvref_t<X>::form), const Form>;
template <class X>
concept Arithmetic = std::is_arithmetic_v<std::remove_cvref_t<X>>;
template <class X>
concept Operand = Traced<X> || Arithmetic<X>;

template <Operand X>
inline constexpr Form form_of = [] {
  using Plain = std::remove_cvref_t<X>;
  if constexpr (Traced<X>) return Plain::form;
  // A literal's own type counts only where no traced operand gives it one.
  else if constexpr (std::is_same_v<Plain, bool>)
    return Form{Kind::IntegerLiteral, DType::Bool};
  else if constexpr (std::is_integral_v<Plain>)
    return Form{Kind::IntegerLiteral, sizeof(Plain) > 4 ? DType::INT64 : DType::INT32};
  else
    return Form{Kind::FloatLiteral, sizeof(Plain) > 4 ? DType::FP64 : DType::FP32};
}();

template <DType D>
using element_for = std::remove_cvref_t<decltype(hana::at_c<static_cast<std::size_t>(D)>(
    hana::basic_tuple<FP64, FP32, FP16, BF16, INT8, UINT8, INT32, INT64, Bool, FP8_E4M3,
                      FP8_E5M2>{}))>;

/// Whether `operand` may stand where elements of `dtype` are wanted.
constexpr bool adopts(const Form& operand, DType dtype) {
  switch (operand.kind) {
    case Kind::IntegerLiteral: return true;
    case Kind::FloatLiteral: return is_float(dtype);
    case Kind::Scalar:
      return operand.dtype == dtype || (is_integer(operand.dtype) && is_integer(dtype));
    default: return operand.dtype == dtype;
  }
}

/// The operand that the other adapts to: a tile before a scalar before a literal, and the wider
/// of two integer scalars.
constexpr Form dominant(const Form& a, const Form& b) {
  if (a.kind != b.kind) return a.kind > b.kind ? a : b;
  if (a.is_tile() || a.dtype == b.dtype || !is_integer(a.dtype) || !is_integer(b.dtype)) return a;
  return a.with(a.dtype == DType::INT64 || b.dtype == DType::INT64 ? DType::INT64 : DType::INT32);
}

template <Operand... Xs>
inline constexpr Form common_form =
    hana::fold_left(hana::make_basic_tuple(form_of<Xs>...),
                    [](const Form& a, const Form& b) { return dominant(a, b); });

constexpr Message broadcast_remedy(std::string_view operation, const Form& a, const Form& b) {
  const bool by_row = a.rows == b.rows && (a.cols == 1 || b.cols == 1);
  const bool by_col = a.cols == b.cols && (a.rows == 1 || b.rows == 1);
  const bool is_outer = (a.cols == 1 && b.rows == 1) || (a.rows == 1 && b.cols == 1);
  if (!by_row && !by_col && is_outer)
    return "nothing broadcasts unasked: use row_expand<C>(column) and col_expand<R>(row)";
  if (!by_row && !by_col) return "the operands need equal shapes";
  const Message family = Message{"nothing broadcasts unasked: use "} + (by_row ? "row" : "col");
  for (const std::string_view name : {"add", "sub", "mul", "div", "maximum", "minimum"})
    if (operation == name) return family + "_expand_" + name.substr(0, 3);
  return family + "_expand";
}

template <Name Operation, Form Wanted, Form Given>
constexpr void require_same_shape() {
  if constexpr (Wanted.is_tile() && Given.is_tile() && !Wanted.same_shape(Given)) {
    [[maybe_unused]] ShapeError<Message{} + Operation.view() + ": shapes " + Wanted + " and " +
                                Given + " differ; " +
                                broadcast_remedy(Operation.view(), Wanted, Given).view()> error;
  }
}

template <Name Operation, DType Wanted, Form Given>
constexpr void require_element() {
  if constexpr (Given.kind == Kind::FloatLiteral && !is_float(Wanted)) {
    [[maybe_unused]] TypeError<Message{} + Operation.view() +
                               ": a floating-point number cannot become " + name_of(Wanted) +
                               "; use an integer, or cast<FP32> the other operand"> error;
  } else if constexpr (!adopts(Given, Wanted)) {
    [[maybe_unused]] TypeError<
        Message{} + Operation.view() + ": element types " + name_of(Wanted) + " and " +
        name_of(Given.dtype) + " differ; convert with cast<" +
        name_of(is_fp8(Wanted) && is_float(Given.dtype) && !is_fp8(Given.dtype) ? Given.dtype
                                                                                : Wanted) +
        ">"> error;
  }
}

template <Name Operation, Op Code, DType Given>
constexpr void require_accepted() {
  if constexpr (!accepts(Code, Given) || is_fp8(Given)) {
    [[maybe_unused]] TypeError<Message{} + Operation.view() + " is not defined for " +
                               name_of(Given) + " elements; convert with cast"> error;
  }
}

template <Name Operation, Form Given>
constexpr void require_tile() {
  if constexpr (!Given.is_tile()) {
    [[maybe_unused]] ShapeError<Message{} + Operation.view() +
                                " needs a tile, not a scalar; make one with full<R, C, T>"> error;
  }
}

template <Name Operation, Form Given>
constexpr void require_scalar() {
  if constexpr (Given.is_tile()) {
    [[maybe_unused]] ShapeError<Message{} + Operation.view() + " needs a scalar, not " + Given +
                                (Given.same_shape({})
                                     ? "; write item(x)"
                                     : "; reduce the tile to [1, 1] and take its item")> error;
  }
}

/// Unless `Holds`, an error such as "concat: `Rule`, not [4, 8] and [2, 8]".
template <bool Holds, Name Operation, Message Rule, Form First, Form... Others>
constexpr void require_shapes() {
  if constexpr (!Holds) {
    [[maybe_unused]] ShapeError<(
        (Message{} + Operation.view() + ": " + Rule.view() + ", not " + First) + ... +
        (Message{" and "} + Others).view())> error;
  }
}

template <Name Operation, Form Given>
constexpr void require_indices() {
  if constexpr (!is_integer(Given.dtype)) {
    [[maybe_unused]] TypeError<Message{} + Operation.view() + ": indices are integers, not " +
                               name_of(Given.dtype) + "; convert with cast<INT32>"> error;
  }
}

}  // namespace detail

/// A `Tile`, or an expression whose value is one.
template <class X>
concept TileLike = detail::Traced<X> && detail::form_of<X>.is_tile();

/// A `Scalar`, or an expression whose value is one.
template <class X>
concept ScalarLike = detail::Traced<X> && !TileLike<X>;

/// The element type of a tile, scalar, expression, tensor or tensor parameter.
template <class X>
using element_t = typename std::remove_cvref_t<X>::element;

}  // namespace pto
