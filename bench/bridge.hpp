// What the bridge's C functions share. Each takes PyTorch's own tensors from harness.py, and
// returns null or an error's message.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <pto/pto.hpp>

namespace bench {

/// A tensor, as harness.py lays it out.
struct Array {
  const char* device_name;
  const char* element_name;
  void* data;
  std::int64_t rank;
  std::int64_t shape[5];
  std::int64_t strides[5];

  [[nodiscard]] pto::Device device() const { return pto::Device{device_name}; }

  template <class T>
  [[nodiscard]] bool holds() const {
    return pto::detail::name_of(T::dtype) == element_name;
  }

  template <class T>
  [[nodiscard]] pto::TensorView<T> as() const {
    if (!holds<T>()) throw pto::Error{std::string{"an unexpected tensor of "} + element_name};
    pto::Dimensions extents;
    pto::Dimensions steps;
    for (int axis = 0; axis < rank; ++axis) {
      extents.push_back(shape[axis]);
      steps.push_back(strides[axis]);
    }
    return {device(), data, extents, steps};
  }
};

/// The message of the error that `call` throws, or null.
template <class Call>
const char* error_of(const Call& call) {
  static std::string message;
  try {
    call();
    return nullptr;
  } catch (const pto::Error& error) {
    message = error.what();
    return message.c_str();
  }
}

/// Calls `call(T{})` with whichever of `Ts` is the element type of `model`.
template <class... Ts, class Call>
const char* with_element(const Array& model, const Call& call) {
  return error_of([&] {
    const bool is_known = ((model.holds<Ts>() && (call(Ts{}), true)) || ...);
    if (!is_known) throw pto::Error{"this benchmark does not take that element type"};
  });
}

}  // namespace bench
