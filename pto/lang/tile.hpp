// Tile and Scalar: the variables of a kernel. Each object has its own identity, and a copy is a
// new variable.
#pragma once

#include <pto/lang/expression.hpp>
#include <pto/lang/vectors.hpp>

namespace pto {
namespace detail {

template <class X>
struct AssignedOperand {
  X& variable;
  Here where;

  template <std::same_as<X> Y>
  AssignedOperand(Y& target, Here here = Here::current()) : variable(target), where(here) {}
};

/// What `slice`, `read` and the like return is a copy, so assigning to it would do nothing.
template <class Self>
void refuse_temporary() {
  static_assert(!Self::form.is_tile(),
                "pto: this tile is a temporary copy, and assigning to it would change nothing; use "
                "x = assemble(x, ...) for part of a tile, and store for a tensor");
  static_assert(
      Self::form.is_tile(),
      "pto: this scalar is a temporary copy, and assigning to it would change nothing; use "
      "write for an element of a tensor, and x = assemble(x, ...) for one of a tile");
}

#define PTO_COMPOUND_ASSIGNMENT(symbol, name, code)                                             \
  template <Operand B>                                                                          \
  friend Self& operator symbol(AssignedOperand<Self> a, B && b) {                               \
    return a.variable = apply<name, Op::code>({name, a.where}, a.variable, std::forward<B>(b)); \
  }                                                                                             \
  template <Operand B>                                                                          \
  void operator symbol(const B& /*value*/)&& {                                                  \
    refuse_temporary<Self>();                                                                   \
  }

template <class Self, Form F>
class Variable : public Operators<Self> {
 public:
  static constexpr Form form = F;

  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

  [[nodiscard]] ValueId record(const Site& consumer) const { return record::get(id_, consumer); }
  [[nodiscard]] VariableId variable() const { return id_; }
  friend void exchange_identities(Variable& a, Variable& b) { std::swap(a.id_, b.id_); }

  PTO_COMPOUND_ASSIGNMENT(+=, "add", Add)
  PTO_COMPOUND_ASSIGNMENT(-=, "sub", Sub)
  PTO_COMPOUND_ASSIGNMENT(*=, "mul", Mul)
  PTO_COMPOUND_ASSIGNMENT(/=, "div", Div)
  PTO_COMPOUND_ASSIGNMENT(%=, "rem", Rem)
  PTO_COMPOUND_ASSIGNMENT(&=, "and", And)
  PTO_COMPOUND_ASSIGNMENT(|=, "or", Or)
  PTO_COMPOUND_ASSIGNMENT(^=, "xor", Xor)
  PTO_COMPOUND_ASSIGNMENT(<<=, "shl", Shl)
  PTO_COMPOUND_ASSIGNMENT(>>=, "shr", Shr)

 protected:
  explicit Variable(const Site& site) : id_(record::declare(F.dtype, F.rows, F.cols, site)) {}
  ~Variable() { record::retire(id_); }

  void assign(ValueId value, const Site& site) { record::set(id_, value, site); }

  template <Operand X>
  void assign(const X& value, const Site& site) {
    if constexpr (F.is_tile()) {
      require_same_shape<"assignment", F, form_of<X>>();
      require_element<"assignment", F.dtype, form_of<X>>();
      assign(tile_of<"assignment">(value, site), site);
    } else {
      assign(scalar_of<"assignment", F.dtype>(value, site), site);
    }
  }

