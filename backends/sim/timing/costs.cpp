#include "backends/sim/timing/costs.hpp"

#include <algorithm>
#include <cmath>

namespace pto::jit::sim {
namespace {

constexpr std::int64_t kFractalRows = 16;
constexpr std::int64_t kFractalRowBytes = 32;

/// The operand that sets the pace: the one with the most bytes, of those that are gone through.
const Operand& widest(const Instruction& instruction) {
  if (instruction.opcode == Opcode::Scatter) return instruction.inputs[kPayload];
  const Operand* found = instruction.outputs.data();
  if (instruction.opcode == Opcode::Gather || instruction.opcode == Opcode::Unzip) return *found;
  for (const Operand& input : instruction.inputs)
    if (input.end() - input.address > found->end() - found->address) found = &input;
  return *found;
}

/// `sharers` cores take equal parts, each on a pipe of its own.
double transfer_cycles(const std::pair<Space, Space>& ends, std::int64_t bytes, std::int64_t starts,
                       int sharers, const Machine& machine) {
  const double rate = machine.path(ends.first, ends.second)->bytes_per_cycle * sharers;
  return (machine.transfer_startup_cycles * static_cast<double>(ceil_div(starts, sharers))) +
         std::floor(static_cast<double>(bytes) / rate);
}

Cost tensor_cost(const Instruction& instruction, const Workload& work, const Machine& machine) {
  const Operand& tile = moved_by(instruction);
  if (!tile.is_tile()) return {machine.scalar_tensor_cycles};
  const auto ends = instruction.opcode == Opcode::Load ? std::pair{Space::DDR, tile.space}
                                                       : std::pair{tile.space, Space::DDR};
  const std::int64_t elements = work.bytes / bytes_of(tile.dtype);
  const bool is_gather =
      work.is_strided || (instruction.inputs[kOffset].is_tile() && work.pieces == elements);
  const double cycles =
      is_gather ? transfer_cycles(ends, elements * machine.gather_bytes, 1, tile.sharers, machine)
                : transfer_cycles(ends, work.bytes, work.pieces, tile.sharers, machine);
  return {cycles, 0, ends, work.bytes};
}

Cost move_cost(const Operand& from, const Operand& to, const Machine& machine) {
  const std::pair ends{from.space, to.space};
  const std::int64_t bytes = to.size.rows * to.row_bytes();
  return {transfer_cycles(ends, bytes, 1, from.sharers, machine), 0, ends, bytes};
}

Cost vector_cost(const Instruction& instruction, const Machine& machine) {
  const VectorCost& cost = machine.vector_cost(instruction.name);
  const Operand& tile = widest(instruction);
  const std::int64_t repeats = ceil_div(tile.end() - tile.address, machine.repeat_bytes);
  const std::int64_t rows = tile.size.cols > 1 ? tile.rows_per_core() : 1;
  return {
      (cost.per_repeat * static_cast<double>(repeats)) + (cost.per_row * static_cast<double>(rows)),
      cost.startup};
}

double cube_cycles(const Instruction& instruction, std::int64_t depth, const Machine& machine) {
  if (instruction.opcode != Opcode::MatMul) return machine.cube_startup_cycles;
  const Counts& size = instruction.outputs[0].size;
  const DType dtype = instruction.inputs[1].dtype;
  const std::int64_t fractals = ceil_div(size.rows, kFractalRows) *
                                ceil_div(size.cols, kFractalRows) *
                                ceil_div(depth * bytes_of(dtype), kFractalRowBytes);
  return machine.cube_startup_cycles +
         (machine.cube_cycles_per_fractal.at(dtype) * static_cast<double>(fractals));
}

}  // namespace

Cost cost_of(const Instruction& instruction, const Workload& work, const Machine& machine) {
  if (is_flag(instruction)) return {machine.flag_cycles};
  if (instruction.tensor >= 0) return tensor_cost(instruction, work, machine);
  if (instruction.outputs.empty()) return {machine.scalar_cycles};
  if (instruction.pipe == Pipe::M) return {cube_cycles(instruction, work.depth, machine)};
  if (instruction.pipe == Pipe::S) {
    const Operand& tile = widest(instruction);
    return {machine.scalar_cycles * static_cast<double>(tile.rows_per_core() * tile.size.cols)};
  }
  const Operand& result = instruction.outputs[0];
  if (instruction.opcode == Opcode::Move) return move_cost(instruction.inputs[0], result, machine);
  if (instruction.pipe == Pipe::V) return vector_cost(instruction, machine);
  return move_cost(instruction.inputs[kPayload], result, machine);
}

}  // namespace pto::jit::sim
