// Remakes one trip's part of the tiles that span a named extent, so that the whole ones never
// exist.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "jit/composites/ragged.hpp"

namespace pto::jit {

using detail::compose::Term;

/// Whether a part of `tile` along `axis` follows from parts of its operands, or from memory.
bool is_sliceable(Value tile, Axis axis);

/// Writes to the builder that terms go to.
class Slicer {
 public:
  using Cut = std::pair<Value, Axis>;
  /// Whether a load or a product may be done again in the loop.
  using MayRepeat = std::function<bool(Value)>;
  /// What stands for a value before the loop.
  using Outside = std::function<Value(Value)>;

  Slicer(MayRepeat may_repeat, Outside outside)
      : may_repeat_(std::move(may_repeat)), outside_(std::move(outside)) {}

  /// Before the loop, so that a tile which must be cut up goes to scratch memory only once.
  void prepare(Value tile, Axis axis);
  void prepare_operands(Value node, Axis axis);
  /// The prepared tiles whose parts are made afresh.
  [[nodiscard]] const std::set<Cut>& remade() const { return remade_; }

  void start_trip(const Term& first, Size width);
  Term slice(Value tile, Axis axis);
  /// Adds `node`, which may be a store, on the slices of its operands.
  Term on_slices(Value node, Axis axis);
  void substitute(Value tile, Axis axis, const Term& part) { slices_[{tile, axis}] = part; }

  /// How many of the first `count` elements are in this trip.
  [[nodiscard]] Term part_of(const Term& count) const;

 private:
  [[nodiscard]] Term part_of_region(const Term& valid) const;
  void move_access(Node& access, Axis axis, const Term& whole_extent) const;
  [[nodiscard]] Term cut_out(Value tile, Axis axis) const;

  MayRepeat may_repeat_;
  Outside outside_;
  Term first_;
  Size width_;
  std::set<Cut> remade_;
  std::map<Value, detail::compose::Ragged> wholes_;
  std::map<Cut, Term> slices_;
};

}  // namespace pto::jit
