// Gives tiles addresses. Tiles that are never live together share bytes, and an element-wise result
// overwrites an operand that dies with it.
#include <algorithm>
#include <bitset>
#include <deque>

#include "backends/sim/lower/lower.hpp"
#include "backends/sim/lower/occupancy.hpp"

namespace pto::jit::sim {
namespace {

/// The positions of a loop and of the last instruction in it.
struct LoopSpan {
  int first, last;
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
  explicit Allocator(Stream& stream)
      : stream_(stream), slots_(stream.tiles.size()), entered_(stream.tiles.size()) {
    for (std::size_t tile = 0; tile < slots_.size(); ++tile) {
      stream.tiles[tile].first = -1;
      slots_[tile].tiles = {&stream.tiles[tile]};
      slot_of_.push_back(&slots_[tile]);
    }
  }

  void run(const PerBuffer<Doubling>& doubling) {
    find_lifetimes(stream_.body);
    // What enters a loop is needed again by the next trip.
    for (std::size_t tile = 0; tile < entered_.size(); ++tile)
      if (entered_[tile] != nullptr) stream_.tiles[tile].last = entered_[tile]->last;
    int position = 0;
    for_each_instruction(stream_.body, [&](const Instruction& instruction) {
      reuse_operand(instruction, position++);
    });
    std::erase_if(slots_, [](const Slot& slot) { return slot.tiles.empty(); });
    keep_apart(doubling);
    place();
    for_each_instruction(stream_.body, [&](Instruction& instruction) {
      for_each_operand(instruction, [&](Operand& operand) {
        if (operand.is_tile()) operand.address = stream_.tiles[operand.id].address;
      });
    });
  }

 private:
  void find_lifetimes(const Block& block) {
    for (const Instruction& instruction : block) {
      const int position = count_++;
      for_each_operand(instruction, [&](const Operand& operand) {
        if (operand.is_tile()) note_use(operand.id, position, instruction.pipe);
      });
      if (instruction.opcode == Opcode::Loop)
        follow_loop(instruction, position);
      else
        for (const Block& inner : instruction.blocks) find_lifetimes(inner);
    }
  }

  void follow_loop(const Instruction& loop, int position) {
    LoopSpan& span = loops_.emplace_back(LoopSpan{position, position});
    open_loops_.push_back(&span);
    find_lifetimes(loop.blocks[0]);
    open_loops_.pop_back();
    span.last = count_ - 1;
    if (loop.holds_two_trips) paired_loops_.push_back(span);
  }

  void note_use(std::int64_t id, int position, Pipe pipe) {
    TileInfo& tile = stream_.tiles[id];
    if (tile.first < 0) tile.first = position;
    tile.last = position;
    slots_[id].pipes.set(static_cast<int>(pipe));
    const auto entered = std::ranges::upper_bound(open_loops_, tile.first, {}, &LoopSpan::first);
    entered_[id] = entered != open_loops_.end() ? *entered : nullptr;
  }

  void reuse_operand(const Instruction& instruction, int position) {
    const Opcode opcode = instruction.opcode;
    if (opcode != Opcode::Elementwise && opcode != Opcode::Pad) return;
    const Operand& result = instruction.outputs[0];
    if (!result.is_tile() || stream_.tiles[result.id].first != position) return;
    const auto dying = std::ranges::find_if(instruction.inputs, [&](const Operand& input) {
      return input.is_tile() && input.size == result.size &&
             bytes_of(input.dtype) == bytes_of(result.dtype) &&
             stream_.tiles[input.id].last == position && entered_[input.id] == nullptr;
    });
    if (dying == instruction.inputs.end()) return;
    Slot& slot = *(slot_of_[result.id] = slot_of_[dying->id]);
    slot.tiles.push_back(&stream_.tiles[result.id]);
    slot.pipes |= slots_[result.id].pipes;
    slots_[result.id].tiles.clear();
  }

  /// Double buffering: a slot that two pipes use is not lent to the other trip, or at least not to
  /// the next such slot.
  void keep_apart(const PerBuffer<Doubling>& doubling) {
    PerBuffer<TileInfo*> previous = {};
    for (const Slot& slot : slots_) {
      const auto loop = std::ranges::lower_bound(paired_loops_, slot.last(), {}, &LoopSpan::last);
      if (slot.pipes.count() < 2 || loop == paired_loops_.end() || slot.first() < loop->first)
        continue;
      const Space space = slot.head().space;
      if (doubling[space] == Doubling::All) {
        slot.tiles.front()->first = loop->first;
        slot.tiles.back()->last = loop->last;
      } else if (doubling[space] == Doubling::Successive) {
        TileInfo* before = std::exchange(previous[space], slot.tiles.back());
        if (before != nullptr && before->first >= loop->first)
          before->last = std::max(before->last, slot.first());
      }
    }
  }

  /// Largest first, each at the lowest address that is free for its whole life. Every size is a
  /// multiple of its buffer's alignment, and so every address is.
  void place() {
    std::ranges::sort(slots_, {},
                      [](const Slot& slot) { return std::pair{-slot.head().bytes, &slot.head()}; });
    std::map<Space, Occupancy> buffers;
    for (const Slot& slot : slots_) {
      Occupancy& buffer = buffers.try_emplace(slot.head().space, count_).first->second;
      const std::int64_t address = buffer.take({slot.first(), slot.last()}, slot.head().bytes);
      for (TileInfo* tile : slot.tiles) tile->address = address;
    }
  }

  Stream& stream_;
  std::vector<Slot> slots_;
  std::vector<Slot*> slot_of_;
  std::deque<LoopSpan> loops_;
  std::vector<const LoopSpan*> open_loops_;
  std::vector<LoopSpan>
      paired_loops_;  ///< They are innermost, so each ends before the next begins.
  /// Per tile, the outermost loop that holds its last use and not its first.
  std::vector<const LoopSpan*> entered_;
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
                              const PerBuffer<Doubling>& doubling) {
  Allocator{stream}.run(doubling);
  for (int buffer = 0; buffer < kBufferCount; ++buffer)
    if (const auto space = static_cast<Space>(buffer);
        peak_bytes(stream, space) > machine.buffers[space].bytes)
      return space;
  return std::nullopt;
}

}  // namespace pto::jit::sim
