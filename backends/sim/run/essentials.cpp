#include "backends/sim/run/essentials.hpp"

namespace pto::jit::sim {

bool affects_timing(const Instruction& instruction, std::size_t input) {
  switch (instruction.opcode) {
    case Opcode::Loop:
    case Opcode::Branch:
    case Opcode::Check: return true;
    case Opcode::MatMul: return input == kDepth;
    default: return instruction.tensor >= 0 && input != kPayload;
  }
}

std::size_t Essentials::number_of(const Operand& storage) const {
  return (storage.is_tile() ? first_tile_ : 0) + storage.id;
}

template <class Visit>
void Essentials::for_each_result(const Instruction& instruction, const Visit& visit) const {
  for (const Operand& output : instruction.outputs) visit(number_of(output));
  if (instruction.tensor >= 0 && instruction.opcode != Opcode::Load)
    visit(first_tensor_ + instruction.tensor);
}

Essentials::Essentials(const Stream& stream)
    : first_tile_(stream.register_count),
      first_tensor_(first_tile_ + stream.tiles.size()),
      is_needed_(first_tensor_ + stream.tensors.size()) {
  std::vector<std::size_t> pending;
  const auto need = [&](const Operand& operand) {
    if (operand.is_tile() || operand.kind == Operand::Kind::Register)
      pending.push_back(number_of(operand));
  };
  std::vector<std::vector<const Instruction*>> writers(is_needed_.size());
  for_each_instruction(stream.body, [&](const Instruction& instruction) {
    for_each_result(instruction,
                    [&](std::size_t result) { writers[result].push_back(&instruction); });
    for (std::size_t input = 0; input < instruction.inputs.size(); ++input)
      if (affects_timing(instruction, input)) need(instruction.inputs[input]);
  });
  need(stream.busy_cores);

  while (!pending.empty()) {
    const std::size_t needed = pending.back();
    pending.pop_back();
    if (is_needed_[needed]) continue;
    is_needed_[needed] = true;
    for (const Instruction* writer : writers[needed]) {
      for (const Operand& input : writer->inputs) need(input);
      if (writer->opcode == Opcode::Load) pending.push_back(first_tensor_ + writer->tensor);
    }
  }
}

bool Essentials::includes(const Instruction& instruction) const {
  bool is_needed = instruction.opcode == Opcode::Check;
  for_each_result(instruction, [&](std::size_t result) { is_needed |= is_needed_[result]; });
  return is_needed;
}

}  // namespace pto::jit::sim
