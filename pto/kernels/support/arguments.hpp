// What the library's kernels share in checking and reshaping their arguments.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <pto/core/error.hpp>
#include <pto/host/tensor.hpp>

namespace pto::detail {

[[noreturn]] void refuse(std::string_view function, const Queue& queue, const std::string& what);

std::string to_string(double number);

void require_shape(std::string_view function, const Queue& queue, std::string_view argument,
                   const Dimensions& given, const Dimensions& wanted);

template <class T>
void require_shape(std::string_view function, const Queue& queue, std::string_view argument,
                   const TensorView<T>& given, const Dimensions& wanted) {
  require_shape(function, queue, argument, given.shape(), wanted);
}

template <class T>
void require_shape(std::string_view function, const Queue& queue, std::string_view argument,
                   const std::optional<TensorView<T>>& given, const Dimensions& wanted) {
  if (given) require_shape(function, queue, argument, given->shape(), wanted);
}

// A launch checks its own arguments. These are for a call of several launches, whose first must not
// write anything if a later one would be refused.
void require_device(std::string_view function, const Queue& queue, std::string_view argument,
                    const Device& given);
void require_output(std::string_view function, const Queue& queue, std::string_view argument,
                    const Layout& given, const Dimensions& wanted);

/// A launch takes the same view twice as working in place, which two outputs cannot do.
void require_distinct(std::string_view function, const Queue& queue, std::string_view arguments,
                      const Layout& first, const Layout& second);

/// The same elements with axes of size 1 added in front, or taken away, to make `rank`. The
/// result does not keep the memory alive.
Layout with_rank(const Layout& layout, int rank);

template <class T>
TensorView<T> with_rank(const TensorView<T>& view, int rank) {
  return TensorView<T>{with_rank(layout_of(view), rank)};
}

template <class T>
std::optional<TensorView<T>> with_rank(const std::optional<TensorView<T>>& view, int rank) {
  return view ? std::optional{with_rank(*view, rank)} : std::nullopt;
}

}  // namespace pto::detail
