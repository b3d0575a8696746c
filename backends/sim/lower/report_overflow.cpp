#include <algorithm>

#include "backends/sim/lower/lower.hpp"

namespace pto::jit::sim {
namespace {

using Tiles = std::vector<const TileInfo*>;

std::int64_t total_bytes(const Tiles& tiles) {
  std::int64_t total = 0;
  for (const TileInfo* tile : tiles) total += tile->bytes;
  return total;
}

/// A result that overwrites its operand counts once.
Tiles live_at(const Stream& stream, Space space, int position) {
  Tiles live;
  for (const TileInfo& tile : stream.tiles)
    if (tile.space == space && tile.first <= position && position <= tile.last &&
        std::ranges::count(live, tile.address, &TileInfo::address) == 0)
      live.push_back(&tile);
  return live;
}

Tiles live_at_peak(const Stream& stream, Space space) {
  Tiles peak;
  for (const TileInfo& tile : stream.tiles)
    if (Tiles live = live_at(stream, space, tile.first); total_bytes(live) > total_bytes(peak))
      peak = std::move(live);
  std::ranges::sort(peak, {}, [](const TileInfo* tile) { return std::pair{-tile->bytes, tile}; });
  return peak;
}

std::string remedies(const Tiles& live, Space space) {
  if (space != Space::Vec)
    return "Use a smaller tile, and cover the rest with a loop over matmul_acc";
  const bool holds_several = std::ranges::count(live, true, &TileInfo::is_authors_scratch) > 1;
  return fmt::format(
      "Use a smaller tile; {}; or make an extent a named Dim, which the compiler streams",
      holds_several ? "replace these scratch tiles by one shared scratch, or leave them out"
                    : "keep to one shared scratch, as the compiler does if given none");
}

}  // namespace

void report_overflow(const Stream& stream, const Machine& machine, Space space) {
  const Tiles live = live_at_peak(stream, space);
  std::string lines;
  for (const TileInfo* tile : live)
    lines += fmt::format("{:>10} bytes  {}  {}:{}\n", tile->bytes, tile->name,
                         tile->site.file != nullptr ? tile->site.file : "?", tile->site.line);
  fail(stream.signature->kernel, live.front()->site,
       "{} buffer exceeded: {} bytes are needed and {} has {}. Live at the peak:\n{}{}",
       space == Space::Vec ? "Vector" : label(space), peak_bytes(stream, space), machine.name,
       machine.buffers[space].bytes, lines, remedies(live, space));
}

}  // namespace pto::jit::sim
