#pragma once

#include <functional>
#include <string>

#include <pto/host/device.hpp>

namespace pto::test {

/// Which of sm_80 and sm_90a a kernel is compiled for. A hash of its source chooses `Either`.
enum class Chips : bool { Either, Both };

/// Stands in for a GPU: it generates each kernel for both chips, compiles it, and then runs it on
/// ref so that the test reaches its next kernel. Null in a build without the cuda device.
jit::Backend* offline_cuda(Chips chips = Chips::Both);

bool has_nvrtc();

/// What the assembler says of each kernel that `launch` launches, after its name. Its device runs
/// nothing and touches no memory, but counts as a GPU, so the library chooses a GPU's tiles.
std::string assembler_report(int compute_capability,
                             const std::function<void(const Device&)>& launch);

/// The same, but their source, which is not compiled.
std::string generated_for(int compute_capability, const std::function<void(const Device&)>& launch);

}  // namespace pto::test
