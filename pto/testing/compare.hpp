#pragma once

#include <optional>
#include <source_location>
#include <tuple>
#include <vector>

#include <pto/lang/kernel.hpp>

namespace pto {
namespace testing {

/// Elements match if |got - want| <= atol + rtol * |want|, or are the same infinity, or are both
/// NaN. Left out, both suit the type of `got`; if only one is given, the other is zero.
struct Tolerance {
  std::optional<double> rtol = {};
  std::optional<double> atol = {};
};

}  // namespace testing

namespace detail {

/// A long double holds every element type exactly.
struct Compared {
  DType dtype;
  std::optional<Dimensions> shape;
  std::vector<long double> values;
};

template <class T>
Compared compared(const TensorView<T>& view) {
  const auto values = view.to_vector();
  return {T::dtype, view.shape(), {values.begin(), values.end()}};
}

template <NumberRange R>
Compared compared(const R& values) {
  using Number = std::remove_cvref_t<decltype(*values.begin())>;
  return {form_of<Number>.dtype, std::nullopt, {values.begin(), values.end()}};
}

void assert_close(const Compared& got, const Compared& want, const testing::Tolerance& tolerance,
                  std::string_view subject, const Site& site);

template <class A>
auto reference_copy(const A& argument) {
  if constexpr (std::is_arithmetic_v<A> || std::is_same_v<A, std::nullopt_t>)
    return argument;
  else
    return Tensor<element_t<A>>{Device{"ref"}, argument};
}

template <class A>
auto reference_copy(const std::optional<A>& argument) {
  return argument ? std::optional{reference_copy(*argument)} : std::nullopt;
}

/// An absent output has no elements.
inline Compared compared(std::nullopt_t /*absent*/) { return {DType::FP32, std::nullopt, {}}; }

template <class A>
Compared compared(const std::optional<A>& view) {
  return view ? compared(*view) : compared(std::nullopt);
}

}  // namespace detail

namespace testing {

/// Throws an Error that gives the worst element unless the two match. Each is a tensor, a view or a
/// container of numbers in row-major order.
template <class Got, class Want = std::initializer_list<double>>
void assert_close(const Got& got, const Want& want, const Tolerance& tolerance = {},
                  std::source_location here = std::source_location::current()) {
  detail::assert_close(detail::compared(got), detail::compared(want), tolerance, "",
                       {"assert_close", here});
}

/// Launches `kernel` on `queue`, and on `ref` with copies of the arguments, and requires every
/// output to match. Inputs may be the outputs themselves.
template <class... Parameters, class... Arguments>
void assert_matches_ref(const Tolerance& tolerance, const Kernel<Parameters...>& kernel,
                        const Queue& queue, const Arguments&... arguments) {
  const std::tuple copies{detail::reference_copy(arguments)...};
  const Device reference{"ref"};
  std::apply(
      [&](const auto&... copy) {
        kernel({reference, queue.where}, copy...);
        kernel(queue, arguments...);
        int position = 0;
        const auto compare = [&]<class P>(std::type_identity<P>, const auto& got,
                                          const auto& want) {
          ++position;
          if constexpr (detail::parameter_type<P>().role >= detail::Role::Out)
            detail::assert_close(detail::compared(got), detail::compared(want), tolerance,
                                 "argument " + std::to_string(position) + ": ",
                                 {"assert_matches_ref", queue.where});
        };
        (compare(std::type_identity<Parameters>{}, arguments, copy), ...);
      },
      copies);
}

template <class... Parameters, class... Arguments>
void assert_matches_ref(const Kernel<Parameters...>& kernel, const Queue& queue,
                        const Arguments&... arguments) {
  assert_matches_ref(Tolerance{}, kernel, queue, arguments...);
}

}  // namespace testing
}  // namespace pto
