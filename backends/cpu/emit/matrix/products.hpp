// The matrix products of one kernel: which factors are packed, where to, and what is multiplied.
#pragma once

#include <map>

#include "backends/cpu/emit/frame.hpp"
#include "backends/cpu/emit/matrix/micro_kernel.hpp"

namespace pto::jit::cpu {

class Products {
 public:
  /// Reserves scratch memory for the packed factors.
  explicit Products(Frame& frame);

  /// For a LoadPanel, or the Get of a computed factor.
  void prepare(Value node);
  void accumulate(Value product);

 private:
  struct Factor {
    std::optional<Strips> packed;
    Panel panel = {};
    std::optional<Panel> next = {};  ///< Where the next trip will find it, if it is in a tensor.
  };

  Factor plan(Value node, Axis summed, bool is_reused);
  Panel locate(Value node);
  Panel variable(int index);
  void clear_unless_whole(const Panel& result);

  Frame& frame_;
  Code& code_;
  std::map<Value, Factor> factors_;
};

}  // namespace pto::jit::cpu
