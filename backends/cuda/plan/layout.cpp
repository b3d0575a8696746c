#include "backends/cuda/plan/layout.hpp"

#include <algorithm>
#include <bit>

#include "backends/cuda/plan/block_sizes.hpp"
#include "backends/cuda/plan/packs.hpp"
#include "backends/cuda/plan/row_layout.hpp"
#include "backends/cuda/plan/run_ahead.hpp"
#include "jit/ir/access.hpp"
#include "jit/ir/host_value.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit::cuda {
namespace {

constexpr int kPackedBlockThreads = 128;
constexpr int kMostTileSlots = 32;
constexpr int kStreamedSlots = 4;

class LayoutChooser {
 public:
  LayoutChooser(const Program& program, const Target& target, const KernelOptions& options)
      : program_(program), target_(target) {
    layout_.fragments = choose_fragments(program, target, options);
    for (const Op op : {Op::Sweep, Op::SortRows})
      for (const Value node : find_all(program.body, op)) domains_.push_back(node->shape());
    is_single_row_ =
        layout_.fragments.warps == 0 &&
        std::ranges::all_of(domains_, [](const Shape& domain) { return domain.rows.is_one(); });
  }

  Layout choose() {
    for (const Shape& domain : domains_) {
      layout_.lines.rows[domain.rows] = {};
      if (!layout_.lines.cols.contains(domain.cols))
        layout_.lines.cols[domain.cols] =
            choose_packs(program_, target_, domain.cols, is_single_row_);
    }
    for (const Value scan : find_all(program_.body, Op::Scan))
      layout_.lines[scan->attributes.axis][scan->shape()[scan->attributes.axis]].is_scanned = true;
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
    // A few groups with long loops must not crowd onto a few multiprocessors.
    if (is_packed)
      layout_.groups =
          (runs_loads_ahead(program_) ? kWarp : kPackedBlockThreads) / layout_.group_threads();
    if (layout_.blocks > 1) layout_.groups = 1;
    assign_slots();
    place_tiles(layout_, program_, target_);
    const Value iterations = parallel_iterations(program_);
    layout_.loops_over_grid = !target_.launches_whole_grids || iterations == nullptr ||
                              !HostValue{iterations}.is_certain() || !layout_.workspace.empty() ||
                              layout_.link == Link::Team || layout_.fragments.warps > 0;
    return layout_;
  }

 private:
  [[nodiscard]] std::int64_t packs_in(Size cols) const {
    return ceil_div(program_.capacity(cols), layout_.lines.cols.at(cols).width);
  }

  [[nodiscard]] bool carries(const Shape& shape) const {
    return std::ranges::any_of(find_all(program_.body, Op::For), [&](Value loop) {
      return std::ranges::count(find_all(loop->regions[0], Op::Set), shape, &Node::shape) > 0;
    });
  }

  [[nodiscard]] int vectors_in_pack(const Shape& shape) const {
    int bytes = kVectorBytes;
    for (const Value load : find_all(program_.body, Op::Load))
      if (load->shape() == shape)
        bytes = std::max(bytes, bytes_of(load->dtype()) * layout_.line(shape, Axis::Cols).width);
    return bytes / kVectorBytes;
  }

  [[nodiscard]] bool reduces_rows() const {
    return std::ranges::any_of(find_all(program_.body, Op::Reduce),
                               [](Value node) { return node->attributes.axis == Axis::Cols; });
  }

  /// Rows stay within a warp where there are enough of them, so that reducing one takes no barrier.
  void spread_tile(const Shape& shape) {
    const std::int64_t rows = program_.capacity(shape.rows);
    const std::int64_t packs = packs_in(shape.cols);
    const std::int64_t all = capped_product(rows, packs);
    // Threads that reduce nothing lose nothing by being more, and each then needs fewer registers.
    const int most_slots = contains(program_.body, Op::Reduce) ? kMostSlots : kRowSlots - 1;
    int threads =
        all > std::int64_t{most_slots} * kBlockThreads ? kLargeBlockThreads : kBlockThreads;
    // Fewer threads each hold more, which a tile that a loop carries cannot afford.
    const bool may_narrow = !carries(shape);
    // Fewer threads to a row take fewer shuffles, and eight still fill a cache line.
    const int fewest = may_narrow && reduces_rows()
                           ? std::max(8, power_of_two_for(packs / kRowSlots, kWarp))
                           : kWarp;
    // Each thread works out every scalar, which a single vector would not repay.
    if ((may_narrow || all <= kBlockThreads) &&
        capped_product(all, vectors_in_pack(shape)) <= std::int64_t{2} * kBlockThreads)
      threads /= 2;
    // A lone column is spread as a lone row is.
    const int for_rows = power_of_two_for(shape.cols.is_one() && rows > kWarp
                                              ? std::max<std::int64_t>(rows / kRowSlots, kWarp)
                                              : rows,
                                          threads);
    layout_.threads.cols = power_of_two_for(packs, packs > std::int64_t{kMostSlots} * kWarp
                                                       ? threads
                                                       : std::max(fewest, threads / for_rows));
    layout_.threads.rows = std::min(for_rows, threads / layout_.threads.cols);
    // A scan down the columns passes through every row of threads in turn.
    if (std::ranges::any_of(layout_.lines.rows,
                            [](const auto& line) { return line.second.is_scanned; }))
      layout_.threads.rows =
          std::min(layout_.threads.rows, power_of_two_for(ceil_div(rows, kRowSlots), kWarp));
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
        fit(line, ceil_div(packs_in(size), layout_.threads_along(Axis::Cols)),
            line.is_scanned ? 2 * scanned_slots(line) : kMostSlots,
            line.is_scanned ? scanned_slots(line) : std::max(line.slots, kStreamedSlots));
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
          std::max((is_held && !line.is_scanned ? kMostTileSlots : kRowSlots) / col_slots,
                   is_held ? 0 : 1),
          std::max((line.is_scanned ? kRowSlots : kStreamedSlots) / col_slots, 1));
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

Layout choose_layout(const Program& planned, const Target& target, const KernelOptions& options) {
  return LayoutChooser{planned, target, options}.choose();
}

}  // namespace pto::jit::cuda
