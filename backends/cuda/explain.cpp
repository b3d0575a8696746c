#include "backends/cuda/explain.hpp"

#include <algorithm>
#include <functional>
#include <regex>

#include "backends/cuda/compile/nvrtc.hpp"
#include "backends/cuda/cuda.hpp"
#include "backends/cuda/emit/writer.hpp"
#include "backends/cuda/explain_products.hpp"
#include "backends/cuda/generate.hpp"
#include "backends/cuda/plan/sorts.hpp"
#include "backends/cuda/plan/weights.hpp"
#include "jit/passes/schedule.hpp"

namespace pto::jit::cuda {
namespace {

/// A few words stay in the cache, and are seldom in the inner loop.
constexpr std::int64_t kHarmlessSpill = 32;
/// A warp whose threads each move this much fills a cache line, and keeps up with memory.
constexpr int kHarmlessAccessBytes = 4;
/// A grid would gain little on so few trips.
constexpr int kFewTrips = 16;
/// So few blocks leave most of any GPU idle.
constexpr int kFewBlocks = 8;

bool may_be_long(Value loop) {
  const auto bound = [&](int position) {
    return static_cast<double>(loop->operands[position]->attributes.constant.integer());
  };
  const auto is_known = [&](int position) { return loop->operands[position]->op == Op::Constant; };
  return !is_known(0) || !is_known(1) || !is_known(2) ||
         (bound(1) - bound(0)) / bound(2) > kFewTrips;
}

class KernelExplainer {
 public:
  KernelExplainer(const Program& traced, const Target& target, const KernelOptions& options)
      : traced_(traced),
        target_(target),
        options_(options),
        kernel_(generate_kernel(traced, target, options, {})) {}

  Notes run() {
    note_threads();
    note_passes(notes_, traced_, planned_);
    note_resources();
    note_idle_options(notes_, options_, effective_options());
    walk(planned_.body, [&](Value node) {
      if (is_access(node->op) && !planned_.is_scratch(node->index())) note_access(node);
      if (node->op == Op::Store && planned_.is_scratch(node->index()) && !node->is_scalar())
        note_scratch(node);
    });
    for (const auto& [load, passes] : find_repeated_loads(planned_)) note_repeated(load, passes);
    for (const Value set : find_held_tiles(planned_)) note_held(set);
    for (const Value sort : find_all(traced_.body, Op::Sort)) note_sort(sort);
    note_products(notes_, traced_, kernel_, target_, options_);
    return std::move(notes_);
  }

 private:
  void note(const Site& site, std::string text, std::string remedy = {}) {
    notes_.push_back({site, std::move(text), std::move(remedy)});
  }

  [[nodiscard]] std::string shape_of(Value node) const {
    return planned_.signature->to_string(node->shape());
  }

  /// Whether the kernel has a tile so much larger that this one's speed does not matter.
  [[nodiscard]] bool is_minor(Value node) const {
    bool is_dwarfed = false;
    walk(planned_.body, [&](Value other) {
      is_dwarfed |= element_capacity(planned_, other->shape()) / 8 >
                    element_capacity(planned_, node->shape());
    });
    return is_dwarfed;
  }

  void note_threads() {
    const int row_threads = layout_.threads_along(Axis::Cols);
    std::string blocks = layout_.groups > 1
                             ? fmt::format("{} iterations share a block", layout_.groups)
                             : "That is one block";
    if (layout_.blocks > 1)
      blocks = fmt::format("That is {} blocks, which {}", layout_.blocks,
                           layout_.link == Link::None ? "never meet"
                                                      : (layout_.link == Link::Cluster
                                                             ? "form a cluster"
                                                             : "exchange through global memory"));
    note({},
         fmt::format("An iteration has {}, {} to a row. {}.",
                     counted(row_threads * layout_.threads.rows, "thread"), row_threads, blocks));
    if (prints(planned_))
      note({}, "The iterations run one at a time, so that what they print is in order.",
           "remove the print.");
    else if (parallel_iterations(planned_) == nullptr)
      note_lack_of_grid();
  }

