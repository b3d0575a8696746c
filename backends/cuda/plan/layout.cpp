#include "backends/cuda/plan/layout.hpp"

#include <algorithm>
#include <bit>

#include "backends/cuda/plan/block_sizes.hpp"
#include "backends/cuda/plan/row_layout.hpp"
#include "jit/ir/access.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit::cuda {
namespace {

constexpr int kWidestPack = 8;
/// Shorter rows are not worth peeling, and have too few threads to take the ragged ends.
constexpr std::int64_t kShortestPeeled = 257;

constexpr int kPackedBlockThreads = 128;
constexpr int kMostTileSlots = 32;
constexpr int kStreamedSlots = 4;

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
        spread_row(layout_, program_, target_, largest.cols);
      else
        spread_tile(largest);
    }
    const bool is_packed = layout_.fragments.warps == 0 && layout_.group_threads() <= kWarp &&
                           parallel_iterations(program_) != nullptr;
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
