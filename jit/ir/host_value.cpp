#include "jit/ir/host_value.hpp"

#include <algorithm>
#include <array>

namespace pto::jit {

HostValue::HostValue(Value value) {
  std::vector<Value> appended;
  if (!append(value, appended)) steps_.clear();
}

bool HostValue::append(Value value, std::vector<Value>& appended) {
  if (std::ranges::find(appended, value) != appended.end()) return true;
  // A costly float function may round differently here and on the device.
  const bool is_exact = !is_float(value->dtype()) || info(value->op).cost == detail::Cost::Cheap;
  if (!is_pure(value->op) || value->op == Op::Bitcast || value->op == Op::Mask || !is_exact ||
      is_fp8(value->dtype()))
    return false;

  Step step{value->op, value->dtype(), value->dtype(), value->index(), value->attributes.constant,
            {}};
  for (std::size_t position = 0; const Value operand : value->operands) {
    if (!append(operand, appended)) return false;
    step.operands[position++] =
        static_cast<std::uint8_t>(std::ranges::find(appended, operand) - appended.begin());
    step.operand_dtype = operand->dtype();
  }
  appended.push_back(value);
  steps_.push_back(step);
  return steps_.size() <= kMaxSteps;
}

std::optional<std::int64_t> HostValue::evaluate(const std::int64_t* words) const {
  if (steps_.empty()) return std::nullopt;
  std::array<std::int64_t, kMaxSteps> bits;
  bits[0] = 0;
  for (std::size_t position = 0; const Step& step : steps_) {
    const auto operand = [&](int k) { return Number::from_integer(bits[step.operands[k]]); };
    Number result = step.constant;
    if (step.op == Op::Argument)
      result = load_element(step.dtype, &words[step.word]);
    else if (step.op != Op::Constant)
      result = evaluate_elementwise(step.op, step.operand_dtype, step.dtype,
                                    {operand(0), operand(1), operand(2)});
    bits[position++] = result.integer();
  }
  return bits[steps_.size() - 1];
}

}  // namespace pto::jit