  void note_lack_of_grid() {
    if (layout_.blocks > kFewBlocks) return;
    const std::string what = fmt::format("There is no grid, so all the work falls to {}.",
                                         counted(layout_.blocks, "block"));
    std::vector<Value> loops = find_all(traced_.body, Op::For);
    std::erase_if(loops, std::not_fn(may_be_long));
    const auto multiplies = [](Value loop) { return contains(loop->regions[0], Op::MatMul); };
    const auto is_streamed = [&](Value sweep) { return layout_.is_streamed(sweep->shape()); };
    if (std::ranges::any_of(loops, multiplies))
      note({}, what,
           "write a grid over the tiles of the result, even if there is only one. The compiler "
           "shares out a product's depth only in a grid.");
    else if (!loops.empty())
      note({}, what,
           "write a grid in place of the range, or around it if its trips depend on each other.");
    else if (layout_.blocks == 1 &&
             std::ranges::any_of(find_all(planned_.body, Op::Sweep), is_streamed))
      note({}, what,
           "write a grid over the rows, or over the columns if rows depend on each other. The "
           "compiler does that only for straight-line code whose rows meet in nothing but sums, "
           "maxima and the like.");
  }

  void note_resources() {
    const std::string report = assembler_report(kernel_.source, target_);
    const auto number_before = [&](const std::string& words) {
      std::smatch found;
      return std::regex_search(report, found, std::regex{"(\\d+) " + words}) ? std::stoll(found[1])
                                                                             : 0;
    };
    note({}, fmt::format("A thread has {} registers, and a block {} bytes of shared memory.",
                         number_before("registers"),
                         kernel_.pipeline.shared_bytes + (2 * layout_.stage_bytes)));
    if (const std::int64_t spilled = number_before("bytes spill stores"); spilled > 0)
      note({}, fmt::format("Each thread spills {} bytes of registers to memory.", spilled),
           spilled > kHarmlessSpill ? "use smaller tiles, or keep fewer at once." : "");
    if (is_huge(planned_))
      note({},
           "The kernel is so long that it is divided into functions, which pass values through "
           "memory.",
           "repeat work with range, and not with a C++ loop.");
  }

  [[nodiscard]] KernelOptions effective_options() const {
    KernelOptions effective;
    walk(planned_.body, [&](Value node) {
      effective.approximate_functions |= has_approximation(node);
      if (node->op != Op::Accumulate) return;
      effective.tf32 |= node->operands[0]->dtype() == DType::FP32;
      effective.warps = options_.warps;
      effective.stages = options_.stages;
    });
    return effective;
  }

  void note_access(Value access) {
    const std::string what = what_moves(planned_, access);
    const Line cols = layout_.line(access->shape(), Axis::Cols);
    const int bytes = std::min(cols.width * bytes_of(access->dtype()), kVectorBytes);
    const Alignment alignment = alignment_of(planned_, layout_, access);
    if (layout_.staged.contains(access))
      note(access->site, what + " some trips ahead of its loop.");
    if (access->shape().cols.is_one()) {
      if (!access->shape().rows.is_one() && !is_minor(access))
        note_scattered(notes_, planned_, access);
      return;
    }
    if (note_scattered(notes_, planned_, access)) return;
    if (access->op == Op::Atomic && !(adds_vectors(access, target_) && bytes == kVectorBytes))
      note(access->site, what + " with an atomic for each element.",
           "use grid_sum, grid_max or grid_min if the grid alone decides the place.");
    else if (alignment == Alignment::Shifted)
      note(access->site, what +
                             " 16 bytes at a time, and shifts those into place, since the tile may "
                             "start anywhere.");
    else if (alignment == Alignment::Strided)
      note(access->site, what + " element by element, from the cache.");
    else if (!cols.is_full && layout_.fragments.warps == 0 && bytes < kVectorBytes)
      note(access->site, fmt::format("{} only {} at a time.", what, counted(bytes, "byte")),
           bytes >= kHarmlessAccessBytes || is_minor(access)
               ? ""
               : "make the tile's width, and every tensor's start and row stride, "
                 "multiples of 16 bytes.");
    else if (alignment == Alignment::Unknown && !is_indexed(access) && layout_.fragments.warps == 0)
      note(access->site, fmt::format("{} {} bytes at a time if the tile starts on a multiple of "
                                     "that, and else element by element.",
                                     what, bytes));
    else
      note(access->site, fmt::format("{} {} bytes at a time{}.", what, bytes,
                                     cols.peeled ? ", but for the ragged ends of each row" : ""));
  }

