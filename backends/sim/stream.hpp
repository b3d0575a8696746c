// The instruction stream that every core runs: work for the pipes on byte addresses, flags between
// the pipes, and the scalar code, loops and branches around them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backends/sim/machine.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit::sim {

using Counts = PerAxis<std::int64_t>;

/// An axis of extent 1 broadcasts, so a scalar can stand wherever a tile is read.
struct Operand {
  enum class Kind : std::uint8_t { Immediate, Register, LaunchWord, CoreIndex, CoreCount, Tile };

  Kind kind = Kind::Immediate;
  DType dtype = DType::INT64;
  std::int64_t id = 0;  ///< An immediate's bits, or which register, word or tile.
  Space space = Space::Vec;
  Counts size = {1, 1};
  std::int64_t pitch = 0;  ///< Bytes from one row to the next.
  std::int64_t address = 0;
  int sharers = 1;  ///< How many vector cores its rows are dealt to. Each has them at `address`.

  [[nodiscard]] bool is_tile() const { return kind == Kind::Tile; }
  [[nodiscard]] std::int64_t row_bytes() const { return size.cols * bytes_of(dtype); }
  [[nodiscard]] std::int64_t rows_per_core() const { return ceil_div(size.rows, sharers); }
  [[nodiscard]] std::int64_t end() const { return address + (rows_per_core() * pitch); }
};

/// What a tile takes of one core's buffer.
std::int64_t padded_bytes(const Operand& tile, const Machine& machine);

// Inputs, by opcode. A window is (first row, end row, first column, end column).
enum class Opcode : std::uint8_t {
  Elementwise,  ///< As for `op`.
  Copy,         ///< (x): within a buffer, or to or from a register.
  Move,         ///< (x): from one buffer to another.
  Iota,         ///< (), along `axis`.
  Pad,          ///< (window, fill, x)
  Reduce,       ///< (x), by `op` along `axis`. A second output is the scratch.
  MatMul,       ///< (start, left, right, depth)
  Load,         ///< (window, fill, offset, row stride, column stride), of `tensor`.
  Store,        ///< (window, x, offset, row stride, column stride), of `tensor`.
  Atomic,       ///< As Store, by `op`. In all three the offset may be a tile in Vec.
  Gather,       ///< (window, x, offset, row stride, column stride, row length): a Load from x.
  Scatter,      ///< As Gather, but a Store of x into part of the output.
  Sort,         ///< (x, count, run): sorts runs among each row's first `count`, into pairs.
  Unzip,        ///< (pairs), into their values and their columns.
  Check,        ///< (condition, values shown in `text`...)
  Print,        ///< (is muted, [number]), after `text`.
  Reserve,      ///< Does nothing, but its output holds its place from here on.
  SetFlag,      ///< Raises `flag` when the earlier work of its pipe is done.
  WaitFlag,     ///< Holds back the later work of its pipe until `flag` is raised, and lowers it.
  Loop,         ///< (start, stop, step), with the counter as output.
  Branch,       ///< (condition), with two blocks.
};

// The inputs of a transfer start as the operands of an access in the IR do.
inline constexpr int kRowLength = 8;
inline constexpr int kDepth = 3;  ///< Of a MatMul.

struct Flag {
  Pipe from = Pipe::S;
  Pipe to = Pipe::S;
  int id = 0;
  int dependence = 0;  ///< Shared by the sets and waits that belong together.

  /// Flags of one channel share its ids. Each pair of pipes on a core has a channel, but the cube
  /// and vector cores have only one in each direction.
  [[nodiscard]] int channel() const;
};
inline constexpr int kChannelCount = (kPipeCount * kPipeCount) + 2;

struct Instruction;
using Block = std::vector<Instruction>;

struct Instruction {
  Opcode opcode = Opcode::Reserve;
  std::string name = {};  ///< Also the key of a vector instruction's cost.
  Pipe pipe = Pipe::S;
  std::vector<Operand> outputs = {};
  std::vector<Operand> inputs = {};
  Op op = Op::Add;
  Axis axis = Axis::Cols;
  int tensor = -1;
  std::string text = {};
  Flag flag = {};
  bool holds_two_trips = false;  ///< Of a Loop: the two may overlap if their tiles are apart.
  std::vector<Block> blocks = {};
  Site site = {};
};

inline bool is_flag(const Instruction& instruction) {
  return instruction.opcode == Opcode::SetFlag || instruction.opcode == Opcode::WaitFlag;
}

/// What a Load fills, or what a Store or Atomic writes.
inline const Operand& moved_by(const Instruction& transfer) {
  return transfer.opcode == Opcode::Load ? transfer.outputs[0] : transfer.inputs[kPayload];
}

/// A tile's storage. The allocator fills in its address and lifetime, which counts the instructions
/// other than flags.
struct TileInfo {
  Space space = Space::Vec;
  std::string name;
  Site site;
  std::int64_t bytes = 0;
  bool is_authors_scratch = false;
  std::int64_t address = 0;
  int first = -1;
  int last = -1;
};

/// Its scratch tensors are DDR workspace, private to each core.
struct Stream : Declarations {
  Block body = {};
  std::vector<TileInfo> tiles = {};
  int register_count = 0;
  Operand busy_cores = {};  ///< How many cores have work, once one has run.
  bool uses_cube = false;
  /// How many vector cores run the vector work in step, beside each cube core.
  int vector_cores = 1;

  explicit Stream(Declarations declarations) : Declarations(std::move(declarations)) {}
};

/// Bytes of a buffer, or the whole of a tensor, that an instruction touches.
struct Access {
  int resource = 0;  ///< A Space, or kBufferCount plus a tensor.
  std::int64_t begin = 0;
  std::int64_t end = 0;
  bool writes = false;
  Pipe pipe = Pipe::S;

  /// Whether only a flag can order the two.
  [[nodiscard]] bool races_with(const Access& other) const {
    return resource == other.resource && pipe != other.pipe && (writes || other.writes) &&
           begin < other.end && other.begin < end;
  }
  friend auto operator<=>(const Access&, const Access&) = default;
};

/// Appends what `instruction` and its blocks touch.
void list_accesses(const Instruction& instruction, std::vector<Access>& accesses);

/// Visits every instruction in order, each before those in its blocks.
template <class BlockType, class Visit>
void for_each_instruction(BlockType& block, const Visit& visit) {
  for (auto& instruction : block) {
    visit(instruction);
    for (auto& inner : instruction.blocks) for_each_instruction(inner, visit);
  }
}

/// Visits an instruction's inputs, and then its outputs.
template <class InstructionType, class Visit>
void for_each_operand(InstructionType& instruction, const Visit& visit) {
  for (auto* operands : {&instruction.inputs, &instruction.outputs})
    for (auto& operand : *operands) visit(operand);
}

/// The stream as text, one instruction a line.
std::string listing(const Stream& stream);

}  // namespace pto::jit::sim
