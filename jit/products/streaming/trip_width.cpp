#include "jit/products/streaming/trip_width.hpp"

#include <algorithm>
#include <bit>

namespace pto::jit::streaming {

Size choose_width(std::span<const Consumer> consumers, const Dependents& tiles,
                  const Slicer& slicer, const StreamLimits& limits) {
  constexpr std::int64_t kNarrowest = 32;
  std::int64_t room = limits.tile_bytes;
  std::int64_t widest = limits.widest;
  std::set<Slicer::Cut> held, factors;
  std::set<Value> starts;
  const auto note_factor = [&](Value factor, Axis axis) {
    // Only a 16-bit left factor can stay where it is computed.
    const bool stays = tiles.is_streamed(factor) && axis == Axis::Cols && is_half(factor->dtype());
    (stays ? held : factors).emplace(plain(factor), axis);
  };
  for (const Consumer& consumer : consumers) {
    if (!consumer.is_product()) continue;
    const Shape& shape = consumer.node->shape();
    room -= std::max(shape.rows.number, limits.least_lines) * shape.cols.number *
            bytes_of(consumer.node->dtype());
    for (const Consumer& term : tiles.terms_of(consumer)) {
      note_factor(term.node->operands[0], Axis::Cols);
      note_factor(term.node->operands[1], Axis::Rows);
    }
  }
  for (const auto& [tile, axis] : slicer.remade()) {
    if (tile->op != Op::MatMul) continue;
    if (bytes_of(tile->operands[0]->dtype()) > 2)
      widest = std::min(widest, limits.widest_of_wide_types);
    held.emplace(tile, axis);
    factors.emplace(plain(tile->operands[axis == Axis::Cols ? 1 : 0]), axis);
    starts.insert(plain(tile->operands[2]));
  }
  // A product adds to its start in place.
  std::erase_if(held, [&](const Slicer::Cut& cut) { return starts.contains(cut.first); });

  // A factor with a named depth counts for nothing here, since the loop over that fits it.
  const auto bytes_per_position = [](const std::set<Slicer::Cut>& cuts, std::int64_t least_lines) {
    std::int64_t bytes = 0;
    for (const auto& [tile, axis] : cuts)
      bytes += std::max(tile->shape()[other(axis)].number, least_lines) * bytes_of(tile->dtype());
    return std::max<std::int64_t>(bytes, 1);
  };
  const std::int64_t fitting = std::min(room / bytes_per_position(held, limits.least_lines),
                                        limits.factor_bytes / bytes_per_position(factors, 0));
  const auto width = static_cast<std::uint64_t>(std::clamp(fitting, kNarrowest, widest));
  return {static_cast<std::int64_t>(std::bit_floor(width))};
}

}  // namespace pto::jit::streaming
