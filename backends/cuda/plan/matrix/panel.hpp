// How a factor lies in shared memory; see `Panel` in device/panel.cuh.
#pragma once

#include "backends/cuda/plan/matrix/fragments.hpp"

namespace pto::jit::cuda {

/// The pattern of a swizzle repeats after at most this many bytes, and panels start with it.
inline constexpr int kPanelAlignment = 1024;

struct PanelLayout {
  DType dtype = DType::FP16;
  Axis along = Axis::Cols;  ///< The axis of the tile that a line runs along.
  bool is_along_depth = true;
  bool has_padded_depth = false;
  int lines = 0;
  int length = 0;
  int swizzle = 0;
  bool rounds_to_tf32 = false;  ///< As it arrives.

  /// See device/line.cuh.
  [[nodiscard]] bool is_line() const { return lines == 1; }

  [[nodiscard]] std::int64_t bytes() const {
    return round_up(std::int64_t{lines} * length * bytes_of(dtype),
                    is_line() ? kVectorBytes : kPanelAlignment);
  }
};

/// For an operand of an Accumulate, which sums along its axis `depth`.
PanelLayout lay_out_panel(Value factor, Axis depth, const Fragments& fragments);
/// For a LoadPanel that sweeps read.
PanelLayout lay_out_swept_panel(Value load);

}  // namespace pto::jit::cuda
