#include "backends/cpu/plan/matrix_unit.hpp"

namespace pto::jit::cpu {
namespace {

/// Half of a tile's row. A shallower product would multiply mostly padding.
constexpr int kShallowestTileBytes = 32;
/// With more rows, each element of the right factor is used often enough to repay packing it.
constexpr int kMostStreamingRows = 4;

bool is_byte(DType dtype) { return dtype == DType::INT8 || dtype == DType::UINT8; }

/// FP32 is the fastest, and holds sums of bytes exactly to 2^24.
DType working_type(DType factor, std::int64_t depth) {
  if (bytes_of(factor) >= 4) return factor;
  if (is_narrow_float(factor)) return DType::FP32;
  const std::int64_t largest = factor == DType::INT8 ? 128 : 255;
  return depth * largest * largest <= (1 << 24) ? DType::FP32 : DType::INT32;
}

}  // namespace

Unit Unit::choose(const Machine& machine, DType factor, std::int64_t depth) {
  const bool is_bf16 = factor == DType::BF16;
  if (is_bf16 || is_byte(factor)) {
    if (machine.units.tiles && depth * bytes_of(factor) >= kShallowestTileBytes)
      return {Kind::Tiles, factor};
    if (is_bf16 ? machine.units.bf16_dots : machine.units.byte_dots)
      return {Kind::DotProducts, factor};
  }
  return {Kind::MultiplyAdds, working_type(factor, depth)};
}

DType Unit::sum_type() const {
  if (kind == Kind::MultiplyAdds) return dtype;
  return is_float(dtype) ? DType::FP32 : DType::INT32;
}

bool streams_right(const Machine& machine, Value product, const NodeMap<int>& uses) {
  const Value right = product->operands[1];
  return product->shape().rows.number <= kMostStreamingRows && right->op == Op::LoadPanel &&
         is_contiguous(right) && right->depth == product->depth && uses[right] == 1 &&
         Unit::choose(machine, right->dtype(), right->shape().rows.number).kind ==
             Unit::Kind::MultiplyAdds;
}

}  // namespace pto::jit::cpu
