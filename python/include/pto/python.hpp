// Binds a kernel into a nanobind module. The pto-tile package does the rest at run time.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>

#include <pto/lang/kernel.hpp>

namespace pto {
namespace detail {

/// Crosses to pto_tile in a capsule, so the two modules need not share a version of nanobind.
struct BoundKernel {
  /// Changes whenever this struct, or what it holds, does.
  static constexpr const char* kCapsule = "pto.BoundKernel.1";

  std::string function;
  std::vector<std::string> names;
  std::vector<ParameterType> parameters;
  std::function<void(const Queue&, std::span<const Argument>)> launch;
};

template <class P>
auto typed_argument(const Argument& argument) {
  if constexpr (requires { P::is_optional; })
    return argument.tensor != nullptr ? std::optional{TensorView<element_t<P>>{*argument.tensor}}
                                      : std::nullopt;
  else if constexpr (TensorOperand<P>)
    return TensorView<element_t<P>>{*argument.tensor};
  else if constexpr (is_float(parameter_type<P>().dtype))
    return argument.scalar.real;
  else
    return argument.scalar.integer;
}

inline void add_to_module(const nanobind::module_& module, BoundKernel kernel) {
  nanobind::list names;
  nanobind::list written;
  for (std::size_t k = 0; k < kernel.names.size(); ++k) {
    names.append(kernel.names[k].c_str());
    if (const Role role = kernel.parameters[k].role; role == Role::Out || role == Role::InOut)
      written.append(k);
  }
  const nanobind::str function{kernel.function.c_str()};
  const nanobind::capsule capsule{
      new BoundKernel{std::move(kernel)}, BoundKernel::kCapsule,
      [](void* owned) noexcept { delete static_cast<BoundKernel*>(owned); }};
  module.attr(function) = nanobind::module_::import_("pto_tile._kernel")
                              .attr("Kernel")(function, names, written, capsule);
}

}  // namespace detail

namespace python {

/// Adds `kernel` to `module` as the Python function `function`. `names` are its parameters' names.
template <class... Parameters, std::convertible_to<std::string>... Names>
void def(const nanobind::module_& module, const std::string& function,
         const Kernel<Parameters...>& kernel, const Names&... names) {
  static_assert(sizeof...(Names) == sizeof...(Parameters),
                "pto: python::def takes one name for each of the kernel's parameters");
  const auto launch = [kernel](const Queue& queue, std::span<const detail::Argument> arguments) {
    [&]<std::size_t... K>(std::index_sequence<K...>) {
      kernel(queue, detail::typed_argument<Parameters>(arguments[K])...);
    }(std::index_sequence_for<Parameters...>{});
  };
  detail::add_to_module(
      module,
      {function, {std::string{names}...}, {detail::parameter_type<Parameters>()...}, launch});
}

}  // namespace python
}  // namespace pto
