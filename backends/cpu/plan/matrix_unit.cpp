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

std::string describe_unit(const Machine& machine, DType factor, std::int64_t depth) {
  const Unit unit = Unit::choose(machine, factor, depth);
  if (unit.kind == Unit::Kind::Tiles) return "AMX tiles";
  if (unit.kind == Unit::Kind::DotProducts)
    return fmt::format("AVX-512 dot products, since {}",
                       machine.units.tiles ? "it is too shallow for AMX tiles"
                                           : "PTO_CPU_ISA or the processor rules out AMX tiles");
  std::string plain = fmt::format("{} multiply-adds", name_of(unit.dtype));
  if (factor == unit.dtype) return plain;
  if (factor != DType::BF16 && !is_byte(factor))
    return fmt::format("{}, since only BF16, INT8 and UINT8 have a matrix unit", plain);
  return plain + ", since PTO_CPU_ISA or the processor rules out AMX tiles and dot products";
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

void note_units(Notes& notes, const Machine& machine, const Program& planned) {
  const NodeMap<int> uses = count_uses(planned);
  for (const Value product : find_all(planned.body, Op::Accumulate)) {
    const Value right = product->operands[1];
    const std::int64_t depth = right->shape().rows.number;
    notes.push_back(
        {product->site,
         fmt::format("{} {}, and runs at a depth of {} on {}.", product->site.operation,
                     streams_right(machine, product, uses) ? "reads its right factor where it lies"
                                                           : "packs its right factor",
                     depth, describe_unit(machine, right->dtype(), depth))});
  }
}

}  // namespace pto::jit::cpu
