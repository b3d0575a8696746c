#include "backends/cuda/layout.hpp"

#include <algorithm>
#include <bit>

#include "jit/ir/access.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit::cuda {
namespace {

constexpr int kWidestPack = 8;
/// Shorter rows are not worth peeling, and have too few threads to take the ragged ends.
constexpr std::int64_t kShortestPeeled = 257;

// On an H100 an FP32 row kernel is within 2% of the memory floor from half to twice these sizes.
constexpr int kBlockThreads = 256;
constexpr int kLargeBlockThreads = 512;
constexpr int kPackedBlockThreads = 128;
constexpr int kRowSlots = 8;
constexpr int kHeldBytesPerThread = 320;
constexpr int kFreeBlockThreads = 128;
constexpr std::int64_t kMostFreeBlocks = 1024;

constexpr int kMostSlots = 16;
constexpr int kMostTileSlots = 32;
constexpr int kStreamedSlots = 4;
constexpr std::int64_t kPacksInStretch = 1 << 14;
/// What one block may hold of a row in registers.
constexpr std::int64_t kMostRegisterBytes = 64 << 10;

int power_of_two_for(std::int64_t needed, int most) {
  return static_cast<int>(
      std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(needed, 1, most))));
}

class LayoutChooser {
 public:
  LayoutChooser(const Program& program, const Target& target, const KernelOptions& options)
      : program_(program), target_(target) {
    layout_.fragments = choose_fragments(program, target, options);
    for (const Value sweep : find_all(program.body, Op::Sweep)) domains_.push_back(sweep->shape());
    is_single_row_ =
        layout_.fragments.warps == 0 &&
        std::ranges::all_of(domains_, [](const Shape& domain) { return domain.rows.is_one(); });
  }

  Layout choose() {
    for (const Shape& domain : domains_) {
      layout_.lines.rows[domain.rows] = {};
      if (!layout_.lines.cols.contains(domain.cols))
        layout_.lines.cols[domain.cols] = choose_packs(domain.cols);
    }
    if (layout_.fragments.warps > 0) {
      spread_fragments();
    } else if (!domains_.empty()) {
      const Shape largest = std::ranges::max(
          domains_, {}, [&](const Shape& domain) { return element_capacity(program_, domain); });
      if (is_single_row_)
        spread_row(largest.cols);
      else
        spread_tile(largest);
    }
    const bool is_packed = layout_.fragments.warps == 0 && layout_.group_threads() <= kWarp &&
                           !find_all(program_.body, Op::Grid).empty() && !prints(program_);
    if (is_packed) layout_.groups = kPackedBlockThreads / layout_.group_threads();
    assign_slots();
    place_tiles(layout_, program_, target_);
    return layout_;
  }

 private:
  [[nodiscard]] Line choose_packs(Size cols) const {
    int width = 1;
    bool is_aligned = true;
    std::vector<int> writes(program_.variables.size());
    walk(program_.body, [&](Value node) {
      if (node->shape().cols != cols || cols.is_one()) return;
      if (node->op == Op::Set) ++writes[node->index()];
      if (!is_access(node->op) || node->op == Op::AtomicAdd || !is_contiguous(node)) return;
      width = std::max(width, std::min(kVectorBytes / bytes_of(node->dtype()), kWidestPack));
      is_aligned &= program_.tensors[node->index()].aligned;
    });
    const std::int64_t multiple =
        cols.is_named() ? std::int64_t{1} << program_.words[cols.dim].zero_bits : cols.number;
    if (is_aligned && multiple % width == 0) return {width};
    // Where a row's packs start is settled by the first sweep over it, so a variable written in
    // several places could be laid out in several ways.
    const bool can_peel = width > 1 && is_single_row_ &&
                          program_.capacity(cols) >= kShortestPeeled &&
                          std::ranges::all_of(writes, [](int count) { return count <= 1; });
    return can_peel ? Line{.width = width, .peeled = true} : Line{};
  }

  [[nodiscard]] std::int64_t packs_in(Size cols) const {
    return ceil_div(program_.capacity(cols), layout_.lines.cols.at(cols).width);
  }

  /// The most that is held at once for each column.
  [[nodiscard]] std::int64_t held_bytes(Size cols) const {
    const auto bytes = [&](int variable) {
      const Type& type = program_.variables[variable];
      return type.shape.cols == cols ? bytes_of(type.dtype) : 0;
    };
    int most = 0;
    for (int variable = 0; const std::vector<int>& neighbours : find_neighbours(program_)) {
      int together = bytes(variable++);
      for (const int neighbour : neighbours) together += bytes(neighbour);
      most = std::max(most, together);
    }
    return most;
  }

