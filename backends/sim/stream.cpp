#include "backends/sim/stream.hpp"

#include <filesystem>

#include <fmt/ranges.h>

namespace pto::jit::sim {
namespace {

std::string show(const Operand& operand, const Stream& stream) {
  switch (operand.kind) {
    case Operand::Kind::Immediate:
      return to_string(operand.dtype, load_element(operand.dtype, &operand.id));
    case Operand::Kind::Register: return fmt::format("r{}", operand.id);
    case Operand::Kind::LaunchWord:
      return stream.signature->word_name(static_cast<int>(operand.id));
    case Operand::Kind::CoreIndex: return "core";
    case Operand::Kind::CoreCount: return "cores";
    default:
      return fmt::format("{}@{:#x} {}[{}, {}]{}", label(operand.space), operand.address,
                         name_of(operand.dtype), operand.size.rows, operand.size.cols,
                         operand.sharers > 1 ? fmt::format("/{}", operand.sharers) : "");
  }
}

std::string show(const std::vector<Operand>& operands, const Stream& stream) {
  std::vector<std::string> parts;
  parts.reserve(operands.size());
  for (const Operand& operand : operands) parts.push_back(show(operand, stream));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string show(const Instruction& instruction, const Stream& stream) {
  std::string text = instruction.name;
  if (is_flag(instruction)) {
    const Flag& flag = instruction.flag;
    return fmt::format("{} {} -> {}, {}", text, label(flag.from), label(flag.to), flag.id);
  }
  if (!instruction.outputs.empty()) text = show(instruction.outputs, stream) + " = " + text;
  if (instruction.tensor >= 0) text += fmt::format(" @{}", instruction.tensor);
  if (!instruction.text.empty()) text += fmt::format(" {:?}", instruction.text);
  if (!instruction.inputs.empty()) text += " " + show(instruction.inputs, stream);
  if (const Site& site = instruction.site; site.file != nullptr)
    text +=
        fmt::format("  # {}:{}", std::filesystem::path{site.file}.filename().string(), site.line);
  return text;
}

void list(const Block& block, const Stream& stream, int indent, int& position, std::string& text) {
  for (const Instruction& instruction : block) {
    const std::string number = is_flag(instruction) ? "" : std::to_string(position++);
    text += fmt::format("{:>4} {:<10}{:{}}{}\n", number, label(instruction.pipe), "", indent,
                        show(instruction, stream));
    for (const Block& inner : instruction.blocks) {
      if (&inner != instruction.blocks.data() && !inner.empty())
        text += fmt::format("{:{}}else\n", "", indent + 15);
      list(inner, stream, indent + 2, position, text);
    }
  }
}

}  // namespace

std::int64_t padded_bytes(const Operand& tile, const Machine& machine) {
  const Buffer& buffer = machine.buffers[tile.space];
  return round_up(round_up(tile.rows_per_core(), buffer.row_multiple) * tile.pitch,
                  buffer.alignment);
}

int Flag::channel() const {
  const bool crosses_cores = from != Pipe::S && to != Pipe::S && is_on_cube(from) != is_on_cube(to);
  if (crosses_cores) return kChannelCount - (is_on_cube(from) ? 1 : 2);
  return (static_cast<int>(from) * kPipeCount) + static_cast<int>(to);
}

void list_accesses(const Instruction& instruction, std::vector<Access>& accesses) {
  if (instruction.opcode == Opcode::Reserve) return;
  const auto add = [&](const Operand& operand, bool writes) {
    if (operand.is_tile())
      accesses.push_back({static_cast<int>(operand.space), operand.address, operand.end(), writes,
                          instruction.pipe});
  };
  for (const Operand& input : instruction.inputs) add(input, false);
  for (const Operand& output : instruction.outputs) add(output, true);
  if (instruction.tensor >= 0)
    accesses.push_back({kBufferCount + instruction.tensor, 0, 1, instruction.opcode != Opcode::Load,
                        instruction.pipe});
  for (const Block& block : instruction.blocks)
    for (const Instruction& inner : block) list_accesses(inner, accesses);
}

std::string listing(const Stream& stream) {
  std::string text;
  int position = 0;
  list(stream.body, stream, 0, position, text);
  return text;
}

}  // namespace pto::jit::sim
