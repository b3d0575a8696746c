#pragma once

#include <pto/host/device.hpp>

namespace pto::test {

/// Stands in for a GPU: it compiles each kernel for sm_80 and sm_90a, then runs it on ref so that
/// the test reaches its next kernel. Null in a build without the cuda device.
jit::Backend* offline_cuda();

bool has_nvrtc();

}  // namespace pto::test
