// A kernel: a lambda that is traced and compiled on first use, then launched with checked
// arguments.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/unpack.hpp>

#include <pto/host/launch.hpp>
#include <pto/lang/parameters.hpp>
#include <pto/lang/tile.hpp>

namespace pto {
namespace detail {

struct KernelDeriver;

template <class P>
constexpr ParameterType parameter_type() {
  static_assert(TensorOperand<P> || ScalarLike<P>,
                "pto: a kernel's parameters are In, Out, InOut, Scalar or Index");
  if constexpr (TensorOperand<P>)
    return P::type;
  else
    return {Role::Scalar, P::form.dtype};
}

template <class P>
P trace_parameter(int position, const Site& site) {
  if constexpr (TensorOperand<P>)
    return P{record::tensor_parameter(position)};
  else
    return P{record::scalar_parameter(position), site};
}

template <class Function, class... Parameters>
class TypedBody final : public KernelBody {
 public:
  explicit TypedBody(Function function) : function_(std::move(function)) {}

  void trace(const Site& site) override {
    [&]<int... K>(std::integer_sequence<int, K...>) {
      hana::basic_tuple<Parameters...> parameters{trace_parameter<Parameters>(K, site)...};
      hana::unpack(parameters, function_);
    }(std::make_integer_sequence<int, sizeof...(Parameters)>{});
  }

 private:
  Function function_;
};

constexpr Message about_argument(std::size_t position) {
  return Message{"launch: argument "} + static_cast<std::int64_t>(position + 1);
}

template <class P, std::size_t Position, class A>
Argument argument_for(const A& given) {
  constexpr ParameterType wanted = parameter_type<P>();
  if constexpr (wanted.role == Role::Scalar) {
    if constexpr (std::is_integral_v<A> || (std::is_floating_point_v<A> && is_float(wanted.dtype)))
      return {nullptr, given};
    else
      return TypeError<about_argument(Position) + " must be a C++ number that fits " +
                       name_of(wanted.dtype)>{};
  } else if constexpr (std::is_base_of_v<TensorView<element_t<P>>, A>) {
    return {&layout_of(given), {}};
  } else if constexpr (requires { layout_of(given); }) {
    return TypeError<about_argument(Position) + " holds " + name_of(element_t<A>::dtype) +
                     " but the kernel takes " + name_of(wanted.dtype)>{};
  } else {
    return TypeError<about_argument(Position) + " must be a Tensor or TensorView of " +
                     name_of(wanted.dtype)>{};
  }
}

template <class P, std::size_t Position>
Argument argument_for(std::nullopt_t /*absent*/) {
  if constexpr (requires { P::is_optional; })
    return {};
  else
    return TypeError<about_argument(Position) +
                     " cannot be absent; declare the parameter Optional">{};
}

template <class P, std::size_t Position, class A>
Argument argument_for(const std::optional<A>& given) {
  return given ? argument_for<P, Position>(*given) : argument_for<P, Position>(std::nullopt);
}

template <class... Parameters, class... Arguments>
std::array<Argument, sizeof...(Parameters)> pack_arguments(const Arguments&... arguments) {
  if constexpr (sizeof...(Arguments) == sizeof...(Parameters)) {
    return [&]<std::size_t... K>(std::index_sequence<K...>) {
      return std::array<Argument, sizeof...(K)>{argument_for<Parameters, K>(arguments)...};
    }(std::index_sequence_for<Parameters...>{});
  } else {
    return TypeError<Message{"launch: the kernel takes "} + std::int64_t{sizeof...(Parameters)} +
                     " arguments after the device, not " + std::int64_t{sizeof...(Arguments)}>{};
  }
}

}  // namespace detail

/// Copies share their compiled code. A kernel may be launched from many threads at once.
template <class... Parameters>
class Kernel {
 public:
  template <class Function>
  Kernel(std::string_view name, Function function, const KernelOptions& options = {},
         detail::Here here = detail::Here::current())
      : state_(detail::make_kernel(
            name, kParameters,
            // Not make_unique, whose pointer type would be compiled afresh for every kernel.
            std::unique_ptr<detail::KernelBody>{static_cast<detail::KernelBody*>(
                new detail::TypedBody<Function, Parameters...>{std::move(function)})},
            options, {"kernel", here}, detail::Headers{})) {}

  /// Launches on a device or a stream.
  template <class... Arguments>
  void operator()(const Queue& queue, const Arguments&... arguments) const {
    detail::launch(*state_, queue, detail::pack_arguments<Parameters...>(arguments...));
  }

  [[nodiscard]] const std::string& name() const { return detail::kernel_name(*state_); }
  [[nodiscard]] const KernelOptions& options() const { return detail::kernel_options(*state_); }

  /// The same traced program, compiled with `options` in place of its own.
  [[nodiscard]] Kernel with_options(const KernelOptions& options,
                                    detail::Here here = detail::Here::current()) const {
    return Kernel{detail::with_options(*state_, options, {"with_options", here})};
  }

  /// The traced program, as text.
  [[nodiscard]] std::string ir() const { return detail::traced_ir(*state_); }

  /// The code that this launch would compile: LLVM IR for `cpu`, CUDA C++ for `cuda`.
  template <class... Arguments>
  [[nodiscard]] std::string source(const Queue& queue, const Arguments&... arguments) const {
    return detail::generated_source(*state_, queue,
                                    detail::pack_arguments<Parameters...>(arguments...));
  }

  /// What the compiler chooses for this launch, line by line, and how to avoid each slow choice.
  template <class... Arguments>
  [[nodiscard]] std::string explain(const Queue& queue, const Arguments&... arguments) const {
    return explain(std::string_view{}, queue, arguments...);
  }

  /// The same for a `target` that need not be present, such as "sm_90". The tensors are on `queue`.
  template <class... Arguments>
  [[nodiscard]] std::string explain(std::string_view target, const Queue& queue,
                                    const Arguments&... arguments) const {
    return detail::explanation(*state_, target, queue,
                               detail::pack_arguments<Parameters...>(arguments...));
  }

  friend jit::KernelState& state_of(const Kernel& kernel) { return *kernel.state_; }

 private:
  friend struct detail::KernelDeriver;

  static constexpr std::array<detail::ParameterType, sizeof...(Parameters)> kParameters = {
      detail::parameter_type<Parameters>()...};

  explicit Kernel(std::shared_ptr<jit::KernelState> state) : state_(std::move(state)) {}

  std::shared_ptr<jit::KernelState> state_;
};

namespace detail {

template <class F, class... Parameters>
Kernel<std::remove_cvref_t<Parameters>...> kernel_for(void (F::*)(Parameters...) const);
template <class F, class... Parameters>
Kernel<std::remove_cvref_t<Parameters>...> kernel_for(void (F::*)(Parameters...));
template <class... Parameters>
Kernel<std::remove_cvref_t<Parameters>...> kernel_for(void (*)(Parameters...));
template <class F>
decltype(kernel_for(&F::operator())) kernel_for(const F&);

}  // namespace detail

/// Makes a kernel of a lambda or function. `name` is a label for errors and dumps, nothing more.
template <class Function>
auto kernel(std::string_view name, Function function, const KernelOptions& options = {},
            detail::Here here = detail::Here::current()) {
  static_assert(
      requires { detail::kernel_for(function); },
      "pto: a kernel returns nothing, and none of its parameters is `auto`");
  return decltype(detail::kernel_for(function)){name, std::move(function), options, here};
}

}  // namespace pto
