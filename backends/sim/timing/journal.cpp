#include "backends/sim/timing/journal.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>

namespace pto::jit::sim {

std::size_t Journal::StepHash::operator()(const Step& step) const {
  constexpr std::size_t kMultiplier = 1000003;
  std::size_t hash = std::hash<const Instruction*>{}(step.instruction);
  for (const std::int64_t part :
       {static_cast<std::int64_t>(step.scalar_cycles), step.work.bytes, step.work.depth})
    hash = (hash * kMultiplier) + part;
  return hash;
}

Journal::Journal(const Stream& stream, const Machine& machine, const std::int64_t* words)
    : stream_(stream), machine_(machine), words_(words) {}

void Journal::start_core() { cores_.emplace_back(); }

/// The host's addresses would make each run's timing differ, so every tensor gets one of its own,
/// with room on both sides. Arguments that start at the same byte share theirs.
std::uint64_t Journal::start_of(int tensor) const {
  constexpr int kBitsPerTensor = 40;
  std::uint64_t number = (cores_.size() * stream_.tensors.size()) + tensor;
  if (!stream_.is_scratch(tensor)) {
    const std::vector<Parameter>& all = stream_.signature->parameters;
    const auto starts_there = [&](const Parameter& other) {
      return other.is_tensor() && words_[other.word] == words_[all[tensor].word];
    };
    number = std::ranges::find_if(all, starts_there) - all.begin();
  }
  return (number + 1) << kBitsPerTensor;
}

void Journal::touch(int tensor, std::uint64_t offset, Counts size, Counts step, int element_bytes) {
  const std::int64_t elements = size.rows * size.cols;
  next_.work.bytes += elements * element_bytes;
  ++next_.work.pieces;
  next_.work.is_strided |= elements > 1 && step.rows != element_bytes && step.cols != element_bytes;
  if (elements == 0) return;

  std::uint64_t first = start_of(tensor) + offset;
  for (const Axis axis : kAxes) {
    if (size[axis] == 1 || step[axis] == 0) {
      size[axis] = 1;
      step[axis] = 0;
    }
    if (step[axis] < 0) first += (size[axis] - 1) * step[axis];
    step[axis] = std::abs(step[axis]);
  }
  const Axis inner = step.rows < step.cols ? Axis::Rows : Axis::Cols;
  const Axis outer = other(inner);
  const auto add = [&](const Footprint& footprint) {
    cores_.back().footprints.push_back(footprint);
    ++next_.footprints;
  };
  const auto count = [](std::int64_t value) { return static_cast<std::int32_t>(value); };
  if (step[outer] == element_bytes && size[inner] == 1) {
    add({first, 0, 1, count(size[outer] * element_bytes)});
  } else if (step[inner] <= element_bytes) {
    add({first, step[outer], count(size[outer]), count(size[inner] * element_bytes)});
  } else {
    for (std::int64_t line = 0; line < size[outer]; ++line)
      add({first + (line * step[outer]), step[inner], count(size[inner]), element_bytes});
  }
}

void Journal::add(const Instruction& instruction, std::int64_t depth) {
  Core& core = cores_.back();
  // Arithmetic on registers would bury a timeline in one-cycle slivers.
  if (instruction.pipe == Pipe::S && !is_flag(instruction)) {
    if (const double cycles = cost_of(instruction, {}, machine_).cycles;
        cycles <= machine_.scalar_cycles) {
      core.last_scalar_cycles += cycles;
      return;
    }
  }
  Step step = std::exchange(next_, {});
  step.instruction = &instruction;
  step.scalar_cycles = std::exchange(core.last_scalar_cycles, 0);
  step.work.depth = depth;
  const auto [numbered, is_new] = numbers_.try_emplace(step, steps_.size());
  if (is_new) steps_.emplace_back(step, cost_of(instruction, step.work, machine_));
  core.steps.push_back(numbered->second);
}

}  // namespace pto::jit::sim
