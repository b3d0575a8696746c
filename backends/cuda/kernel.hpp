// What compiling gives, and launching takes.
#pragma once

#include <string>

#include "backends/cuda/plan/matrix/pipeline.hpp"

namespace pto::jit::cuda {

inline constexpr const char* kEntryName = "pto_kernel";

struct GeneratedKernel {
  Program program;
  Layout layout;
  Pipeline pipeline;
  std::string source;  ///< Complete: it includes no header.
};

}  // namespace pto::jit::cuda
