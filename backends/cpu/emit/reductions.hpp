// The reductions of one sweep. Those along the vectors keep one partial result per lane and fold
// the lanes at the end of each line; those across them accumulate in their variable.
#pragma once

#include <map>

#include "backends/cpu/emit/frame.hpp"

namespace pto::jit::cpu {

class Reductions {
 public:
  /// `lanes` is the width of one register; longer vectors are folded to it as they arrive.
  Reductions(Frame& frame, Value sweep, int lanes);

  void begin_sweep();
  void begin_line();
  /// The value of a RunningMax at `x`. `inside` is null if every lane is inside the tile.
  Lanes track_maximum(Value node, Lanes x, Lanes inside);
  void accumulate(Value node, Lanes terms, Lanes inside, const PerAxis<Lanes>& position);
  void end_line(const PerAxis<Lanes>& position);

  /// The partial results of a segment pass to its line through a record in memory.
  [[nodiscard]] llvm::StructType* record_type() const;
  void save(Lanes record);
  void merge(Lanes record);

 private:
  [[nodiscard]] bool is_along_vectors(Value node) const {
    return node->attributes.axis == inner_ || node->op == Op::RunningMax;
  }
  [[nodiscard]] DType accumulator_type(Value node) const;
  Lanes identity(Value node, DType dtype, int lanes);
  Lanes fold(Op combiner, Lanes vector, int lanes);
  Lanes rescaled(Value sum, Lanes partial, Lanes old_maximum, Lanes new_maximum);

  Frame& frame_;
  Code& code_;
  Shape domain_;
  Axis inner_;
  int lanes_;
  std::vector<Value> nodes_;
  std::map<Value, llvm::AllocaInst*> partials_;
  std::map<Value, Lanes> previous_maxima_;
};

}  // namespace pto::jit::cpu
