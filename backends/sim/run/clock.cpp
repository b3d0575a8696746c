#include "backends/sim/run/clock.hpp"

#include <algorithm>
#include <cmath>

namespace pto::jit::sim {
namespace {

constexpr std::int64_t kFractalRows = 16;
constexpr std::int64_t kFractalRowBytes = 32;

/// The operand with the most bytes, which sets the pace.
const Operand& widest(const Instruction& instruction) {
  const Operand* found = instruction.outputs.data();
  for (const Operand& input : instruction.inputs)
    if (input.end() - input.address > found->end() - found->address) found = &input;
  return *found;
}

}  // namespace

double Clock::transfer_cycles(Space from, Space to, std::int64_t bytes) const {
  return std::floor(static_cast<double>(bytes) / machine_.path(from, to)->bytes_per_cycle);
}

double Clock::vector_cycles(const Instruction& instruction, bool is_back_to_back) const {
  const VectorCost& cost = machine_.vector_cost(instruction.name);
  const Operand& tile = widest(instruction);
  const std::int64_t repeats = ceil_div(tile.end() - tile.address, machine_.repeat_bytes);
  const std::int64_t rows = tile.size.cols > 1 ? tile.size.rows : 1;
  return (is_back_to_back ? 0 : cost.startup) + (cost.per_repeat * static_cast<double>(repeats)) +
         (cost.per_row * static_cast<double>(rows));
}

double Clock::cube_cycles(const Instruction& instruction, std::int64_t depth) const {
  if (instruction.opcode != Opcode::MatMul) return machine_.cube_startup_cycles;
  const Counts& size = instruction.outputs[0].size;
  const DType dtype = instruction.inputs[1].dtype;
  const std::int64_t fractals = ceil_div(size.rows, kFractalRows) *
                                ceil_div(size.cols, kFractalRows) *
                                ceil_div(depth * bytes_of(dtype), kFractalRowBytes);
  return machine_.cube_startup_cycles +
         (machine_.cube_cycles_per_fractal.at(dtype) * static_cast<double>(fractals));
}

double Clock::cycles_of(const Instruction& instruction, const Workload& work,
                        bool is_back_to_back) {
  if (instruction.tensor >= 0) {
    const bool loads = instruction.opcode == Opcode::Load;
    const Operand& tile = loads ? instruction.outputs[0] : instruction.inputs[kPayload];
    if (!tile.is_tile()) return machine_.scalar_tensor_cycles;
    const auto [from, to] =
        loads ? std::pair{Space::DDR, tile.space} : std::pair{tile.space, Space::DDR};
    activity_.bytes[{from, to}] += work.bytes;
    const std::int64_t gathered = work.bytes / bytes_of(tile.dtype) * machine_.gather_bytes;
    return transfer_cycles(from, to, work.is_gather ? gathered : work.bytes);
  }
  if (instruction.outputs.empty()) return machine_.scalar_cycles;
  const Operand& result = instruction.outputs[0];
  if (instruction.opcode == Opcode::Move) {
    const std::int64_t bytes = result.size.rows * result.row_bytes();
    activity_.bytes[{instruction.inputs[0].space, result.space}] += bytes;
    return transfer_cycles(instruction.inputs[0].space, result.space, bytes);
  }
  if (instruction.pipe == Pipe::V) return vector_cycles(instruction, is_back_to_back);
  if (instruction.pipe == Pipe::M) return cube_cycles(instruction, work.depth);
  const Counts& size = widest(instruction).size;
  return machine_.scalar_cycles * static_cast<double>(size.rows * size.cols);
}

void Clock::run(const Instruction& instruction, const Workload& work) {
  const Pipe pipe = instruction.pipe;
  const double start = ready(pipe);
  const double cycles = cycles_of(instruction, work, start == vector_run_end_);
  free_[pipe] = start + cycles;
  if (pipe == Pipe::V) vector_run_end_ = free_[pipe];
  activity_.busy[pipe] += cycles;

  // Arithmetic on registers would bury the timeline in one-cycle slivers.
  const bool is_notable = pipe != Pipe::S || cycles > machine_.scalar_cycles;
  const Site& site = instruction.site;
  if (activity_.keeps_events && is_notable)
    activity_.events.push_back({core_,
                                std::string{label(pipe)},
                                instruction.name,
                                start,
                                cycles,
                                {site.file != nullptr ? site.file : "", site.line}});
}

void Clock::set(const Flag& flag) {
  free_[flag.from] = ready(flag.from) + machine_.flag_cycles;
  raised_at_[{flag.channel(), flag.id}] = free_[flag.from];
}

void Clock::wait(const Flag& flag) {
  free_[flag.to] =
      std::max(ready(flag.to), raised_at_[{flag.channel(), flag.id}]) + machine_.flag_cycles;
}

void Clock::finish() {
  const double end = std::ranges::max(free_);
  activity_.cycles = std::max(activity_.cycles, end);
  activity_.core_cycles += end;
  ++activity_.cores;
}

}  // namespace pto::jit::sim
