#pragma once

#include <string>

#include "backends/cuda/target.hpp"

namespace pto::jit::cuda {

/// Loads NVRTC, preferring the major version that `driver_version` (such as 13000) can run, and
/// returns its version. Throws an Error that says what to install.
int load_nvrtc(int driver_version = 0);

void require_known_to_nvrtc(const Target& target);
/// Without what this NVRTC has no instructions for.
Target limited_by_nvrtc(Target target);

/// A whole chip by a name such as "sm_90", which NVRTC must know.
Target chip_named(std::string_view name);

/// Machine code for the exact chip, so that the driver's age does not matter. Uses the disk cache.
std::string compile_cubin(const std::string& source, const Target& target);

/// The verbose log of the same compilation.
std::string assembler_report(const std::string& source, const Target& target);

}  // namespace pto::jit::cuda
