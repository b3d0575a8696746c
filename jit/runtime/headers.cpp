#include <pto/core/headers.hpp>
#include <pto/host/launch.hpp>
#include <pto/lang/recorder.hpp>

#include "jit/support.hpp"

namespace pto::detail {
namespace {

static_assert(Headers{}.revision == 5 && sizeof(Queue) == 48 && sizeof(Device::Traits) == 32 &&
                  sizeof(TensorView<FP32>) == 144 && sizeof(Argument) == 32 &&
                  sizeof(TensorId) == 28 && sizeof(TileLimits) == 40 && sizeof(Site) == 24,
              "a structure that programs pass to the library has changed; raise the revision");

[[noreturn]] void refuse_headers(const Site& site) {
  jit::fail({}, site,
            "this program was compiled with the headers of another version of pto than the library "
            "that it has loaded; compile it again with that library's headers");
}

}  // namespace

void require_same_headers(const Headers& program, const Site& site) {
  if (program != Headers{}) refuse_headers(site);
}

// The first release passed no Headers. Its programs still find the two functions that they start
// with, and so get this error instead of the loader's.

std::shared_ptr<jit::KernelState> make_kernel(std::string_view /*name*/,
                                              std::span<const ParameterType> /*parameters*/,
                                              std::unique_ptr<KernelBody> /*body*/,
                                              const KernelOptions& /*options*/, const Site& site) {
  refuse_headers(site);
}

void construct_device(Device* device, std::string_view name, std::source_location here) __asm__(
    "_ZN3pto6DeviceC1ESt17basic_string_viewIcSt11char_traitsIcEESt15source_location");
void construct_device(Device* /*device*/, std::string_view /*name*/, std::source_location here) {
  refuse_headers({"Device", here});
}

}  // namespace pto::detail
