// The boundary between a typed kernel and the JIT.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <pto/core/operations.hpp>
#include <pto/core/parameter.hpp>
#include <pto/host/tensor.hpp>

namespace pto {
namespace jit {
class KernelState;
}

/// Counts since the process started, over all kernels and devices.
struct JitStatistics {
  std::int64_t compilations = 0;  ///< Runs of LLVM or NVRTC.
  std::int64_t disk_hits = 0;     ///< Binaries taken from the disk cache instead.
};

JitStatistics jit_statistics();

namespace detail {

struct Argument {
  const Layout* tensor = nullptr;
  Literal scalar;
};

class KernelBody {
 public:
  virtual ~KernelBody() = default;
  virtual void trace(const Site& site) = 0;
};

std::shared_ptr<jit::KernelState> make_kernel(std::string_view name,
                                              std::span<const ParameterType> parameters,
                                              std::unique_ptr<KernelBody> body,
                                              const KernelOptions& options, const Site& site,
                                              const Headers& headers);
std::shared_ptr<jit::KernelState> with_options(const jit::KernelState& kernel,
                                               const KernelOptions& options, const Site& site);
/// The kernel that `mode`, Jvp or Vjp, makes of another. It has the given parameters.
std::shared_ptr<jit::KernelState> derive_kernel(const jit::KernelState& kernel, Op mode,
                                                std::span<const ParameterType> parameters,
                                                const Site& site);
const std::string& kernel_name(const jit::KernelState& kernel);
/// Gives the first few parameters names for errors, before the kernel's first use.
void name_parameters(jit::KernelState& kernel, std::span<const std::string_view> names);
std::string_view parameter_name(const jit::KernelState& kernel, int position);
const KernelOptions& kernel_options(const jit::KernelState& kernel);

void launch(jit::KernelState& kernel, const Queue& queue, std::span<const Argument> arguments);
std::string traced_ir(jit::KernelState& kernel);
std::string generated_source(jit::KernelState& kernel, const Queue& queue,
                             std::span<const Argument> arguments);
/// An empty `target` stands for the queue's device.
std::string explanation(jit::KernelState& kernel, std::string_view target, const Queue& queue,
                        std::span<const Argument> arguments);

}  // namespace detail
}  // namespace pto
