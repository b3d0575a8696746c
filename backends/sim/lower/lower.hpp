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

enum class Approach : std::uint8_t {
  Fast,
  /// Takes the least room in Vec: elements change places by way of DDR, and no sums are merged.
  Frugal,
};

/// For each named extent that some tile has, how many of its elements a tile holds at once.
using Chunks = std::map<int, std::int64_t>;

/// The longest chunks that could be of use.
Chunks whole_extents(const Program& program);

/// Whether the core's own instructions would do a traced Sort, if its rows fitted.
bool suits_core_sort(Value sort);

/// Finds the first few of a long row by a loop of short Sorts.
Program stream_top_k(const Program& traced);

/// Puts each Sort between scratch tensors, where sweeps can feed it and read it.
Program isolate_sorts(const Program& lowered);

/// Computes in INT32 the INT64 tiles that provably fit it.
Program narrow_indices(const Program& lowered);

/// Leaves only tiles of fixed shape, out of SSA form.
Program stream_named_extents(const Program& lowered, const Chunks& chunks, Approach approach);

/// Turns each scratch tensor that is not streamed into a tile, and its accesses into Gathers,
/// Scatters and Sorts. Nothing if a sort is streamed.
std::optional<Program> keep_on_chip(const Program& fixed, const Chunks& chunks);

/// The rows of a tile that holds a named extent are longer than those that offsets count in. The
/// `index` of a Gather or Scatter then says which extent it is, and is otherwise zero.
inline int index_for_rows_of(Size length) { return length.dim + 1; }
inline Size row_length_for(Value access, Value tile) {
  return access->index() > 0 ? Size::named(access->index() - 1) : tile->shape().cols;
}

/// With `pairs_trips`, the innermost loops that move tiles run two trips at a time.
Stream select_instructions(const Program& program, const Machine& machine, bool pairs_trips);

/// Deals the rows of tiles in Vec to both vector cores beside a cube core, unless they are mixed.
void share_vector_work(Stream& stream, const Machine& machine);

/// Which of the tiles that pass between pipes a pair of trips keeps apart, in one buffer.
enum class Doubling : std::uint8_t { None, Successive, All };

/// Gives each tile an address, and returns the first buffer that is too small for them.
std::optional<Space> allocate(Stream& stream, const Machine& machine,
                              const PerBuffer<Doubling>& doubling);

/// The end of the highest tile.
std::int64_t peak_bytes(const Stream& stream, Space space);

/// Tells the author what fills `space`, and what would help.
[[noreturn]] void report_overflow(const Stream& stream, const Machine& machine, Space space);

void insert_flags(Stream& stream, const Machine& machine);
void prune_flags(Stream& stream);
/// Removes every set and wait of one dependence.
void remove_flag(Block& block, int dependence);

}  // namespace pto::jit::sim
