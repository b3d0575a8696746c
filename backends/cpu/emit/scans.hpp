// The scans of one sweep. Those along the vectors double their reach within each register and carry
// a total to the next; those across them keep the line before in scratch memory.
#pragma once

#include <map>
#include <vector>

#include "backends/cpu/emit/step.hpp"

namespace pto::jit::cpu {

class Scans {
 public:
  /// `lanes` is the width of one register.
  Scans(Frame& frame, Value sweep, int lanes);

  /// Whether the sweep must walk `axis` from its end.
  [[nodiscard]] bool reverses(Axis axis) const;
  Lanes emit(Step& step, Value scan);

 private:
  using Items = std::vector<Lanes>;  ///< A vector for each tile of a scan.

  Items combined_if(Lanes has_earlier, Value scan, const Items& earlier, const Items& later);
  Items moved(const Items& items, llvm::function_ref<int(int)> source_of_lane);
  Items within_register(Value scan, Items items, Lanes first);
  Items along_vectors(Step& step, Value scan, const Items& items);
  Items across_vectors(Step& step, Value scan, const Items& items);

  Frame& frame_;
  Code& code_;
  Axis inner_;
  int lanes_;
  std::vector<Value> scans_;
  std::map<Value, std::vector<llvm::AllocaInst*>> carries_;
  std::map<Value, Items> results_;
};

}  // namespace pto::jit::cpu
