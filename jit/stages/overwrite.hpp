// Stages that overwrite a whole tensor, a tile at a time.
#pragma once

#include "jit/stages/staging.hpp"

namespace pto::jit {

/// Gives a tile its new elements. It is given a load of that tile, which is not yet added.
using TileMaker = std::function<Term(const Node& load)>;

/// The same access to another tensor of that shape.
Node from_tensor(int tensor, Node load);

void add_clearing(Staging& staging, int tensor, std::string purpose,
                  std::optional<HostValue> condition = {});
/// It fails on the checks that `traced` makes before its grid.
void add_overwriting(Staging& staging, const Program& traced, int tensor, std::string purpose,
                     const TileMaker& make);

}  // namespace pto::jit
