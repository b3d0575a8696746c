// The passes that back ends share. pipeline.cpp has their order, and each has a file of its name.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "jit/ir/program.hpp"

namespace pto::jit {

/// Sums of costs stop here.
inline constexpr int kHugeCost = 1 << 20;

/// How a target treats the values of one tile size that several sweeps need.
struct Retention {
  bool hold_loads = false;      ///< Otherwise the tensor is read again.
  int hold_cost = 0;            ///< Values that cost this much to recompute are held.
  bool merge_exp_sums = false;  ///< Trade a second exponential for one sweep less.
  /// Write a product's operands in a sweep of their own, so that the sweeps before that one need
  /// not wait for an earlier product to finish with them.
  bool feeds_last = false;
  /// Values that a loop does not change are held across it if they cost this much on each trip.
  int loop_hold_cost = kHugeCost + 1;
};

/// The cost of a costly element-wise operation or a strided load. Other operations cost one.
inline constexpr int kCostlyOperation = 8;
/// What it costs to repeat any other load on each trip of a loop.
inline constexpr int kRepeatedLoad = kCostlyOperation / 2;

/// A target's choice for tiles of at most this many elements.
using Capacities = std::function<Retention(std::int64_t elements)>;

/// Whether a target multiplies this MatMul itself. Empty for a target with no matrix unit.
using MatrixUnit = std::function<bool(Value product)>;

/// How a target does a traced Scan, Sort or ArgExtreme: with code of its own, which no target has
/// for the last; or by operations on whole tiles, with or without 64-bit ranks where those would
/// serve.
enum class Ordering : std::uint8_t { Own, ByRanks, ByValues };
/// Empty for ByValues in every case.
using Orderings = std::function<Ordering(const Program& traced, Value node)>;

/// Is shown the result of each pass, for dumps.
using Observer = std::function<void(std::string_view pass, const Program&)>;

/// From a traced and specialised program to explicit masks and addresses, on 32- and 64-bit
/// arithmetic. Only the products that `unit` takes are left narrow and whole.
Program lower(const Program& traced, const Observer& observer, const MatrixUnit& unit = {},
              const Orderings& orderings = {});
/// The last steps of `lower`, which regroup sums and exponentials so that rows take fewer passes.
/// Exponentials, quotients, reductions and derivatives must be in 32 bits or more.
Program apply_algebra(const Program& widened, const Observer& observer);
/// From a lowered program to scalar code, loops and fused sweeps.
Program plan(const Program& lowered, const Capacities& capacities, const Observer& observer);

/// Gives planned sweeps a second form, without masks, for tiles that turn out not to need them.
Program split_interior(const Program& planned);

/// Verifies and shows the result of a back end's own pass.
Program checked(std::string_view pass, Program program, const Observer& observer);
/// The same, without what nothing uses. The builder has done the other clean-ups.
Program pruned(std::string_view pass, const Program& program, const Observer& observer);

Program drop_placement(const Program& program);
Program fold_transposes(const Program& program);
Program expand_orders(const Program& traced, const Orderings& orderings);
/// A gather from a loaded row or column usually reads the tensor again. One of up to
/// `longest_held_line` elements goes through scratch memory instead, like any other tile.
Program lower_regions(const Program& program, std::int64_t longest_held_line = -1);
Program expand_products(const Program& program, const MatrixUnit& unit);
Program form_panels(const Program& program);
Program prune(const Program& program);
Program widen(const Program& program);
Program respell_exponentials(const Program& program);
Program split_sums(const Program& program);
Program collect_factors(const Program& program);
Program read_one_hots(const Program& program);
Program mark_exp_differences(const Program& program);
Program factor_sums(const Program& program);
Program use_reciprocals(const Program& program);
Program merge_exp_sums(const Program& program, const Capacities& capacities);
Program normalise_loops(const Program& program);
Program demote_carried(const Program& program);
Program demote_products(const Program& program);
Program form_sweeps(const Program& program, const Capacities& capacities);

/// The tiles whose transposes `fold_transposes` gives a product at no cost.
NodeMap<bool> find_transposable(const Program& traced);

/// Whether `expand_orders` finds the results of a Sort one at a time, and not by a sorting network.
bool is_found_by_passes(Value sort);

}  // namespace pto::jit
