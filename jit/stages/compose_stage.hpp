// Writing the program of a stage with terms.
#pragma once

#include <functional>
#include <vector>

#include "jit/stages/staging.hpp"

namespace pto::jit {

Program stage_of(Declarations declarations, const std::function<void()>& body);

/// The same, after the code that `earlier` has before its grid. A GPU runs a later launch even if
/// an earlier one has failed, so this must fail on the same checks.
Program stage_after(const Program& earlier, Declarations declarations,
                    const std::function<void()>& body);

/// Adds a traced store of `tile`, as far as `cols` columns.
void store_tile(int tensor, const PerAxis<int>& axes, std::vector<Term> offsets, const Term& cols,
                const Term& tile);

/// Adds a grid over the given start, stop and step of each axis.
void add_grid(const std::vector<Term>& bounds,
              const std::function<void(const std::vector<Term>& counters)>& body);

}  // namespace pto::jit
