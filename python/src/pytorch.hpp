#pragma once

#include <nanobind/nanobind.h>

namespace pto_tile {

/// Does not import PyTorch.
bool is_pytorch_tensor(nanobind::handle object);

}  // namespace pto_tile