  void note_scratch(Value store) {
    const std::string what =
        fmt::format("{} passes a {} tile through", store->site.operation, shape_of(store));
    if (layout_.scratch_tensors.at(store->index()).in_workspace)
      note(store->site, what + " global memory, since it does not fit one block's shared memory.",
           "use a smaller tile, or load just the part or the order that you want from its tensor.");
    else
      note(store->site, what + " shared memory.");
  }

  void note_repeated(Value load, int passes) {
    const std::string what =
        fmt::format("{} passes each read {}", passes, tensor_name(planned_, load));
    if (is_repeated(load))
      note(load->site, what + ", from the cache.");
    else
      note(load->site,
           fmt::format("{}, since the {} tile is too large to hold on chip.", what, shape_of(load)),
           "take a smaller tile to an iteration, or let no reduction wait for another.");
  }

  void note_held(Value set) {
    const Placement& placement = layout_.variables[set->index()];
    const Site& site = set->operands[0]->site;
    const std::string what =
        fmt::format("The {} result of {} is held in", shape_of(set), site.operation);
    const bool is_shared = layout_.fragments.shared_factors.contains(set->index()) ||
                           placement.shared_slots == layout_.line(set->shape(), Axis::Cols).slots;
    if (placement.in_workspace)
      note(site, what + " global memory, since it is too large for the chip.",
           "take a smaller tile to an iteration.");
    else
      note(site, what + (is_shared ? " shared memory."
                                   : (placement.shared_slots > 0 ? " registers and shared memory."
                                                                 : " registers.")));
  }

  void note_sort(Value sort) {
    const Value tile = sort->operands[0];
    const Size kept = sort->shape().cols;
    const auto say = [&](std::string_view how, std::string remedy = {}) {
      note(sort->site, fmt::format("{} {}.", sort->site.operation, how), std::move(remedy));
    };
    if (suits_sorter(traced_, sort) && contains(planned_.body, Op::SortRows)) {
      constexpr std::string_view kMethods[] = {
          "sorts whole rows in shared memory",
          "reads each row twice, and sorts only the candidates",
          "sorts each row in one block, with a pass through memory for each byte of the keys"};
      say(kMethods[static_cast<int>(plan_sort(traced_, tile->shape(), kept).method)]);
    } else if (is_found_by_passes(sort)) {
      say("takes a pass for each result");
    } else {
      say("takes (log n)^2 / 2 passes through scratch memory",
          "sort elements of at most 32 bits, in a smaller kernel that has no matrix product.");
    }
  }

  const Program& traced_;
  const Target& target_;
  const KernelOptions& options_;
  GeneratedKernel kernel_;
  const Program& planned_ = kernel_.program;
  const Layout& layout_ = kernel_.layout;
  Notes notes_;
};

}  // namespace

Notes explain(const Program& traced, const Target& target, const KernelOptions& options) {
  return KernelExplainer{traced, target, options}.run();
}

Explainer explainer(std::string_view name) {
  const Target target = chip_named(name);
  return {std::string{name}, sensitivity(), striping_for(target.compute_capability),
          [target](const Program& program, const KernelOptions& options) {
            return explain(program, target, options);
          }};
}

}  // namespace pto::jit::cuda
