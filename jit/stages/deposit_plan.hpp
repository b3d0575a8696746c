// Chooses how each tensor that is a sum of Deposits is written.
#pragma once

#include "jit/ir/places.hpp"
#include "jit/stages/totals.hpp"

namespace pto::jit {

struct DepositPlan {
  enum class Way : std::uint8_t {
    Stores,   ///< No two deposits meet.
    Totals,   ///< They meet only where a GridReduce may.
    Atomics,  ///< They meet anywhere.
  };

  int tensor = 0;
  Way way = Way::Stores;
  std::vector<Place> deposits = {};
  /// The axes of the grid along which some deposit does not move. Its atomics along these would all
  /// meet, in an order that changes from run to run.
  GridAxes shared = {};
  /// The kernel reads the tensor, through another parameter, so it may be written only at the end.
  bool is_read = false;
  /// With Stores: the arms in which a deposit is not made, but a store of zeros can take its place.
  std::vector<const Region*> idle_arms = {};
};

std::vector<DepositPlan> plan_deposits(const Program& traced);

/// The axes of its tensor that a deposit spans as a total. One of a Read spans none of its own.
PerAxis<int> axes_as_total(const Node& deposit);

/// For Stores and Totals: whether a launch is sure to write every element of the tensor.
Term covers_tensor(const Program& traced, const DepositPlan& plan);

}  // namespace pto::jit
