// A std::vector of tiles or scalars. Swapping or moving an ordinary one hands over its buffer and
// touches no element, so the tracer would see nothing, and a loop would carry nothing. These copy
// their elements instead, wherever a loop or branch has opened since they were made.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <pto/core/error.hpp>
#include <pto/lang/recorder.hpp>

namespace pto {

template <Extent R, Extent C, class T>
class Tile;
template <class T>
class Scalar;

namespace detail {

/// Selects the ordinary std::vector.
template <class T>
struct PlainAllocator : std::allocator<T> {
  using std::allocator<T>::allocator;
  PlainAllocator(const std::allocator<T>& /*stateless*/) {}
};

template <class Variable>
class VariableVector : public std::vector<Variable, PlainAllocator<Variable>> {
  using Plain = std::vector<Variable, PlainAllocator<Variable>>;

 public:
  using Plain::Plain;

  VariableVector() = default;
  VariableVector(const VariableVector& other) : Plain(other) {}
  ~VariableVector() = default;

  /// Cannot throw, or a vector of these would copy its unassigned tiles whenever it grew.
  VariableVector(VariableVector&& other) noexcept {
    try {
      *this = std::move(other);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next operation reports it too.
    }
  }

  VariableVector& operator=(const VariableVector& other) {
    if (this == &other) return *this;
    if (this->empty() && is_carried(vacated_)) Plain::swap(vacated_);
    if (is_carried(*this)) make_room(other.size());
    Plain::operator=(other);
    return *this;
  }

  VariableVector& operator=(VariableVector&& other) noexcept(false) {
    if (this == &other) return *this;
    if (!is_carried(*this) && !is_carried(vacated_) && !is_carried(other)) {
      Plain::operator=(std::move(other));
      return *this;
    }
    *this = std::as_const(other);
    for (const Variable& element : other) record::retire(element.variable());
    if (is_carried(other)) other.Plain::swap(other.vacated_);
    other.clear();
    return *this;
  }

  void swap(VariableVector& other) {
    VariableVector own = std::move(*this);
    *this = std::move(other);
    other = std::move(own);
  }

  void reserve(std::size_t count) { make_room(count); }
  void push_back(const Variable& value) { emplace_back(value); }

  template <class... Arguments>
  Variable& emplace_back(Arguments&&... arguments) {
    if (this->size() < this->capacity() || !is_carried(*this))
      return Plain::emplace_back(std::forward<Arguments>(arguments)...);
    // The arguments may be elements.
    Variable added(std::forward<Arguments>(arguments)...);
    make_room(2 * this->size());
    exchange_identities(Plain::emplace_back(), added);
    return this->back();
  }

 private:
  static bool is_carried(const Plain& elements) {
    return !elements.empty() && record::is_carried(elements.front().variable());
  }

  /// The elements stay the variables that they were.
  void make_room(std::size_t count) {
    if (count <= this->capacity()) return;
    Plain roomier;
    roomier.reserve(count);
    for (Variable& element : *this) exchange_identities(roomier.emplace_back(), element);
    Plain::swap(roomier);
  }

  /// The carried variables of a vector that was moved from, until it is assigned to again.
  Plain vacated_;
};

}  // namespace detail
}  // namespace pto

template <pto::Extent R, pto::Extent C, class T>
class std::vector<pto::Tile<R, C, T>> : public pto::detail::VariableVector<pto::Tile<R, C, T>> {
 public:
  using pto::detail::VariableVector<pto::Tile<R, C, T>>::VariableVector;
};

template <class T>
class std::vector<pto::Scalar<T>> : public pto::detail::VariableVector<pto::Scalar<T>> {
 public:
  using pto::detail::VariableVector<pto::Scalar<T>>::VariableVector;
};
