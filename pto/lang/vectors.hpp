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
  VariableVector(const VariableVector&) = default;
  VariableVector& operator=(const VariableVector&) = default;
  ~VariableVector() = default;

  /// Cannot throw, or a vector of these would copy its unassigned tiles whenever it grew.
  VariableVector(VariableVector&& other) noexcept {
    try {
      *this = std::move(other);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next operation reports it too.
    }
  }

  VariableVector& operator=(VariableVector&& other) noexcept(false) {
    if (is_carried() || other.is_carried())
      Plain::operator=(other);
    else
      Plain::operator=(std::move(other));
    return *this;
  }

  void swap(VariableVector& other) {
    VariableVector own = std::move(*this);
    *this = std::move(other);
    other = std::move(own);
  }

 private:
  [[nodiscard]] bool is_carried() const {
    return !this->empty() && record::is_carried(this->front().variable());
  }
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
