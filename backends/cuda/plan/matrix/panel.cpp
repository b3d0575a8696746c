#include "backends/cuda/plan/matrix/panel.hpp"

#include <numeric>

#include "jit/ir/access.hpp"

namespace pto::jit::cuda {

PanelLayout lay_out_panel(Value factor, Axis depth, const Fragments& fragments) {
  const Shape& shape = factor->shape();
  const int bytes = bytes_of(factor->dtype());
  const bool is_transposed = factor->op == Op::LoadPanel &&
                             is_constant(stride_of(factor, Axis::Rows), 1) &&
                             !is_constant(stride_of(factor, Axis::Cols), 1);
  const Axis along = is_transposed ? Axis::Rows : Axis::Cols;

  PerAxis<std::int64_t> padded = {fragments.padded_rows(shape.rows),
                                  round_up(shape.cols.number, kFragment)};
  padded[depth] = round_up(shape[depth].number, kStepBytes / bytes);
  const auto length = static_cast<int>(round_up(padded[along], kStepBytes / bytes));
  constexpr int kWidestSwizzle = 128;
  return {.dtype = factor->dtype(),
          .along = along,
          .is_along_depth = along == depth,
          .has_padded_depth = padded[depth] != shape[depth].number,
          .lines = static_cast<int>(padded[other(along)]),
          .length = length,
          .swizzle = std::gcd(length * bytes, kWidestSwizzle)};
}

PanelLayout lay_out_swept_panel(Value load) {
  const Axis along = inner_axis(load->shape());
  if (!load->shape()[other(along)].is_one()) return lay_out_panel(load, Axis::Cols, {.warps = 1});
  return {.dtype = load->dtype(),
          .along = along,
          .lines = 1,
          .length = static_cast<int>(load->shape()[along].number)};
}

}  // namespace pto::jit::cuda
