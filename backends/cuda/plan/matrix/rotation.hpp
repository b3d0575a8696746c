#pragma once

#include <optional>

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// A loop whose sweeps lie between two products. Issuing `last` a trip late, behind the next
/// `first`, leaves the tensor cores something to do during the sweeps:
///
///     as written     first(j), sweeps(j), feed(j), last(j)
///     as issued      first(j), last(j - 1), sweeps(j), feed(j)     and last(n - 1) after the loop
struct Rotation {
  Value first;
  Value last;
};

std::optional<Rotation> find_rotation(Value loop);

}  // namespace pto::jit::cuda
