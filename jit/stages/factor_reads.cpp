#include "jit/stages/factor_reads.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "jit/stages/iterations.hpp"

namespace pto::jit {
namespace {

struct FactorUses {
  std::set<std::pair<int, int>> axes;  ///< The summed one and the other, for each product.
  std::set<Value> loads;
  Term multiplications = 0;
};

void note_factor(Value product, Axis summed, const Term& runs, std::map<int, FactorUses>& uses) {
  Value factor = product->operands[summed == Axis::Cols ? 0 : 1];
  const std::int64_t depth = factor->shape()[summed].number;
  for (; factor->op == Op::Transpose; factor = factor->operands[0]) summed = other(summed);
  if (factor->op != Op::LoadTile || factor->attributes.indexed_axes != 0) return;
  const PerAxis<int>& axes = factor->attributes.tensor_axes;
  FactorUses& tensor = uses[factor->index()];
  tensor.axes.emplace(axes[summed], axes[other(summed)]);
  tensor.loads.insert(factor);
  const Shape& shape = product->shape();
  tensor.multiplications =
      tensor.multiplications + (runs * (shape.rows.number * shape.cols.number * depth));
}

bool repeats_elements(const Parameter& tensor, const std::int64_t* words, std::int64_t elements) {
  std::int64_t span = 1;
  for (int axis = 0; axis < tensor.rank(); ++axis)
    span += (value_of(tensor.extents[axis], words) - 1) * std::abs(words[tensor.stride_word(axis)]);
  return span < elements;
}

/// How many multiplications of each element repay a copy that turns it.
std::int64_t uses_to_turn(DType dtype) {
  if (bytes_of(dtype) == 1) return 256;
  return dtype == DType::FP32 ? 1024 : Facts{}.high;
}

}  // namespace

FactorReads::FactorReads(const Program& traced) : inputs_(traced.signature->parameters.size()) {
  Builder out{traced, Folding::On};
  const compose::Composing composing{out};
  std::map<int, FactorUses> uses;
  walk_with_runs(traced.body, Term{1}, [&](Value node, const std::optional<Term>& runs) {
    if (node->op != Op::MatMul || !runs) return;
    for (const Axis summed : kAxes) note_factor(node, summed, *runs, uses);
  });
  walk(traced.body, [&](Value node) {
    if (reads_tensor(node->op) && !uses[node->index()].loads.contains(node))
      uses[node->index()].axes.emplace(-1, -1);
  });
  for (const auto& [position, use] : uses) {
    const Parameter& tensor = traced.signature->parameters[position];
    const auto [summed, kept] = *use.axes.begin();
    if (tensor.role == Role::In && !tensor.is_optional && bytes_of(tensor.dtype) <= 4 &&
        use.axes.size() == 1 && summed >= 0 && kept >= 0)
      inputs_[position].emplace(
          Input{tensor, summed, kept, HostValue{use.multiplications.value()}});
  }
}

int FactorReads::axis_of_copy(int position, const std::int64_t* words, bool is_aligned) const {
  // Fewer multiplications take no longer than one more launch.
  constexpr std::int64_t kLeastWork = 1 << 26;
  constexpr std::int64_t kUsesToAlign = 128;
  constexpr std::int64_t kShortestLine = 64;
  const std::optional<Input>& input = inputs_[position];
  if (!input) return -1;
  const auto& [tensor, summed, kept, multiplications] = *input;
  const auto stride = [&, &tensor = tensor](int axis) {
    return std::abs(words[tensor.stride_word(axis)]);
  };
  const int nearest = stride(summed) <= stride(kept) ? summed : kept;
  if (is_aligned && (nearest == summed || is_half(tensor.dtype))) return -1;

  std::int64_t elements = 1;
  for (const Size extent : tensor.extents)
    elements = capped_product(elements, value_of(extent, words));
  const std::int64_t work = multiplications.evaluate(words).value_or(0);
  // A copy would hold every repeat of a broadcast or a sliding window.
  if (work < kLeastWork || elements == 0 || repeats_elements(tensor, words, elements)) return -1;
  const int axis = work / elements >= uses_to_turn(tensor.dtype) ? summed : nearest;
  const bool helps = axis != nearest || (!is_aligned && work / elements >= kUsesToAlign);
  return helps && value_of(tensor.extents[axis], words) >= kShortestLine ? axis : -1;
}

}  // namespace pto::jit
