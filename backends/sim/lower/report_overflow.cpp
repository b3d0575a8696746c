#include <algorithm>
#include <map>
#include <set>

#include "backends/sim/lower/lower.hpp"

namespace pto::jit::sim {
namespace {

using Tiles = std::vector<const TileInfo*>;

/// For each position at which a tile starts. A result that overwrites its operand counts once.
std::map<int, std::int64_t> live_bytes(const Stream& stream, Space space) {
  std::map<int, Tiles> starting;
  for (const TileInfo& tile : stream.tiles) {
    Tiles& tiles = starting[tile.first];
    if (tile.space == space) tiles.push_back(&tile);
  }
  std::map<int, std::int64_t> totals;
  std::multimap<int, const TileInfo*> ending;
  std::map<std::pair<std::int64_t, std::int64_t>, int> sharers;
  std::int64_t total = 0;
  for (const auto& [position, tiles] : starting) {
    while (!ending.empty() && ending.begin()->first < position) {
      const TileInfo* tile = ending.extract(ending.begin()).mapped();
      if (--sharers[{tile->address, tile->bytes}] == 0) total -= tile->bytes;
    }
    for (const TileInfo* tile : tiles) {
      ending.emplace(tile->last, tile);
      if (sharers[{tile->address, tile->bytes}]++ == 0) total += tile->bytes;
    }
    totals[position] = total;
  }
  return totals;
}

Tiles live_at_peak(const Stream& stream, Space space) {
  const std::map<int, std::int64_t> totals = live_bytes(stream, space);
  const int position = std::ranges::max_element(stream.tiles, {}, [&](const TileInfo& tile) {
                         return totals.at(tile.first);
                       })->first;
  Tiles peak;
  std::set<std::int64_t> addresses;
  for (const TileInfo& tile : stream.tiles)
    if (tile.space == space && tile.first <= position && position <= tile.last &&
        addresses.insert(tile.address).second)
      peak.push_back(&tile);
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
