#include "backends/cpu/lookahead.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "backends/cpu/arithmetic.hpp"

namespace pto::jit::cpu {
namespace {

/// More lines than this at once would only wait for one another.
constexpr std::int64_t kMostLines = 16;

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
  const std::int64_t elements_per_line = kCacheLine / bytes_of(panel.dtype);
  const std::int64_t lines_along = ceil_div(panel.extents[*along], elements_per_line);
  const std::int64_t lines = lines_along * panel.extents[other(*along)];
  const std::int64_t count = std::min(ceil_div(lines, shares), kMostLines);

  const Lanes first = code.CreateMul(share, code.index(count));
  code.loop(first, code.minimum(code.plus(first, count), code.index(lines)), 1, [&](Lanes line) {
    PerAxis<Lanes> position;
    position[other(*along)] = code.CreateUDiv(line, code.index(lines_along));
    position[*along] = code.CreateMul(code.CreateURem(line, code.index(lines_along)),
                                      code.index(elements_per_line));
    code.prefetch(panel.address(code, position.rows, position.cols), Cache::Second);
  });
}

}  // namespace pto::jit::cpu