  /// The most sweeps that end in a reduction in any one region.
  [[nodiscard]] int count_exchanges() const {
    const auto reduces = [](Value node) {
      return node->op == Op::Sweep &&
             std::ranges::any_of(node->regions[0].nodes, is_reduction, &Node::op);
    };
    auto most = std::ranges::count_if(program_.body.nodes, reduces);
    walk(program_.body, [&](Value node) {
      for (const Region& region : node->regions)
        most = std::max(most, std::ranges::count_if(region.nodes, reduces));
    });
    return static_cast<int>(most);
  }

  [[nodiscard]] bool carries_rows() const {
    return std::ranges::any_of(find_all(program_.body, Op::For), [](Value loop) {
      return std::ranges::any_of(find_all(loop->regions[0], Op::Set),
                                 [](Value set) { return !set->is_scalar(); });
    });
  }

  /// Whether the threads of a group ever need one another.
  [[nodiscard]] bool exchanges_anything() const {
    const auto is_tile = [](const Type& type) { return !type.shape.cols.is_one(); };
    for (int tensor = 0; tensor < std::ssize(program_.tensors); ++tensor)
      if (program_.is_scratch(tensor)) return true;
    return count_exchanges() > 0 || !find_all(program_.body, Op::Barrier).empty() ||
           std::ranges::any_of(program_.variables, is_tile);
  }

  /// Whether the kernel's rows are only reduced, and so need no room.
  [[nodiscard]] bool only_reduces(Size cols) const {
    return count_exchanges() > 0 && !find_all(program_.body, Op::Grid).empty() &&
           held_bytes(cols) == 0;
  }

  /// Few slots shorten a row's wait for memory, and many spread what each thread does only once.
  [[nodiscard]] int fewest_slots(Size cols) const {
    if (only_reduces(cols)) return kRowSlots;
    if (layout_.lines.cols.at(cols).width == 1) return packs_in(cols) > kWarp ? kRowSlots : 4;
    const bool reads_scalars =
        std::ranges::any_of(find_all(program_.body, Op::Load), &Node::is_scalar);
    return reads_scalars ? 4 : 2;
  }

  [[nodiscard]] std::int64_t threads_for(Size cols, int slots) const {
    const std::int64_t pack_bytes = layout_.lines.cols.at(cols).width * held_bytes(cols);
    while (slots > 1 && slots * pack_bytes > kHeldBytesPerThread) slots /= 2;
    return ceil_div(packs_in(cols), slots);
  }

  void spread_row(Size cols) {
    layout_.loops_over_rows = carries_rows();
    const std::int64_t threads = threads_for(cols, fewest_slots(cols));
    if (threads <= kWarp)
      layout_.threads.cols = power_of_two_for(threads, kWarp);
    else if (!exchanges_anything())
      spread_over_free_blocks(threads);
    else if (only_reduces(cols) && threads > kBlockThreads)
      stream_through_blocks(cols);
    else
      spread_over_linked_blocks(cols);
    for (const auto& [size, line] : layout_.lines.cols)
      if (line.peeled) layout_.threads.cols = std::max(layout_.threads.cols, 2 * line.width);
  }

  /// Small blocks keep the chip's accesses close together in memory, and end together.
  void spread_over_free_blocks(std::int64_t threads) {
    layout_.threads.cols = power_of_two_for(threads, kFreeBlockThreads);
    layout_.blocks =
        static_cast<int>(std::min(ceil_div(threads, layout_.threads.cols), kMostFreeBlocks));
  }

  /// Every block adds to the exchange, so each takes a long stretch of the row.
  void stream_through_blocks(Size cols) {
    const auto loads = std::ranges::count(find_all(program_.body, Op::Load), cols,
                                          [](Value load) { return load->shape().cols; });
    const std::int64_t blocks =
        ceil_div(packs_in(cols), kPacksInStretch / std::max<std::int64_t>(loads, 1));
    link_blocks(blocks, blocks > kLargestCluster);
    layout_.threads.cols = layout_.blocks > 1 ? kLargeBlockThreads : kBlockThreads;
    layout_.lines.cols[cols].streamed = true;
  }

  /// A middling row takes a block, a long one a cluster, and a longer one a team.
  void spread_over_linked_blocks(Size cols) {
    Line& line = layout_.lines.cols[cols];
    // An exchange between blocks costs more than one within, which tells where one follows another.
    const bool exchanges_often = count_exchanges() > 1 || layout_.loops_over_rows;
    std::int64_t threads = threads_for(cols, std::max(fewest_slots(cols), kRowSlots / 2));
    if (threads > (exchanges_often ? kLargeBlockThreads : 4 * kBlockThreads))
      threads = threads_for(cols, line.width == 1 ? kMostSlots : kRowSlots);
    threads = std::max<std::int64_t>(threads, kWarp);

    const bool wants_team = threads > std::int64_t{kLargestCluster} * kLargeBlockThreads;
    link_blocks(
        ceil_div(threads, exchanges_often || wants_team ? kLargeBlockThreads : kBlockThreads),
        wants_team);
    layout_.threads.cols = power_of_two_for(ceil_div(threads, layout_.blocks), kLargeBlockThreads);

    const std::int64_t block_capacity = kMostRegisterBytes + target_.shared_bytes / 2;
    line.streamed = packs_in(cols) > std::int64_t{kMostSlots} * layout_.threads_along(Axis::Cols) ||
                    held_bytes(cols) * program_.capacity(cols) > block_capacity * layout_.blocks;
  }

