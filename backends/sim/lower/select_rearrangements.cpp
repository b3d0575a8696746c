#include "backends/sim/lower/select_rearrangements.hpp"

#include <bit>

#include "backends/sim/lower/lower.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit::sim {

std::string_view gather_name(Value gather, const Machine& machine) {
  if (is_indexed(gather) || gather->is_scalar()) return "gather";
  const Size length = row_length_for(gather, payload_of(gather));
  const auto follows_rows = [&](Axis axis) {
    return is_constant(stride_of(gather, other(axis)), 1) &&
           (gather->shape()[axis].is_one() || equals_extent(stride_of(gather, axis), length));
  };
  // A copy can only start where a tile could.
  const auto alignment = static_cast<std::uint64_t>(machine.buffers[Space::Vec].alignment);
  const bool is_aligned =
      offset_of(gather)->facts.zero_bits >= std::countr_zero(alignment / bytes_of(gather->dtype()));
  if (is_aligned && follows_rows(Axis::Rows)) return "extract";
  return is_aligned && follows_rows(Axis::Cols) ? "transpose" : "restride";
}

Operand add_sort(Assembler& out, Operand tile, const Operand& count) {
  constexpr std::int64_t kFirstRun = 32;
  constexpr std::int64_t kMergedRuns = 4;
  for (std::int64_t run = kFirstRun;; run *= kMergedRuns) {
    const char* name = run == kFirstRun ? "sort32" : "mrgsort";
    const Operand pairs = out.new_tile(DType::INT64, tile.size, Space::Vec, name);
    out.add({Opcode::Sort, name, Pipe::V, {pairs}, {tile, count, immediate(run)}});
    if (run >= tile.size.cols) return pairs;
    tile = pairs;
  }
}

}  // namespace pto::jit::sim
