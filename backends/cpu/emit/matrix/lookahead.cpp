#include "backends/cpu/emit/matrix/lookahead.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "backends/cpu/emit/arithmetic.hpp"

namespace pto::jit::cpu {
namespace {

/// More lines than this at once would only wait for one another.
constexpr std::int64_t kMostLines = 24;

struct Innermost {
  bool operator()(Value a, Value b) const {
    return std::pair{a->depth, a->id} > std::pair{b->depth, b->id};
  }
};

void collect_inputs(Value value, std::set<Value, Innermost>& inputs) {
  if (!inputs.insert(value).second || !is_elementwise(value->op)) return;
  for (const Value operand : value->operands) collect_inputs(operand, inputs);
}

Lanes recomputed(Frame& frame, Value value, std::map<Value, Lanes>& known) {
  if (const auto found = known.find(value); found != known.end()) return found->second;
  if (!is_elementwise(value->op)) return frame.values[value];
  llvm::SmallVector<Lanes> operands;
  for (const Value operand : value->operands) operands.push_back(recomputed(frame, operand, known));
  return known[value] = emit_elementwise(frame.code, value, operands);
}

}  // namespace

Lanes on_next_trip(Frame& frame, Value value) {
  Code& code = frame.code;
  std::set<Value, Innermost> inputs;
  collect_inputs(value, inputs);
  // The counters turn like an odometer's wheels, so each stays in the range that divisions rely on.
  std::map<Value, Lanes> known;
  Lanes carry = code.getTrue();
  for (const Value counter : inputs) {
    if (counter->op != Op::Counter) continue;
    const Lanes next =
        code.CreateAdd(frame.values[counter], code.CreateZExt(carry, code.getInt64Ty()));
    carry = code.CreateICmpEQ(next, frame.values[counter->operands[1]]);
    known[counter] = code.CreateSelect(carry, code.index(0), next);
  }
  return recomputed(frame, value, known);
}

void prefetch_share(Code& code, const Panel& panel, Lanes share, std::int64_t shares) {
  const std::optional<Axis> along = panel.unit_axis(code);
  if (!along) return;
  const Axis across = other(*along);
  const std::int64_t elements_per_line = kCacheLine / bytes_of(panel.dtype);
  const std::int64_t lines = ceil_div(panel.extents[*along], elements_per_line);

  // A share is a rectangle, a piece of one row or several whole ones, so one address serves it all.
  const std::int64_t rows = ceil_div(panel.extents[across], shares);
  const std::int64_t length =
      ceil_div(lines, std::max<std::int64_t>(shares / panel.extents[across], 1));
  const std::int64_t pieces = ceil_div(lines, length);
  share = code.minimum(share, code.index((ceil_div(panel.extents[across], rows) * pieces) - 1));
  PerAxis<Lanes> corner;
  corner[across] = code.CreateMul(code.CreateUDiv(share, code.index(pieces)), code.index(rows));
  corner[*along] = code.CreateMul(code.CreateURem(share, code.index(pieces)),
                                  code.index(length * elements_per_line));
  Lanes start = panel.address(code, corner.rows, corner.cols);
  for (std::int64_t line = 0; line < std::min(rows * length, kMostLines); ++line) {
    if (line > 0 && line % length == 0)
      start = code.address(panel.dtype, start, panel.strides[across]);
    code.prefetch(code.address(DType::INT8, start, code.index(line % length * kCacheLine)),
                  Cache::Second);
  }
}

}  // namespace pto::jit::cpu
