// Shares a kernel's tiles out between registers, shared memory and the workspace.
#include <algorithm>
#include <bit>
#include <ranges>

#include "backends/cuda/plan/layout.hpp"
#include "backends/cuda/plan/run_ahead.hpp"
#include "jit/ir/scan.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit::cuda {
namespace {

/// Rows in flight are what hides latency, and they are limited by on-chip memory. Keeping only this
/// many registers of a thread's row, and the rest in shared memory, fills both.
constexpr int kRowRegisters = 32;
/// A loop over rows hides latency by prefetching instead, and shared memory would only slow it.
constexpr int kLoopRegisters = 128;
/// Per thread. At 256 threads to a block, four blocks of these fit a multiprocessor.
constexpr int kClusterSharedWords = 52;
/// Left for the mailboxes of a cluster and for what the driver reserves.
constexpr std::int64_t kReservedSharedBytes = 8 << 10;

/// What device/scan.cuh passes through shared memory at once.
std::int64_t bytes_to_scan(const Layout& layout, Value scan) {
  if (layout.group_threads() <= kWarp) return 0;
  std::int64_t item_bytes = 0;
  for (const Value tile : tiles_of(scan))
    item_bytes = round_up(item_bytes, bytes_of(tile->dtype())) + bytes_of(tile->dtype());
  const bool is_wide =
      std::ranges::any_of(tiles_of(scan), [](Value tile) { return bytes_of(tile->dtype()) > 4; });
  const Line cols = layout.line(scan->shape(), Axis::Cols);
  const int items = scan->attributes.axis == Axis::Rows
                        ? cols.width * layout.group_threads()
                        : cols.slots * layout.group_threads() / kWarp;
  return round_up(round_up(item_bytes, is_wide ? 8 : 4) * items, kVectorBytes);
}

void size_exchanges(Layout& layout, const Program& program) {
  for (const Value sweep : find_all(program.body, Op::Sweep)) {
    std::int64_t state_bytes = 0;
    for (const Value node : sweep->regions[0].nodes) {
      if (node->op == Op::Reduce && node->attributes.axis == Axis::Rows) {
        const std::int64_t pack_bytes =
            std::int64_t{bytes_of(node->dtype())} * layout.line(sweep->shape(), Axis::Cols).width;
        // Of a warp's threads that have one column, only the first writes.
        const int writers = layout.group_threads() / std::max(kWarp / layout.threads.cols, 1);
        if (layout.group_threads() > kWarp && layout.threads.rows > 1)
          layout.exchange_bytes =
              std::max(layout.exchange_bytes, round_up(pack_bytes * writers, kVectorBytes));
      } else if (node->op == Op::Reduce || node->op == Op::ScaledSum ||
                 node->op == Op::RunningMax) {
        state_bytes = round_up(state_bytes, bytes_of(node->dtype())) + bytes_of(node->dtype());
      }
    }
    layout.state_bytes = std::max(layout.state_bytes, round_up(state_bytes, kVectorBytes));
  }
  for (const Value scan : find_all(program.body, Op::Scan))
    layout.exchange_bytes = std::max(layout.exchange_bytes, bytes_to_scan(layout, scan));
  if (layout.threads.cols > kWarp)
    layout.exchange_bytes =
        std::max(layout.exchange_bytes, layout.state_bytes * layout.group_threads() / kWarp);
  layout.shared_bytes = 2 * layout.exchange_bytes;
}

/// A group's blocks wait for one another, so more of them must be resident to keep memory busy.
/// Shared memory fills first, since registers also limit how many are. It does for a peeled row
/// too, whose packs arrive in one of two ways: merging those in a register waits for the load.
int row_registers(const Layout& layout, const Program& program, bool is_peeled) {
  if (layout.loops_over_rows && !is_peeled)
    return layout.blocks == 1 ? kLoopRegisters : kRowRegisters;
  if (layout.blocks == 1 && !is_peeled) return kRowRegisters;
  int wanted = 0;
  for (const Type& type : program.variables) {
    const Line cols = layout.line(type.shape, Axis::Cols);
    if (!type.shape.cols.is_one()) wanted += cols.slots * cols.width * bytes_of(type.dtype) / 4;
  }
  return std::clamp(wanted - kClusterSharedWords, 0, kRowRegisters);
}

void place_variables(Layout& layout, const Program& program, std::int64_t shared_limit) {
  const std::vector<std::vector<int>> neighbours = find_neighbours(program);
  std::vector<int> registers(program.variables.size());
  for (const Type& type : program.variables) {
    const std::size_t index = layout.variables.size();
    Placement& placement = layout.variables.emplace_back();
    if (layout.fragments.shared_factors.contains(static_cast<int>(index))) continue;
    if (layout.is_streamed(type.shape)) {
      placement.in_workspace = true;
      Type copies = type;
      for (const Axis axis : kAxes)
        if (type.shape[axis].is_one()) copies.shape[axis] = {layout.threads_along(axis)};
      layout.workspace.push_back(copies);
      continue;
    }
    const Line cols = layout.line(type.shape, Axis::Cols);
    const int pack_bytes = cols.width * bytes_of(type.dtype);
    if (layout.threads.rows > 1 || !type.shape.rows.is_one() || pack_bytes < kVectorBytes) continue;
    int registers_left = row_registers(layout, program, cols.peeled);
    for (const int neighbour : neighbours[index]) registers_left -= registers[neighbour];
    const int in_registers = std::clamp(registers_left / (pack_bytes / 4), 0, cols.slots);
    const std::int64_t slot_bytes = std::int64_t{pack_bytes} * layout.block_threads();
    placement.shared_slots = static_cast<int>(std::clamp<std::int64_t>(
        (shared_limit - layout.shared_bytes) / slot_bytes, 0, cols.slots - in_registers));
    placement.shared_offset = layout.shared_bytes;
    layout.shared_bytes += placement.shared_slots * slot_bytes;
    registers[index] = (cols.slots - placement.shared_slots) * pack_bytes / 4;
  }
}

/// For a tile that is read down its columns: the bit of an element's number at which the rows of
/// neighbouring threads start to differ. Zero if it cannot have, or needs, no swizzle.
int swizzle_of(const Layout& layout, const Program& program, int tensor) {
  constexpr std::int64_t kBankBytes = 128;
  const TensorInfo& scratch = program.tensors[tensor];
  const auto pitch = static_cast<std::uint64_t>(scratch.scratch_shape.cols.number);
  const std::int64_t bytes = bytes_of(scratch.dtype);
  bool can_swizzle = std::has_single_bit(pitch) &&
                     element_capacity(program, scratch.scratch_shape) * bytes % kBankBytes == 0;
  int shift = 0;
  walk(program.body, [&](Value node) {
    if ((!is_access(node->op) && node->op != Op::SortRows) || node->index() != tensor) return;
    can_swizzle &= node->op != Op::SortRows && !node->is_scalar() && !is_indexed(node);
    if (can_swizzle && is_constant(stride_of(node, Axis::Rows), 1) && !is_contiguous(node))
      shift = std::countr_zero(std::max<std::uint64_t>(
          pitch * layout.line(node->shape(), Axis::Cols).width, kBankBytes / bytes));
  });
  return can_swizzle && layout.fragments.warps == 0 ? shift : 0;
}

void place_scratch_tensors(Layout& layout, const Program& program, std::int64_t shared_limit) {
  for (int index = 0; index < std::ssize(program.tensors); ++index) {
    if (!program.is_scratch(index)) continue;
    const TensorInfo& tensor = program.tensors[index];
    const std::int64_t elements =
        std::min(element_capacity(program, tensor.scratch_shape), shared_limit);
    const std::int64_t bytes =
        round_up(elements * bytes_of(tensor.dtype), kVectorBytes) * layout.groups;
    const bool fits = layout.blocks == 1 && layout.shared_bytes + bytes < shared_limit;
    layout.scratch_tensors[index] = {.in_workspace = !fits,
                                     .shared_offset = layout.shared_bytes,
                                     .swizzle = fits ? swizzle_of(layout, program, index) : 0};
    if (fits)
      layout.shared_bytes += bytes;
    else
      layout.workspace.push_back({tensor.dtype, tensor.scratch_shape});
  }
}

int count_resident_blocks(const Layout& layout, const Target& target) {
  constexpr std::int64_t kDriverBytes = 1 << 10;
  // Each of these threads can have 64 registers.
  constexpr std::int64_t kMostThreads = 1024;
  const auto lines = std::views::values(layout.lines.cols);
  // A cluster that loops over rows waits at every one, so another should fit beside it. With more
  // than two slots a thread would spill for that.
  if (layout.link == Link::Cluster && layout.loops_over_rows &&
      std::ranges::all_of(lines, [](const Line& line) { return line.slots <= 2; }))
    return 2;
  // For a peeled row the assembler saves registers, or spends them, with no regard to how many
  // blocks shared memory admits.
  if (layout.blocks == 1 || layout.loops_over_rows || std::ranges::none_of(lines, &Line::peeled))
    return 0;
  const std::int64_t admitted = (target.shared_bytes + kDriverBytes) /
                                (layout.shared_bytes + (2 * layout.stage_bytes) + kDriverBytes);
  return admitted * layout.block_threads() <= kMostThreads ? static_cast<int>(admitted) : 0;
}

}  // namespace

