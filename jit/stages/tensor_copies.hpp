// Stages that copy the tensors that line_accesses.hpp and factor_reads.hpp pick.
#pragma once

#include <optional>

#include "jit/stages/staging.hpp"

namespace pto::jit {

/// Adds a stage that copies each input whose `line_axis` is set, and gives a program that reads the
/// copies. Nothing if there is no such input.
std::optional<Program> copy_inputs(Staging& staging, const Program& traced);

/// Has `add_kernel` add a program that stores to temporaries in place of the outputs whose
/// `stored_line_axis` is set, and adds stages that copy those back. False, with nothing added, if
/// the kernel is not sure to overwrite any such output.
bool add_with_output_copies(Staging& staging, const Program& traced,
                            const std::function<void(const Program&)>& add_kernel);

}  // namespace pto::jit