  void link_blocks(std::int64_t wanted, bool wants_team) {
    const bool is_team = wants_team && target_.largest_team > target_.largest_cluster;
    layout_.blocks =
        power_of_two_for(wanted, is_team ? target_.largest_team : target_.largest_cluster);
    if (layout_.blocks > 1) layout_.link = is_team ? Link::Team : Link::Cluster;
  }

  /// Rows stay within a warp where there are enough of them, so that reducing one takes no barrier.
  void spread_tile(const Shape& shape) {
    const std::int64_t rows = program_.capacity(shape.rows);
    const std::int64_t packs = packs_in(shape.cols);
    const bool is_large =
        std::min<std::int64_t>(rows, 1 << 20) * std::min<std::int64_t>(packs, 1 << 20) >
        std::int64_t{kMostSlots} * kBlockThreads;
    const int threads = is_large ? kLargeBlockThreads : kBlockThreads;
    const int for_rows = power_of_two_for(rows, threads);
    layout_.threads.cols = power_of_two_for(packs, packs > std::int64_t{kMostSlots} * kWarp
                                                       ? threads
                                                       : std::max(kWarp, threads / for_rows));
    layout_.threads.rows = std::min(for_rows, threads / layout_.threads.cols);
  }

  /// The tensor cores' layout decides the threads of every tile in the kernel.
  void spread_fragments() {
    constexpr int kThreadsToRow = 4;
    const Fragments& fragments = layout_.fragments;
    layout_.threads = {fragments.warps * kWarp / kThreadsToRow, kThreadsToRow};
    for (const Size rows : fragments.extents.rows)
      layout_.lines.rows[rows] = {
          .slots = static_cast<int>(fragments.padded_rows(rows) / layout_.threads.rows)};
    for (const Size cols : fragments.extents.cols)
      layout_.lines.cols[cols] = {
          2, static_cast<int>(round_up(cols.number, kFragment) / 2 / kThreadsToRow)};
  }

  void assign_slots() {
    for (auto& [size, line] : layout_.lines.cols)
      if (!layout_.fragments.extents.cols.contains(size))
        fit(line, ceil_div(packs_in(size), layout_.threads_along(Axis::Cols)), kMostSlots,
            kStreamedSlots);
    for (auto& [size, line] : layout_.lines.rows) {
      if (layout_.fragments.extents.rows.contains(size)) continue;
      int col_slots = 1;
      for (const Shape& domain : domains_)
        if (domain.rows == size)
          col_slots = std::max(col_slots, layout_.line(domain, Axis::Cols).slots);
      // Rows that nothing holds would only crowd the registers on their way through.
      const bool is_held = std::ranges::any_of(
          program_.variables,
          [&, rows = size](const Type& type) { return type.shape.rows == rows; });
      fit(line, ceil_div(program_.capacity(size), layout_.threads.rows),
          std::max((is_held ? kMostTileSlots : kRowSlots) / col_slots, is_held ? 0 : 1),
          std::max(kStreamedSlots / col_slots, 1));
    }
  }

  static void fit(Line& line, std::int64_t needed, int most, int when_streamed) {
    line.streamed |= needed > most;
    line.slots =
        line.streamed ? when_streamed : static_cast<int>(std::max<std::int64_t>(needed, 1));
  }

  const Program& program_;
  const Target& target_;
  std::vector<Shape> domains_;
  bool is_single_row_;
  Layout layout_;
};

}  // namespace

bool has_aligned_packs(const Program& program, Value access, Axis along, int lanes) {
  const auto is_multiple = [&](Value elements) {
    return elements->facts.zero_bits >= std::countr_zero(static_cast<unsigned>(lanes));
  };
  return program.tensors[access->index()].aligned && !is_indexed(access) &&
         is_constant(stride_of(access, along), 1) && is_multiple(offset_of(access)) &&
         (access->shape()[other(along)].is_one() || is_multiple(stride_of(access, other(along))));
}

Layout choose_layout(const Program& planned, const Target& target, const KernelOptions& options) {
  return LayoutChooser{planned, target, options}.choose();
}

}  // namespace pto::jit::cuda
