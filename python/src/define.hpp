// Makes a Python function of a C++ lambda, whose parameter types say how each argument is checked.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <nanobind/stl/string_view.h>

#include <pto/kernels/support/arguments.hpp>

#include "python/src/call.hpp"
#include "python/src/indices.hpp"

namespace pto_tile {

template <class T>
using Input = pto::TensorView<T>;

template <class T>
struct Output : pto::TensorView<T> {
  using pto::TensorView<T>::TensorView;
};

/// Takes None too.
template <class Parameter>
using Maybe = std::optional<Parameter>;

/// An input that may be zero, and an output that may not be wanted.
template <class T>
using Given = Maybe<Input<T>>;
template <class T>
using Wanted = Maybe<Output<T>>;

template <class Parameter>
Parameter convert(Call& call, std::size_t position) {
  using pto::DType;
  if constexpr (requires { Parameter{std::nullopt}.has_value(); }) {
    if (call.is_none(position)) return std::nullopt;
    return convert<typename Parameter::value_type>(call, position);
  } else if constexpr (requires { typename Parameter::element; }) {
    using T = typename Parameter::element;
    const Access access = std::is_same_v<Parameter, Output<T>> ? Access::write : Access::read;
    return Parameter{call.array(position, access, std::array{T::dtype})};
  } else if constexpr (std::is_same_v<Parameter, Indices>) {
    return Indices{call.array(position, Access::read, std::array{DType::INT64, DType::INT32})};
  } else if constexpr (std::is_same_v<Parameter, bool>) {
    return call.value<bool>(position, "True or False");
  } else if constexpr (std::is_same_v<Parameter, std::int64_t>) {
    return call.integer(position);
  } else if constexpr (std::is_same_v<Parameter, double>) {
    return call.real(position);
  } else {
    return call.value<std::string_view>(position, "a string");
  }
}

template <class Body, class... Parameters>
void invoke(Call& call, void (Body::*body)(const pto::Queue&, Parameters...) const) {
  // The braces convert from left to right, so the first wrong argument is the one reported.
  auto arguments = [&]<std::size_t... K>(std::index_sequence<K...>) {
    return std::tuple<std::remove_cvref_t<Parameters>...>{
        convert<std::remove_cvref_t<Parameters>>(call, K)...};
  }(std::index_sequence_for<Parameters...>{});
  call.run([&](const pto::Queue& queue) {
    std::apply([&](auto&... each) { (Body{}.*body)(queue, each...); }, arguments);
  });
}

/// The element type of the argument at `Position`, which must be one of `Types`.
template <std::size_t Position, Access Use, class... Types>
struct TypeOf {};

/// The element type of the first argument among `Positions` that is not None, which must be that of
/// the first choice, or the one that its sums are taken in.
template <std::size_t... Positions>
struct SameOrWideAt {};

template <class Body, class T, std::size_t... Positions>
void invoke_typed(Call& call, SameOrWideAt<Positions...> /*last*/) {
  using Wide = pto::accum_t<T>;
  if constexpr (!std::is_same_v<T, Wide>) {
    for (const std::size_t position : {Positions...}) {
      if (call.is_none(position)) continue;
      if (call.array(position, Access::read, std::array{T::dtype, Wide::dtype}).dtype == T::dtype)
        break;
      return invoke(call, &Body::template operator()<T, Wide>);
    }
  }
  invoke(call, &Body::template operator()<T, T>);
}

template <class Body, class... Chosen>
void invoke_typed(Call& call) {
  invoke(call, &Body::template operator()<Chosen...>);
}

template <class Body, class... Chosen, std::size_t Position, Access Use, class... Types>
void invoke_typed(Call& call, TypeOf<Position, Use, Types...> /*next*/, auto... later) {
  const pto::DType dtype = call.array(Position, Use, std::array{Types::dtype...}).dtype;
  ((dtype == Types::dtype ? invoke_typed<Body, Chosen..., Types>(call, later...) : void()), ...);
}

/// `Body` takes a queue and then one parameter for each name. It is a template with a parameter for
/// each of `Choices`, which are `TypeOf`s. The Python function takes a backend last.
template <class... Choices, class Body>
void define_over(nb::module_& module, const char* function, std::vector<const char*> names,
                 Body /*body*/) {
  module.def(function, [function, names = std::move(names)](const nb::args& arguments) {
    Call call{function, names, arguments};
    invoke_typed<Body>(call, Choices{}...);
  });
}

/// For a template over the element type of the first argument.
template <class... Types, class Body>
void define_for(nb::module_& module, const char* function, std::vector<const char*> names,
                Body body) {
  define_over<TypeOf<0, Access::read, Types...>>(module, function, std::move(names), body);
}

template <class Body>
void define(nb::module_& module, const char* function, std::vector<const char*> names, Body body) {
  define_for<pto::FP64, pto::FP32, pto::FP16, pto::BF16>(module, function, std::move(names), body);
}

/// For a template over that, and the type of the weights or tangents at `Positions`.
template <std::size_t... Positions, class Body>
void define_mixed(nb::module_& module, const char* function, std::vector<const char*> names,
                  Body body) {
  define_over<TypeOf<0, Access::read, pto::FP64, pto::FP32, pto::FP16, pto::BF16>,
              SameOrWideAt<Positions...>>(module, function, std::move(names), body);
}

/// The enumerator that `given` spells. `spellings` are in the enumeration's order.
template <class Enum>
Enum choice(const char* function, const pto::Queue& queue, const char* argument,
            std::string_view given, std::initializer_list<std::string_view> spellings) {
  std::string known;
  for (const std::string_view& spelling : spellings) {
    if (spelling == given) return static_cast<Enum>(&spelling - spellings.begin());
    known += (known.empty() ? "'" : ", '") + std::string{spelling} + "'";
  }
  pto::detail::refuse(
      function, queue,
      argument + (" must be one of " + known) + ", not '" + std::string{given} + "'");
}

}  // namespace pto_tile
