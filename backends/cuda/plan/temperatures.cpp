#include "backends/cuda/plan/temperatures.hpp"

#include <set>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/decisive.hpp"
#include "jit/passes/divisor_scale.hpp"
#include "jit/passes/exponentials.hpp"

namespace pto::jit::cuda {
namespace {

/// The rows that a softmax subtracts their own maximum from, and what those are chosen among.
std::set<Value> find_logits(const Program& lowered) {
  std::vector<Value> pending;
  for (const Value sum : find_all(lowered.body, Op::Reduce))
    if (const auto normaliser = match_normaliser(sum); normaliser && normaliser->is_exact)
      pending.push_back(match_exponential(normaliser->exponential).value().minuend);
  std::set<Value> logits;
  while (!pending.empty()) {
    const Value row = pending.back();
    pending.pop_back();
    if (logits.insert(row).second && (row->op == Op::Select || row->op == Op::Mask))
      pending.insert(pending.end(), row->operands.begin(), row->operands.end());
  }
  return logits;
}

bool is_quotient(Value node) { return node->op == Op::Div && node->dtype() == DType::FP32; }

/// Every quotient by one of these changes, so that equal ones still cancel.
std::set<Value> find_temperatures(const Program& lowered) {
  std::set<Value> temperatures;
  for (const Value row : find_logits(lowered))
    if (is_quotient(row) && row->operands[1]->shape() != row->shape())
      temperatures.insert(row->operands[1]);
  if (temperatures.empty()) return {};
  const NodeMap<bool> is_decisive = find_decisive(lowered);
  for (const Value quotient : find_all(lowered.body, Op::Div))
    if (is_decisive[quotient]) temperatures.erase(quotient->operands[1]);
  return temperatures;
}

constexpr DivisorRange kBothPartsNormal = {.limit = 64, .up = 64, .down = 64};

class TemperatureInverter final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    if (!is_quotient(node) || !temperatures_.contains(node->operands[1])) return copy(node);
    const Value scale = scale_into_range(out, mapped(node->operands[1]), kBothPartsNormal);
    const Value dividend = times(mapped(node->operands[0]), scale);
    const Value divisor = times(mapped(node->operands[1]), scale);

    // The high part falls short, so that the low one has its sign and an infinity stays one.
    const Value reciprocal = out.apply(Op::Div, {real(1), divisor});
    const Value high = times(reciprocal, real(1 - 0x1p-22));
    const Value shortfall = out.apply(Op::Fma, {out.apply(Op::Neg, {divisor}), high, real(1)});
    // The shortfall is NaN for a divisor of zero or infinity.
    const Value low = out.select(out.apply(Op::Lt, {real(0), shortfall}),
                                 times(shortfall, reciprocal), reciprocal);
    return out.apply(Op::Fma, {dividend, high, times(dividend, low)});
  }

  Value real(double value) { return out.real(DType::FP32, value); }
  Value times(Value a, Value b) { return out.apply(Op::Mul, {a, b}); }

  std::set<Value> temperatures_ = find_temperatures(source);
};

}  // namespace

Program invert_temperatures(const Program& lowered) { return TemperatureInverter{lowered}.run(); }

}  // namespace pto::jit::cuda
