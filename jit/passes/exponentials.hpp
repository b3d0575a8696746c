// What the algebraic passes know about exponentials of differences and their sums.
#pragma once

#include <optional>
#include <vector>

#include "jit/ir/builder.hpp"

namespace pto::jit {

/// exp or exp2 of `(minuend - subtrahend)`, multiplied or divided by any number of scalars.
struct ScaledDifference {
  Value exponential = nullptr;
  Value minuend = nullptr;
  Value subtrahend = nullptr;
  std::vector<Value> scalings;  ///< The Mul and Div nodes, outermost first.
};

std::optional<ScaledDifference> match_exponential(Value value);

/// The scalar that a node of `ScaledDifference::scalings` applies.
Value scale_of(Value scaling);

/// A row sum, seen through the mask that zeroes its invalid terms.
struct RowSum {
  Value terms = nullptr;
  Value mask = nullptr;
};

std::optional<RowSum> match_row_sum(Value value);

/// Whether the subtrahend is the minuend's row maximum over the very elements that `sum` adds.
bool subtracts_row_max(const ScaledDifference& difference, const RowSum& sum);
/// Whether it is the minuend's row maximum, but for a guard, a rounding or a scale.
bool waits_for_row_max(const ScaledDifference& difference);

/// A sum of `exp((x - row_max(x)) * k)`, possibly guarded by a small constant. One of its terms is
/// 1, so unless it is NaN or sums nothing it lies between 1 and the row's length, provided that no
/// scalar of k is negative.
struct Normaliser {
  Value exponential = nullptr;
  std::vector<Value> may_be_negative = {};
  /// Otherwise the maximum is guarded or rounded, and the bounds hold only roughly or for most
  /// rows.
  bool is_exact = true;
};
std::optional<Normaliser> match_normaliser(Value value);

/// For each value, how many reductions must finish one after another before it can be computed. An
/// exponential does not wait for its maximum, since `merge_exp_sums` can spare it that.
NodeMap<int> count_rounds(const Program& lowered);

/// For a column of conditions.
Value in_any_row(Builder& out, Value holds);

/// Whether a row sum over `terms`, masked or not, has anything to add.
Value has_terms(Builder& out, Value terms);

}  // namespace pto::jit
