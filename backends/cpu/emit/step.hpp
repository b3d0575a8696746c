// One vector of a sweep: which of its lanes count, and how they reach memory.
#pragma once

#include "backends/cpu/emit/frame.hpp"

namespace pto::jit::cpu {

/// Whether line number `line`, along the axis `outer`, is inside the node's window.
Lanes line_is_inside(Frame& frame, Value node, Axis outer, Lanes line);

/// Where the tile's element at `position` lies, if its first is at `offset`.
Lanes element_address(Frame& frame, Value access, Lanes offset, const PerAxis<Lanes>& position);

class Step {
 public:
  /// `width` lanes from `position` on. `end` is where their run of the line ends, or null if they
  /// are all inside it and inside every window.
  Step(Frame& frame, const Shape& domain, const PerAxis<Lanes>& position, int width, Lanes end);

  [[nodiscard]] const PerAxis<Lanes>& position() const { return position_; }
  [[nodiscard]] int width() const { return width_; }
  /// The lanes inside the run; null for all of them.
  [[nodiscard]] Lanes inside() const { return inside_; }
  /// The lanes inside the node's window; null for all of them.
  Lanes mask_of(Value node);

  /// With one lane for each `sharing` of the step's, which must all have the same value.
  Lanes vector(Value value, int sharing = 1);
  Lanes iota(Value node);

  /// One pointer if the lanes are evenly and closely spaced, else one per lane.
  Lanes address_of(Value access);
  Lanes load(Value node);
  void store(Value node);
  void update_atomically(Value node);
  void prefetch(Value node);
  /// Asks for what the same access will need some steps later.
  void prefetch_ahead(Value load);

 private:
  Lanes scalar(Value value) { return frame_.values[value]; }
  Lanes lanes_before(Lanes limit);
  Lanes touched_by(Value access);
  [[nodiscard]] int spacing_of(Value access) const;
  [[nodiscard]] bool goes_lane_by_lane(Value access) const;
  Lanes lane_address(Value access, int lane);
  void update_each_lane(Value node, Lanes addresses, Lanes terms, Lanes mask);
  Lanes spread(Lanes lanes, int spacing);
  Lanes spread_mask(Lanes mask, int spacing);
  void prefetch_lines(DType dtype, Lanes first, int bytes_ahead);

  Frame& frame_;
  Code& code_;
  Shape domain_;
  Axis inner_;
  PerAxis<Lanes> position_;
  int width_;
  Lanes end_;
  Lanes inside_;
};

}  // namespace pto::jit::cpu
