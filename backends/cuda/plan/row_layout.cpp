#include "backends/cuda/plan/row_layout.hpp"

#include "backends/cuda/plan/block_sizes.hpp"
#include "backends/cuda/plan/lines_in_place.hpp"
#include "backends/cuda/plan/run_ahead.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit::cuda {
namespace {

constexpr int kFewSlots = 4;
constexpr int kFewestSlots = 2;
/// So few rows leave most of the chip idle unless each is spread thinly.
constexpr int kFewIterations = 16;
/// Past this many operations, arithmetic takes longer than memory.
constexpr int kLongSweep = 64;
constexpr int kHeldBytesPerThread = 320;
/// Three tiles of a long row, in small blocks, so that several still fit a multiprocessor.
constexpr int kClusterBytesPerThread = 384;
constexpr int kFreeBlockThreads = 128;
constexpr std::int64_t kMostFreeBlocks = 1024;
constexpr std::int64_t kPacksInStretch = 1 << 14;
/// What one block may hold of a row in registers.
constexpr std::int64_t kMostRegisterBytes = 64 << 10;

/// Sweeps that end in a reduction, one after another, with those of branches that may well be
/// taken.
int exchanges_in(const Region& region) {
  int count = 0;
  for (const Value node : region.nodes) {
    if (node->op == Op::Sweep)
      count += std::ranges::any_of(node->regions[0].nodes, is_reduction, &Node::op) ? 1 : 0;
    else if (node->op == Op::If && !node->attributes.is_fallback)
      count += std::max(exchanges_in(node->regions[0]), exchanges_in(node->regions[1]));
  }
  return count;
}

class RowSpreader {
 public:
  RowSpreader(Layout& layout, const Program& program, const Target& target, Size cols)
      : layout_(layout),
        program_(program),
        target_(target),
        cols_(cols),
        line_(layout.lines.cols.at(cols)),
        packs_(ceil_div(program.capacity(cols), line_.width)) {}

  void spread() {
    layout_.loops_over_rows = carries_rows();
    const std::int64_t threads = threads_for(fewest_slots());
    if (const Value line = find_transposed_line(program_))
      share_sectors(bytes_of(line->dtype()));
    else if (contains(program_.body, Op::SortRows))
      spread_within_block(ceil_div(program_.capacity(cols_), kRowSlots));
    else if (contains(program_.body, Op::Scan))
      spread_within_block(ceil_div(packs_, scanned_slots(line_)));
    else if (layout_.loops_over_rows && !exchanges_anything() && runs_loads_ahead(program_))
      spread_over_free_blocks(packs_, kWarp);
    else if (threads <= kWarp)
      layout_.threads.cols = power_of_two_for(threads, kWarp);
    else if (!exchanges_anything())
      spread_over_free_blocks(threads, kFreeBlockThreads);
    else if (reduces_and_holds_nothing() && threads > kBlockThreads)
      stream_through_blocks();
    else
      spread_over_linked_blocks();
    for (const auto& [size, line] : layout_.lines.cols)
      if (line.peeled) layout_.threads.cols = std::max(layout_.threads.cols, 2 * line.width);
  }

 private:
  /// The most that is held at once for each column.
  [[nodiscard]] std::int64_t held_bytes() const {
    const auto bytes = [&](int variable) {
      const Type& type = program_.variables[variable];
      return type.shape.cols == cols_ ? bytes_of(type.dtype) : 0;
    };
    int most = 0;
    for (int variable = 0; const std::vector<int>& neighbours : find_neighbours(program_)) {
      int together = bytes(variable++);
      for (const int neighbour : neighbours) together += bytes(neighbour);
      most = std::max(most, together);
    }
    return most;
  }

  /// The most that the kernel or any one of its regions has.
  [[nodiscard]] int count_exchanges() const {
    int most = 0;
    for_each_region(program_,
                    [&](const Region& region) { most = std::max(most, exchanges_in(region)); });
    return most;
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
    // What a loop carries stays with its thread, unless a peeled row moves it.
    const bool stays = layout_.loops_over_rows &&
                       std::ranges::none_of(layout_.lines.cols,
                                            [](const auto& line) { return line.second.peeled; });
    return count_exchanges() > 0 || contains(program_.body, Op::Barrier) ||
           (!stays && std::ranges::any_of(program_.variables, is_tile));
  }

  [[nodiscard]] bool reduces_and_holds_nothing() const {
    const Value iterations = parallel_iterations(program_);
    return count_exchanges() > 0 && held_bytes() == 0 && iterations != nullptr &&
           iterations->facts.high > kFewIterations;
  }

