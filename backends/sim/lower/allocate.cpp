// Gives tiles addresses. Tiles that are never live together share bytes, and an element-wise result
// overwrites an operand that dies with it.
#include <algorithm>
#include <bitset>

#include "backends/sim/lower/lower.hpp"

namespace pto::jit::sim {
namespace {

/// The positions of a loop and of the last instruction in it.
struct LoopSpan {
  int first, last;
  bool holds_two_trips;
};

/// Tiles that follow one another in place, and so have one address.
struct Slot {
  std::vector<TileInfo*> tiles;
  std::bitset<kPipeCount> pipes;

  [[nodiscard]] const TileInfo& head() const { return *tiles.front(); }
  [[nodiscard]] int first() const { return tiles.front()->first; }
  [[nodiscard]] int last() const { return tiles.back()->last; }
};

class Allocator {
 public:
  explicit Allocator(Stream& stream) : stream_(stream), slots_(stream.tiles.size()) {
    for (std::size_t tile = 0; tile < slots_.size(); ++tile) {
      stream.tiles[tile].first = -1;
      slots_[tile].tiles = {&stream.tiles[tile]};
      slot_of_.push_back(&slots_[tile]);
    }
  }

  void run(const PerBuffer<bool>& doubled) {
    find_lifetimes(stream_.body);
    for (const LoopSpan& loop : loops_) extend_across(loop);
    int position = 0;
    for_each_instruction(stream_.body, [&](const Instruction& instruction) {
      reuse_operand(instruction, position++);
    });
    std::erase_if(slots_, [](const Slot& slot) { return slot.tiles.empty(); });
    for (const LoopSpan& loop : loops_)
      if (loop.holds_two_trips) keep_apart(loop, doubled);
    place();
    for_each_instruction(stream_.body, [&](Instruction& instruction) {
      for (auto* operands : {&instruction.inputs, &instruction.outputs})
        for (Operand& operand : *operands)
          if (operand.is_tile()) operand.address = stream_.tiles[operand.id].address;
    });
  }

 private:
  void find_lifetimes(const Block& block) {
    for (const Instruction& instruction : block) {
      const int position = count_++;
      for (const auto* operands : {&instruction.inputs, &instruction.outputs}) {
        for (const Operand& operand : *operands) {
          if (!operand.is_tile()) continue;
          TileInfo& tile = stream_.tiles[operand.id];
          if (tile.first < 0) tile.first = position;
          tile.last = position;
          slots_[operand.id].pipes.set(static_cast<int>(instruction.pipe));
        }
      }
      for (const Block& inner : instruction.blocks) find_lifetimes(inner);
      if (instruction.opcode == Opcode::Loop)
        loops_.push_back({position, count_ - 1, instruction.holds_two_trips});
    }
  }

  /// What enters a loop is needed again by the next trip.
  void extend_across(const LoopSpan& loop) {
    for (TileInfo& tile : stream_.tiles) {
      if (tile.first >= loop.first || tile.last < loop.first || tile.last > loop.last) continue;
      tile.last = loop.last;
      outlives_last_use_.push_back(&tile);
    }
  }

  void reuse_operand(const Instruction& instruction, int position) {
    const Opcode opcode = instruction.opcode;
    if (opcode != Opcode::Elementwise && opcode != Opcode::Pad) return;
    const Operand& result = instruction.outputs[0];
    if (!result.is_tile() || stream_.tiles[result.id].first != position) return;
    const auto dying = std::ranges::find_if(instruction.inputs, [&](const Operand& input) {
      return input.is_tile() && input.size == result.size &&
             bytes_of(input.dtype) == bytes_of(result.dtype) &&
             stream_.tiles[input.id].last == position &&
             std::ranges::count(outlives_last_use_, &stream_.tiles[input.id]) == 0;
    });
    if (dying == instruction.inputs.end()) return;
    Slot& slot = *(slot_of_[result.id] = slot_of_[dying->id]);
    slot.tiles.push_back(&stream_.tiles[result.id]);
    slot.pipes |= slots_[result.id].pipes;
    slots_[result.id].tiles.clear();
  }

  /// Double buffering: a slot that two pipes use is not lent to the other trip.
  void keep_apart(const LoopSpan& loop, const PerBuffer<bool>& doubled) {
    for (const Slot& slot : slots_) {
      if (slot.pipes.count() < 2 || !doubled[slot.head().space] || slot.first() < loop.first ||
          slot.last() > loop.last)
        continue;
      slot.tiles.front()->first = loop.first;
      slot.tiles.back()->last = loop.last;
    }
  }

  /// Largest first, each at the lowest address that is free for its whole life. Every size is a
  /// multiple of its buffer's alignment, and so every address is.
  void place() {
    std::ranges::sort(slots_, {},
                      [](const Slot& slot) { return std::pair{-slot.head().bytes, &slot.head()}; });
    for (auto slot = slots_.begin(); slot != slots_.end(); ++slot) {
      std::vector<const TileInfo*> neighbours;
      for (const Slot& placed : std::span{slots_.begin(), slot})
        if (placed.head().space == slot->head().space && placed.first() <= slot->last() &&
            slot->first() <= placed.last())
          neighbours.push_back(&placed.head());
      std::ranges::sort(neighbours, {}, &TileInfo::address);
      std::int64_t address = 0;
      for (const TileInfo* neighbour : neighbours)
        if (neighbour->address < address + slot->head().bytes)
          address = std::max(address, neighbour->address + neighbour->bytes);
      for (TileInfo* tile : slot->tiles) tile->address = address;
    }
  }

  Stream& stream_;
  std::vector<Slot> slots_;
  std::vector<Slot*> slot_of_;
  std::vector<LoopSpan> loops_;  ///< Inner before outer.
  std::vector<const TileInfo*> outlives_last_use_;
  int count_ = 0;
};

}  // namespace

std::int64_t peak_bytes(const Stream& stream, Space space) {
  std::int64_t peak = 0;
  for (const TileInfo& tile : stream.tiles)
    if (tile.space == space) peak = std::max(peak, tile.address + tile.bytes);
  return peak;
}

std::optional<Space> allocate(Stream& stream, const Machine& machine,
                              const PerBuffer<bool>& doubled) {
  Allocator{stream}.run(doubled);
  for (int buffer = 0; buffer < kBufferCount; ++buffer)
    if (const auto space = static_cast<Space>(buffer);
        peak_bytes(stream, space) > machine.buffers[space].bytes)
      return space;
  return std::nullopt;
}

}  // namespace pto::jit::sim
