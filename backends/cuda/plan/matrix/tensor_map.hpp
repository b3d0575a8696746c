// Hopper's TMA finds a panel by coordinates, in a tensor that the host has described.
#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/plan/matrix/panel.hpp"

namespace pto::jit::cuda {

/// Which of a kernel's maps are usable travels as the bits of a word.
inline constexpr int kMostTensorMaps = 16;

struct TensorMap {
  Parameter tensor;
  /// The tensor's axes: the contiguous one, the one across the panel's lines, then the rest.
  std::vector<int> axes;
  PanelLayout panel;
};

/// Nothing if TMA can never fetch this LoadPanel.
std::optional<TensorMap> map_tensor(const Program& program, Value load, const PanelLayout& panel);

/// For each of the map's axes, the terms that add up to the load's coordinate.
std::vector<std::vector<Value>> corner_of(Value load, const TensorMap& map);

}  // namespace pto::jit::cuda
