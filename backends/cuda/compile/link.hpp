// The assembler treats a kernel and all that it calls as one function, and takes more than linear
// time over that. So stretches are compiled as relocatable code, which nvJitLink then links.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/cuda/target.hpp"

namespace pto::jit::cuda {

/// The first line of a source whose functions are best compiled apart, for blocks of `threads`.
std::string request_linking(int threads);

/// The options for NVRTC that such a line names; none for any other source.
std::vector<std::string> linking_options(std::string_view source);

/// `version` is NVRTC's, such as 13000.
bool has_linker(int version);

/// Nothing if the linker refuses, as one older than the compiler does.
std::optional<std::string> link_cubin(const std::string& relocatable, const Target& target,
                                      int version);

}  // namespace pto::jit::cuda
