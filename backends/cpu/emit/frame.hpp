// What all the code of one kernel shares: its scalars, its tensors, and its tiles in scratch
// memory.
#pragma once

#include <vector>

#include "backends/cpu/emit/panel.hpp"
#include "backends/cpu/plan/stream_plan.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit::cpu {

class Frame {
 public:
  /// Lays tile variables and scratch tensors out from `scratch`.
  Frame(Code& emitter, const Program& planned, Lanes words, Lanes scratch);

  [[nodiscard]] Lanes scratch_bytes() const { return scratch_bytes_; }
  Lanes argument(int word, DType dtype);
  Lanes extent(Size size) {
    return size.is_named() ? argument(size.dim, DType::INT64) : code.index(size.number);
  }

  /// The address `offset` elements into the tensor that `access` names.
  Lanes tensor_address(Value access, Lanes offset) {
    return code.address(access->dtype(), tensors_[access->index()], offset);
  }
  /// The address of an element of a variable. An axis of extent 1 ignores its index. Rows are
  /// padded, so a whole vector can be written at any multiple of its lanes, and read at any
  /// element.
  Lanes variable_address(int variable, const PerAxis<Lanes>& position = {});
  /// The elements from one row of a variable to the next.
  Lanes pitch(Size size);
  /// More scratch memory, laid out as a variable's is. Only before `scratch_bytes` is used.
  Lanes reserve(const Type& type);
  Strips reserve(Strips strips, std::int64_t cols);
  /// Where a load of a fixed shape finds its tile.
  Panel panel_of(Value load);

  Code& code;
  const Program& program;
  const StreamPlan stream_plan;
  /// Outside a sweep a scalar, and inside one the vector at the current position.
  NodeMap<Lanes> values;
  const NodeMap<Value> first_siblings;
  /// For a scan across the vectors, where it keeps a line of each of its tiles.
  std::map<Value, std::vector<Lanes>> earlier_lines;
  /// For a load that `is_transposed_first`, its copy.
  std::map<Value, Strips> transposed;

 private:
  Lanes words_;
  Lanes scratch_;
  Lanes scratch_bytes_;
  std::vector<Lanes> tensors_;
  std::vector<Lanes> variables_;
};

}  // namespace pto::jit::cpu
