// From a traced program to an instruction stream. compile.cpp has the order of the steps, and each
// has a file of its name.
#pragma once

#include <map>
#include <optional>

#include "backends/sim/stream.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit::sim {

/// The most elements of a named extent that one tile holds.
inline constexpr std::int64_t kLongestChunk = 8192;

/// `traced` is specialised. Throws an Error if the machine cannot run it.
Stream compile(const Program& traced, const Machine& machine, const KernelOptions& options,
               const Observer& observer = {});

/// For each named extent that some tile has, how many of its elements a tile holds at once.
using Chunks = std::map<int, std::int64_t>;

/// The longest chunks that could be of use.
Chunks whole_extents(const Program& program);

/// Leaves only tiles of fixed shape. `program` is lowered and out of SSA form.
Program stream_named_extents(const Program& program, const Chunks& chunks);

/// With `pairs_trips`, the innermost loops that move tiles run two trips at a time.
Stream select_instructions(const Program& program, const Machine& machine, bool pairs_trips);

/// Gives each tile an address, and returns the first buffer that is too small for them. In the
/// `doubled` buffers, paired trips keep apart the tiles that pass between pipes.
std::optional<Space> allocate(Stream& stream, const Machine& machine,
                              const PerBuffer<bool>& doubled);

/// The end of the highest tile.
std::int64_t peak_bytes(const Stream& stream, Space space);

/// Tells the author what fills `space`, and what would help.
[[noreturn]] void report_overflow(const Stream& stream, const Machine& machine, Space space);

void insert_flags(Stream& stream, const Machine& machine);
void prune_flags(Stream& stream);
/// Removes every set and wait of one dependence.
void remove_flag(Block& block, int dependence);

}  // namespace pto::jit::sim
