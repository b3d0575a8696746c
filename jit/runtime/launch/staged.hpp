#pragma once

#include "jit/runtime/backend.hpp"
#include "jit/stages/stages.hpp"

namespace pto::jit {

/// Compiles a traced and specialised program, as one launch or as its stages.
std::unique_ptr<Executable> compile_stages(Backend& backend, const Program& program,
                                           const KernelOptions& options);

/// Visits the stages that a launch with the `given` words runs, which may be `program` itself.
void for_each_stage(const Program& program, const Striping& striping, const std::int64_t* given,
                    const std::function<void(const Program&, std::string_view purpose)>& visit);

}  // namespace pto::jit
