// A kernel with its arguments, ready to launch on any device.
#pragma once

#include <pto/host/launch.hpp>

#include "tests/fuzz/kernels/tensors.hpp"

namespace pto::fuzz {

struct Call {
  std::shared_ptr<jit::KernelState> kernel;
  std::vector<Parameter> parameters;
  std::vector<Image> images;
};

std::vector<detail::ParameterType> types_of(std::span<const Parameter> parameters);
std::vector<Image> images_of(const Sketch& sketch);
/// The sketch must outlive it.
Call call_of(const Sketch& sketch);

using Memory = std::vector<std::vector<std::byte>>;

struct Run {
  std::optional<std::string> error;
  std::optional<Memory> contents;  ///< Nothing if a byte outside every tensor has changed.

  [[nodiscard]] bool mentions(const char* words) const {
    return error && error->find(words) != std::string::npos;
  }
  /// Whether the error is pto's fault or the tester's, and not one that a kernel may earn.
  [[nodiscard]] bool is_faulty() const {
    return mentions(" race on ") || mentions("internal error") || mentions("launch: ");
  }
  [[nodiscard]] bool does_not_fit() const { return mentions("buffer exceeded"); }
};

Run run(const Call& call, const Device& device);

}  // namespace pto::fuzz