 private:
  VariableId id_;
};

#undef PTO_COMPOUND_ASSIGNMENT

}  // namespace detail

/// An R x C block of elements with a valid region. Assigning to it inside a loop or branch carries
/// the value out.
template <Extent R, Extent C, class T>
class Tile
    : public detail::Variable<Tile<R, C, T>, detail::Form{detail::Kind::Tile, T::dtype, R, C}> {
  static_assert(detail::is_valid(R) && detail::is_valid(C),
                "pto: a tile's extents are numbers from 1, or Dims");
  using Base = detail::Variable<Tile, detail::Form{detail::Kind::Tile, T::dtype, R, C}>;

 public:
  static constexpr Extent rows = R;
  static constexpr Extent cols = C;
  using element = T;

  /// Has no value yet; reading it before every path has assigned it is an error.
  Tile(detail::Here here = detail::Here::current()) : Base({"Tile", here}) {}

  Tile(const Tile& other, detail::Here here = detail::Here::current()) : Tile(here) {
    this->assign(other, {"copy", here});
  }

  template <detail::Traced X>
  Tile(const X& value, detail::Here here = detail::Here::current()) : Tile(here) {
    this->assign(value, {"assignment", here});
  }

  Tile(detail::ValueId value, const detail::Site& site) : Base(site) { this->assign(value, site); }

  ~Tile() = default;

  Tile& operator=(const Tile& other) & {  // NOLINT(bugprone-unhandled-self-assignment)
    this->assign(other, detail::Site{"assignment"});
    return *this;
  }

  template <detail::Traced X>
  Tile& operator=(const X& value) & {
    this->assign(value, detail::Site{"assignment"});
    return *this;
  }

  template <class X>
  void operator=(const X& /*value*/) && {  // NOLINT(misc-unconventional-assign-operator)
    detail::refuse_temporary<Tile>();
  }
};

template <TileLike X>
Tile(const X&) -> Tile<X::rows, X::cols, element_t<X>>;

/// One traced number: a kernel parameter, a loop index, an offset or a local variable.
template <class T>
class Scalar : public detail::Variable<Scalar<T>, detail::Form{detail::Kind::Scalar, T::dtype}> {
  using Base = detail::Variable<Scalar, detail::Form{detail::Kind::Scalar, T::dtype}>;

 public:
  using element = T;

  /// Has no value yet; reading it before every path has assigned it is an error.
  Scalar(detail::Here here = detail::Here::current()) : Base({"Scalar", here}) {}

  Scalar(const Scalar& other, detail::Here here = detail::Here::current()) : Scalar(here) {
    this->assign(other, {"copy", here});
  }

  template <detail::Operand X>
  Scalar(const X& value, detail::Here here = detail::Here::current()) : Scalar(here) {
    this->assign(value, {"assignment", here});
  }

  Scalar(detail::ValueId value, const detail::Site& site) : Base(site) {
    this->assign(value, site);
  }

  ~Scalar() = default;

  Scalar& operator=(const Scalar& other) & {  // NOLINT(bugprone-unhandled-self-assignment)
    this->assign(other, detail::Site{"assignment"});
    return *this;
  }

  template <detail::Operand X>
  Scalar& operator=(const X& value) & {
    this->assign(value, detail::Site{"assignment"});
    return *this;
  }

  template <class X>
  void operator=(const X& /*value*/) && {  // NOLINT(misc-unconventional-assign-operator)
    detail::refuse_temporary<Scalar>();
  }
};

template <ScalarLike X>
Scalar(const X&) -> Scalar<element_t<X>>;

using Index = Scalar<INT64>;

/// The value that an extent has in this launch.
inline Index size(const Extent& extent, detail::Here here = detail::Here::current()) {
  const detail::Site site{"size", here};
  return {detail::record::size(extent, site), site};
}

/// Makes `dim` stand for `number` in this kernel. It comes before any use of `dim`.
template <detail::Name Label>
void fix_size(FixedDim<Label> dim, std::int64_t number,
              detail::Here here = detail::Here::current()) {
  detail::record::fix_size(dim, number, {"fix_size", here});
}

/// The only element of a [1, 1] tile. The launch fails if that element is not valid.
template <detail::Traced X>
Scalar<element_t<X>> item(const X& tile, detail::Here here = detail::Here::current()) {
  const detail::Site site{"item", here};
  if constexpr (!X::form.same_shape({})) {
    [[maybe_unused]] ShapeError<detail::Message{"item needs a [1, 1] tile, not "} + X::form +
                                "; reduce it first"> error;
  }
  return {detail::record::item(tile.record(site), site), site};
}

namespace detail {

template <class X, class T>
struct Holder {
  using type = Scalar<T>;
};
template <TileLike X, class T>
struct Holder<X, T> {
  using type = Tile<X::rows, X::cols, T>;
};

/// The Tile or Scalar type with the shape of `X`.
template <class X, class T = element_t<X>>
using Like = typename Holder<std::remove_cvref_t<X>, T>::type;

/// An integer literal or scalar, where an offset, a bound or a count is wanted.
struct IndexOperand {
  ValueId id;

  template <Operand X>
  IndexOperand(const X& value, Here here = Here::current())
      : id(scalar_of<"an index", DType::INT64>(value, {"index", here})) {}
};

}  // namespace detail
}  // namespace pto
