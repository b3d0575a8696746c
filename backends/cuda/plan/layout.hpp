// Chooses which thread holds which element of every tile, and where.
#pragma once

#include <map>
#include <vector>

#include "backends/cuda/plan/matrix/fragments.hpp"
#include "backends/cuda/target.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit::cuda {

/// The layout of one extent; see `Line` in device/tiles.cuh.
struct Line {
  int width = 1;  ///< Elements to a pack.
  int slots = 1;  ///< Packs to a thread, at a time.
  bool streamed = false;
  bool peeled = false;   ///< Packs start where the row's memory is aligned.
  bool is_full = false;  ///< A pack is as wide as any alignment would have made it.
  bool is_scanned = false;
};

/// A scan keeps every element of a thread's slots in registers.
inline int scanned_slots(const Line& line) { return std::min(16 / line.width, 8); }

struct Placement {
  bool in_workspace = false;
  int shared_slots = 0;
  std::int64_t shared_offset = 0;
  int swizzle = 0;  ///< The `Shift` of device/swizzled.cuh, for a scratch tensor that has one.
};

/// The trips of a loop that share a stage, and are written out one after another.
struct Batch {
  int trips = 1;
  std::int64_t trip_bytes = 0;
};

/// How the blocks of one group reach each other.
enum class Link {
  None,     ///< There is only one, or they have nothing to exchange.
  Cluster,  ///< Through each other's shared memory.
  Team,     ///< Through global memory, which lets them span the chip.
};

struct Layout {
  PerAxis<int> threads = {1, 1};  ///< Of one group in one block.
  int blocks = 1;                 ///< Blocks to a group.
  int groups = 1;                 ///< Groups to a block.
  Link link = Link::None;
  /// Whether a group may have to take several iterations. The compiler hoists so much out of that
  /// loop that it can double a thread's registers.
  bool loops_over_grid = true;
  /// Whether a group takes row after row, holding some from one to the next.
  bool loops_over_rows = false;
  PerAxis<std::map<Size, Line>> lines;
  Fragments fragments;

  std::vector<Placement> variables;
  std::map<int, Placement> scratch_tensors;
  /// What a group takes from the workspace: the spilled variables, then the scratch tensors.
  std::vector<Type> workspace;

  std::int64_t state_bytes = kVectorBytes;  ///< The largest state of a row reduction.
  std::int64_t exchange_bytes = 0;  ///< Each of the two buffers at the start of shared memory.
  std::int64_t shared_bytes = 0;
  /// The loads that run ahead, and where each is in its trip's part of a stage.
  std::map<Value, std::int64_t> staged;
  std::map<Value, Batch> batches;  ///< Of the loops that have those.
  /// The stages follow `shared_bytes`.
  std::int64_t stage_bytes = 0;
  int most_stages = 2;
  /// The blocks that are to share a multiprocessor's registers. With zero the assembler decides.
  int resident_blocks = 0;

  [[nodiscard]] int group_threads() const { return threads.rows * threads.cols; }
  [[nodiscard]] int block_threads() const { return group_threads() * groups; }
  [[nodiscard]] int threads_along(Axis axis) const {
    return threads[axis] * (axis == Axis::Cols ? blocks : 1);
  }
  /// A team's mailbox has two turns of a state from each block, with a tag beside every word.
  [[nodiscard]] std::int64_t mail_bytes() const {
    return link == Link::Team ? 4 * state_bytes * blocks : 0;
  }
  [[nodiscard]] Line line(const Shape& shape, Axis axis) const {
    return shape[axis].is_one() ? Line{} : lines[axis].at(shape[axis]);
  }
  [[nodiscard]] bool is_streamed(const Shape& shape) const {
    return line(shape, Axis::Rows).streamed || line(shape, Axis::Cols).streamed;
  }
  /// Whether several threads hold each element.
  [[nodiscard]] bool is_replicated(const Shape& shape, Axis axis) const {
    return shape[axis].is_one() && threads_along(axis) > 1;
  }
};

Layout choose_layout(const Program& planned, const Target& target, const KernelOptions& options);

/// For each variable, the earlier ones that are still needed after the sweep that first writes it.
/// It ignores loops, so it guides how space is budgeted but never lets two variables share any.
std::vector<std::vector<int>> find_neighbours(const Program& planned);

/// Fills in `variables`, `scratch_tensors` and the sizes, once the threads and lines are chosen.
void place_tiles(Layout& layout, const Program& planned, const Target& target);

}  // namespace pto::jit::cuda
