// The matrix products of one kernel: which factors are packed, where to, and what is multiplied.
#pragma once

#include <map>

#include "backends/cpu/emit/frame.hpp"
#include "backends/cpu/emit/matrix/multiplication.hpp"

namespace pto::jit::cpu {

class Products {
 public:
  /// Reserves scratch memory for the packed factors.
  explicit Products(Frame& frame);

  [[nodiscard]] bool use_tiles() const;

  /// For a LoadPanel, or the Get of a computed factor.
  void prepare(Value node);
  void accumulate(Value product);

 private:
  struct Factor {
    Unit unit;
    std::optional<Strips> packed = {};
    /// If not zero, the product itself packs this many rows at a time, as it comes to them.
    std::int64_t batch_rows = 0;
    Panel panel = {};
    std::optional<Panel> next = {};  ///< Where the next trip will find it, if it is in a tensor.
  };

  Factor plan_left(Value node, bool is_reused, bool is_shared);
  Factor plan_right(Value node, bool is_streamed);
  void multiply_in_batches(const Factor& left, Multiplication work);
  Panel variable(int index);
  void clear(const Panel& result);
  void clear_unless_whole(const Panel& result);

  Frame& frame_;
  Code& code_;
  std::map<Value, Factor> factors_;
};

}  // namespace pto::jit::cpu
