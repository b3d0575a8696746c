// Writing a kernel out for a C program that ships without pto, LLVM or NVRTC.
#pragma once

#include <span>
#include <string>

#include <pto/lang/kernel.hpp>

namespace pto {

struct ExportOptions {
  /// "out/softmax" writes out/softmax.h, with the C function `softmax`, and beside it softmax.o or
  /// softmax.cubin.
  std::string path;
  /// "cpu", or a GPU such as "sm_90", which need not be present. Left out, it is the device's own.
  std::string target = {};
};

namespace detail {

void export_kernel(jit::KernelState& kernel, const ExportOptions& options, const Queue& queue,
                   std::span<const Argument> arguments);

}  // namespace detail

/// Compiles `kernel` for the class of launches that these arguments are in, and writes it out. The
/// tensors are on `device`, and none of their elements is touched.
template <class... Parameters, class... Arguments>
void export_kernel(const Kernel<Parameters...>& kernel, const ExportOptions& options,
                   const Queue& device, const Arguments&... arguments) {
  detail::export_kernel(state_of(kernel), options, device,
                        detail::pack_arguments<Parameters...>(arguments...));
}

}  // namespace pto