std::vector<std::vector<int>> find_neighbours(const Program& planned) {
  const int count = static_cast<int>(planned.variables.size());
  std::vector<int> first_write(count, -1);
  std::vector<int> last_read(count, -1);
  int sweep = 0;
  walk(planned.body, [&](Value node) {
    if (node->op == Op::Sweep) ++sweep;
    if (node->op == Op::Get) last_read[node->index()] = sweep;
    if (node->op == Op::Set && first_write[node->index()] < 0) first_write[node->index()] = sweep;
  });
  std::vector<std::vector<int>> neighbours(count);
  for (int variable = 0; variable < count; ++variable)
    for (int earlier = 0; earlier < variable && first_write[variable] >= 0; ++earlier)
      if (first_write[earlier] >= 0 && last_read[earlier] > first_write[variable])
        neighbours[variable].push_back(earlier);
  return neighbours;
}

void place_tiles(Layout& layout, const Program& planned, const Target& target) {
  const std::int64_t shared_limit =
      std::max<std::int64_t>(target.shared_bytes - kReservedSharedBytes, 0);
  size_exchanges(layout, planned);
  place_variables(layout, planned, shared_limit);
  place_scratch_tensors(layout, planned, shared_limit);
  stage_loads(layout, planned, shared_limit);
  layout.resident_blocks = count_resident_blocks(layout, target);
}

}  // namespace pto::jit::cuda
