// Two vector cores stand beside each cube core. They run the same instructions, each on its own
// half of a tile's rows and in its own Vec. They cannot pass rows to one another, so tiles that are
// linked to any work across rows stay whole.
#include <algorithm>

#include <boost/pending/disjoint_sets.hpp>

#include "backends/sim/lower/lower.hpp"

namespace pto::jit::sim {
namespace {

constexpr int kVectorCoresPerCube = 2;

bool has_rows_in_vec(const Operand& operand) {
  return operand.is_tile() && operand.space == Space::Vec && operand.size.rows > 1;
}

bool mixes_rows(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::Gather:
    case Opcode::Scatter: return true;
    // The two halves of a single total meet in the scalar unit.
    case Opcode::Reduce:
      return instruction.axis == Axis::Rows && instruction.inputs[0].size.cols > 1;
    case Opcode::Move: return false;
    default: return is_on_cube(instruction.pipe);
  }
}

}  // namespace

void share_vector_work(Stream& stream, const Machine& machine) {
  if (!stream.uses_cube || machine.vector_cores < kVectorCoresPerCube * machine.cube_cores) return;
  const std::size_t whole = stream.tiles.size();
  boost::disjoint_sets_with_storage<> linked(whole + 1);
  for_each_instruction(stream.body, [&](const Instruction& instruction) {
    std::optional<std::size_t> first;
    if (mixes_rows(instruction)) first = whole;
    for_each_operand(instruction, [&](const Operand& operand) {
      if (!has_rows_in_vec(operand)) return;
      const auto tile = static_cast<std::size_t>(operand.id);
      if (!first) first = tile;
      linked.union_set(*first, tile);
    });
  });

  // An author's scratch may be used with several shapes.
  std::map<std::int64_t, std::int64_t> bytes;
  for_each_instruction(stream.body, [&](Instruction& instruction) {
    for_each_operand(instruction, [&](Operand& operand) {
      if (!operand.is_tile() || instruction.opcode == Opcode::Reserve) return;
      if (has_rows_in_vec(operand) &&
          linked.find_set(static_cast<std::size_t>(operand.id)) != linked.find_set(whole))
        stream.vector_cores = operand.sharers = kVectorCoresPerCube;
      bytes[operand.id] = std::max(bytes[operand.id], padded_bytes(operand, machine));
    });
  });
  for (const auto& [tile, size] : bytes) stream.tiles[tile].bytes = size;
}

}  // namespace pto::jit::sim
