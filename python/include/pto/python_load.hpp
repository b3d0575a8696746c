// What pto_tile.load compiles with a user's text. It offers each of the text's definitions to a
// KernelFinder, and their types decide which are kernels.
#pragma once

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include <pto/ad.hpp>

namespace pto::detail {

struct FoundKernel {
  std::string function;
  /// Of the parameters, as far as the text shows them.
  std::vector<std::string> names;
  std::vector<ParameterType> parameters;
  std::shared_ptr<jit::KernelState> state;
};

template <class P>
concept GivenTensor = TensorOperand<P> && P::type.role != Role::Out;
template <class P>
concept WrittenTensor = TensorOperand<P> && P::type.role != Role::In;

/// Whether a call from Python could give every argument, would tell the device, and has a result.
template <class K>
inline constexpr bool kIsCallable = false;
template <class... Ps>
inline constexpr bool kIsCallable<Kernel<Ps...>> =
    ((TensorOperand<Ps> || ScalarLike<Ps>) && ...) && (GivenTensor<Ps> || ...) &&
    (WrittenTensor<Ps> || ...);

template <class F>
concept KernelFunction = kIsCallable<decltype(kernel_for(std::declval<std::decay_t<F>>()))>;

class KernelFinder {
 public:
  /// `refer` takes an element, and gives the definition for that type if it has one.
  template <class... Elements, class Refer>
  void offer(const char* function, const std::vector<std::string>& names, Refer refer) {
    (offer_for<Elements>(function, names, refer), ...);
  }

  std::vector<FoundKernel> found;

 private:
  template <class T, class Refer>
  void offer_for(const char* function, const std::vector<std::string>& names, Refer refer) {
    using Tag = std::type_identity<T>;
    if constexpr (requires { refer(Tag{}); }) {
      using Definition = std::remove_cvref_t<decltype(refer(Tag{}))>;
      if constexpr (kIsCallable<Definition>)
        add(function, names, refer(Tag{}));
      else if constexpr (KernelFunction<Definition>)
        add(function, names, kernel(function, refer(Tag{})));
    }
  }

  template <class... Ps>
  void add(const char* function, const std::vector<std::string>& names, const Kernel<Ps...>& made) {
    const auto owner = std::make_shared<Kernel<Ps...>>(made);
    found.push_back({function, names, {parameter_type<Ps>()...}, {owner, &state_of(*owner)}});
  }
};

/// Makes the choice among overloads depend on `T`, so that an ambiguous one is no error.
template <class T, class Definition>
Definition& the_only(Definition* definition) {
  return *definition;
}

}  // namespace pto::detail

/// `definition` is a name, which may use `PtoElement`.
#define PTO_REFER(definition)                                         \
  []<class PtoElement>(std::type_identity<PtoElement>)                \
      -> decltype(::pto::detail::the_only<PtoElement>(&definition)) { \
    return ::pto::detail::the_only<PtoElement>(&definition);          \
  }

extern "C" [[gnu::visibility("default")]] void pto_find_kernels(pto::detail::KernelFinder& finder);
