// Declares `rows` and `cols`, which tell a thread its share of a tile's axes.
#pragma once

#include "backends/cuda/emit/writer.hpp"

namespace pto::jit::cuda {

/// The variable that says where a peeled extent's packs start.
std::string head_name(Size cols);

/// For a streamed axis, these open and close the loop over its chunks.
void open_chunks(Writer& out, const Shape& domain, Axis axis, bool reversed = false);
void close_chunks(Writer& out, const Shape& domain, Axis axis);

}  // namespace pto::jit::cuda
