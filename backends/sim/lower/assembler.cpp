#include "backends/sim/lower/assembler.hpp"

#include <algorithm>

#include <fmt/ranges.h>

namespace pto::jit::sim {

Operand immediate(std::int64_t value, DType dtype) {
  return {Operand::Kind::Immediate, dtype, value};
}

Assembler::Assembler(const Declarations& declarations, const Machine& machine)
    : machine_(machine), stream_(declarations) {}

Operand Assembler::new_register(DType dtype) {
  return {Operand::Kind::Register, dtype, stream_.register_count++};
}

Operand Assembler::laid_out(DType dtype, const Counts& size, Space space) const {
  if (dtype == DType::FP64)
    fail("{} has no FP64 tiles, and this one is [{}, {}]; use FP32, or another device",
         machine_.name, size.rows, size.cols);
  Operand tile{Operand::Kind::Tile, dtype, std::ssize(stream_.tiles), space, size};
  // The vector unit keeps a column densely, as it does a row.
  const bool is_dense = space == Space::Vec && size.cols == 1;
  tile.pitch = round_up(tile.row_bytes(), is_dense ? 1 : machine_.buffers[space].row_bytes);
  return tile;
}

Operand Assembler::new_tile(DType dtype, const Counts& size, Space space, std::string_view name) {
  const Operand tile = laid_out(dtype, size, space);
  stream_.tiles.push_back(
      {space, fmt::format("{} {} [{}, {}]", name, name_of(dtype), size.rows, size.cols), site_,
       padded_bytes(tile, machine_)});
  return tile;
}

Operand Assembler::reserve_scratch() {
  const Operand reserved = laid_out(DType::UINT8, {1, 1}, Space::Vec);
  stream_.tiles.push_back({Space::Vec, "scratch", site_, 0, true});
  add({.opcode = Opcode::Reserve, .name = "reserve", .outputs = {reserved}});
  return reserved;
}

Operand Assembler::scratch_within(const Operand& reserved, const Operand& like) {
  Operand scratch = laid_out(like.dtype, like.size, Space::Vec);
  scratch.id = reserved.id;
  TileInfo& storage = stream_.tiles[reserved.id];
  storage.bytes = std::max(storage.bytes, padded_bytes(scratch, machine_));
  return scratch;
}

void Assembler::add(Instruction instruction) {
  instruction.site = site_;
  stream_.uses_cube |= is_on_cube(instruction.pipe);
  open_.push_back(std::move(instruction));
}

void Assembler::compute(Instruction instruction) {
  const auto is_too_wide = [&](const Operand& operand) {
    return operand.is_tile() && bytes_of(operand.dtype) > 4 &&
           !machine_.has_vector_type(operand.dtype);
  };
  const Operand& result = instruction.outputs[0];
  if (result.is_tile() && !is_too_wide(result) &&
      std::ranges::none_of(instruction.inputs, is_too_wide))
    instruction.pipe = Pipe::V;
  add(std::move(instruction));
}

Operand Assembler::scalar(Op op, const Operand& a, const Operand& b) {
  const bool compares = info(op).yields == detail::Yields::Boolean;
  const Operand result = new_register(compares ? DType::Bool : a.dtype);
  add({Opcode::Elementwise, info(op).name, Pipe::S, {result}, {a, b}, op});
  return result;
}

void Assembler::refuse_move(Space from, Space to) const {
  std::vector<std::string_view> reachable;
  for (const Path& path : machine_.paths)
    if (path.from == from) reachable.push_back(label(path.to));
  fail("{} cannot move a tile from {} to {}; {}", machine_.name, label(from), label(to),
       reachable.empty() ? fmt::format("only the cube reads {}", label(from))
                         : fmt::format("from {} paths lead only to {}, so move it in steps",
                                       label(from), fmt::join(reachable, ", ")));
}

void Assembler::require_move(Space from, Space to) const {
  const bool relayed =
      machine_.path(from, Space::DDR) != nullptr && machine_.path(Space::DDR, to) != nullptr;
  if (from != to && machine_.path(from, to) == nullptr && !relayed) refuse_move(from, to);
}

Pipe Assembler::pipe_between(Space from, Space to) const {
  const Path* path = machine_.path(from, to);
  if (path == nullptr) refuse_move(from, to);
  return path->pipe;
}

void Assembler::transfer(Instruction instruction) {
  const bool loads = instruction.opcode == Opcode::Load;
  const Operand& tile = moved_by(instruction);
  if (tile.is_tile())
    instruction.pipe =
        loads ? pipe_between(Space::DDR, tile.space) : pipe_between(tile.space, Space::DDR);
  add(std::move(instruction));
}

void Assembler::relay(const Operand& to, const Operand& from) {
  const int workspace = static_cast<int>(stream_.tensors.size());
  stream_.tensors.push_back(
      {from.dtype, true, kAlignedBytes, {{from.size.rows}, {from.size.cols}}});
  const Operand zero = immediate(0);
  const Operand cols = immediate(from.size.cols);
  std::vector inputs = {zero,        immediate(from.size.rows), zero, cols, from, zero, cols,
                        immediate(1)};
  transfer({.opcode = Opcode::Store, .name = "store", .inputs = inputs, .tensor = workspace});
  inputs[kPayload] = immediate(0, to.dtype);
  transfer({.opcode = Opcode::Load,
            .name = "load",
            .outputs = {to},
            .inputs = inputs,
            .tensor = workspace});
}

void Assembler::copy(const Operand& to, Operand from) {
  if (to.space == from.space) {
    const bool expands_rows = from.size.rows > 1 && from.size.cols < to.size.cols;
    compute({Opcode::Copy, expands_rows ? "row_expand" : "copy", Pipe::S, {to}, {from}});
    return;
  }
  const std::vector<Space> route = machine_.route(from.space, to.space);
  if (route.empty()) refuse_move(from.space, to.space);
  bool through_ddr = false;
  for (const Space space : route) {
    if (space == Space::DDR) {
      through_ddr = true;
      continue;
    }
    const Operand next = space == to.space ? to : new_tile(to.dtype, to.size, space, "move");
    if (std::exchange(through_ddr, false))
      relay(next, from);
    else
      add({Opcode::Move, "move", pipe_between(from.space, space), {next}, {from}});
    from = next;
  }
}

Block Assembler::block(const std::function<void()>& fill) {
  const Site site = site_;
  Block outer = std::exchange(open_, {});
  fill();
  site_ = site;
  return std::exchange(open_, std::move(outer));
}

Stream Assembler::finish(const Operand& busy_cores) {
  stream_.body = std::move(open_);
  stream_.busy_cores = busy_cores;
  return std::move(stream_);
}

}  // namespace pto::jit::sim