  /// Few slots shorten a row's wait for memory, and many spread what each thread does only once.
  [[nodiscard]] int fewest_slots() const {
    if (reduces_and_holds_nothing()) return kRowSlots;
    if (line_.width == 1) return packs_ > kWarp ? kRowSlots : kFewSlots;
    const auto is_long = [](Value sweep) {
      return std::ssize(sweep->regions[0].nodes) > kLongSweep;
    };
    if (!line_.is_full || std::ranges::any_of(find_all(program_.body, Op::Sweep), is_long))
      return kFewSlots;
    const bool reads_scalars =
        std::ranges::any_of(find_all(program_.body, Op::Load), &Node::is_scalar);
    return reads_scalars ? kFewSlots : kFewestSlots;
  }

  [[nodiscard]] std::int64_t threads_for(int slots, int most_bytes = kHeldBytesPerThread) const {
    const std::int64_t pack_bytes = line_.width * held_bytes();
    while (slots > 1 && slots * pack_bytes > most_bytes) slots /= 2;
    return ceil_div(packs_, slots);
  }

  /// The groups of a warp take a sector's worth of neighbouring lines. So few threads fill the
  /// memory's queues only if each asks for many elements at once.
  void share_sectors(int element_bytes) {
    constexpr int kSectorBytes = 32;
    constexpr int kElementsAtOnce = 64;
    layout_.threads.cols = kWarp * element_bytes / kSectorBytes;
    for (auto& [size, line] : layout_.lines.cols) line.peeled = false;
    line_.streamed = true;
    line_.slots = kElementsAtOnce / line_.width;
  }

  /// Scans and sorts pass through every thread of their row.
  void spread_within_block(std::int64_t threads) {
    layout_.threads.cols = power_of_two_for(threads, kLargeBlockThreads);
  }

  /// Small blocks keep the chip's accesses close together in memory, and end together.
  void spread_over_free_blocks(std::int64_t threads, int block_threads) {
    if (threads > kMostFreeBlocks * block_threads) block_threads = kFreeBlockThreads;
    layout_.threads.cols = power_of_two_for(threads, block_threads);
    layout_.blocks =
        static_cast<int>(std::min(ceil_div(threads, layout_.threads.cols), kMostFreeBlocks));
  }

  /// Every block adds to the exchange, so each takes a long stretch of the row.
  void stream_through_blocks() {
    const auto loads = std::ranges::count(find_all(program_.body, Op::Load), cols_,
                                          [](Value load) { return load->shape().cols; });
    const std::int64_t blocks =
        ceil_div(packs_, kPacksInStretch / std::max<std::int64_t>(loads, 1));
    link_blocks(blocks, blocks > kLargestCluster);
    layout_.threads.cols = layout_.blocks > 1 ? kLargeBlockThreads : kBlockThreads;
    line_.streamed = true;
  }

  /// A middling row takes a block, a long one a cluster, and a longer one a team.
  void spread_over_linked_blocks() {
    // An exchange between blocks costs more than one within, which tells where one follows another.
    const bool exchanges_often = count_exchanges() > 1 || layout_.loops_over_rows;
    std::int64_t threads = threads_for(std::max(fewest_slots(), kFewSlots));
    bool has_large_blocks = exchanges_often;
    if (threads > (exchanges_often ? kLargeBlockThreads : 4 * kBlockThreads)) {
      const int slots = line_.width == 1 ? kMostSlots : kRowSlots;
      threads = threads_for(slots);
      if (const std::int64_t fewer = threads_for(slots, kClusterBytesPerThread);
          fewer < threads && !layout_.loops_over_rows) {
        threads = fewer;
        has_large_blocks = false;
      }
    }
    threads = std::max<std::int64_t>(threads, kWarp);

    const bool wants_team = threads > std::int64_t{kLargestCluster} * kLargeBlockThreads;
    link_blocks(
        ceil_div(threads, has_large_blocks || wants_team ? kLargeBlockThreads : kBlockThreads),
        wants_team);
    layout_.threads.cols = power_of_two_for(ceil_div(threads, layout_.blocks), kLargeBlockThreads);

    const std::int64_t block_capacity = kMostRegisterBytes + target_.shared_bytes / 2;
    line_.streamed = packs_ > std::int64_t{kMostSlots} * layout_.threads_along(Axis::Cols) ||
                     held_bytes() * program_.capacity(cols_) > block_capacity * layout_.blocks;
  }

  void link_blocks(std::int64_t wanted, bool wants_team) {
    const bool is_team = wants_team && target_.largest_team > target_.largest_cluster;
    layout_.blocks =
        power_of_two_for(wanted, is_team ? target_.largest_team : target_.largest_cluster);
    if (layout_.blocks > 1) layout_.link = is_team ? Link::Team : Link::Cluster;
  }

  Layout& layout_;
  const Program& program_;
  const Target& target_;
  Size cols_;
  Line& line_;
  std::int64_t packs_;
};

}  // namespace

void spread_row(Layout& layout, const Program& planned, const Target& target, Size cols) {
  RowSpreader{layout, planned, target, cols}.spread();
}

}  // namespace pto::jit::cuda
