#include "jit/stages/line_accesses.hpp"

#include <map>
#include <set>

#include "jit/stages/iterations.hpp"

namespace pto::jit {
namespace {

/// A smaller tensor stays in the cache, and a copy would cost more than it saves.
constexpr std::int64_t kFewestElements = 1 << 18;
/// A copy pays if the kernel moves one element in this many.
constexpr std::int64_t kSparsest = 4;

struct Moves {
  /// Has -1 for an access that is not a line, or that runs an unknown number of times.
  std::set<int> axes;
  Term elements = 0;
};

std::map<int, Moves> count_moves(const Program& traced) {
  std::map<int, Moves> moves;
  walk_with_runs(traced.body, Term{1}, [&](Value node, const std::optional<Term>& times) {
    if ((node->op != Op::LoadTile && node->op != Op::StoreTile) || node->is_scalar()) return;
    const Axis along = inner_axis(node->shape());
    const bool is_line = node->shape()[other(along)].is_one() && node->attributes.indexed_axes == 0;
    Moves& tensor = moves[node->index()];
    tensor.axes.insert(is_line && times ? node->attributes.tensor_axes[along] : -1);
    if (times)
      tensor.elements = tensor.elements + (*times * compose::extent_of(node->shape()[along]));
  });
  return moves;
}

}  // namespace

LineAccesses::LineAccesses(const Program& traced) : tensors_(traced.signature->parameters.size()) {
  Builder out{traced, Folding::On};
  const compose::Composing composing{out};
  for (const auto& [position, tensor] : count_moves(traced))
    if (traced.signature->parameters[position].role != Role::InOut && tensor.axes.size() == 1 &&
        !tensor.axes.contains(-1))
      tensors_[position].emplace(Lines{*tensor.axes.begin(), HostValue{tensor.elements.value()}});
}

int LineAccesses::transposed_axis(int position, const detail::Layout& tensor,
                                  const std::int64_t* words) const {
  const std::optional<Lines>& lines = tensors_[position];
  if (!lines || tensor.strides[lines->axis] == 1 || tensor.shape[lines->axis] < kCopiedSide)
    return -1;
  const std::int64_t elements = detail::element_count(tensor.shape);
  // A copy would hold every repeat of a broadcast or a sliding window.
  if (elements < kFewestElements || may_repeat_elements(tensor) ||
      lines->elements.evaluate(words).value_or(0) < elements / kSparsest)
    return -1;
  for (int axis = 0; axis < std::ssize(tensor.shape); ++axis)
    if (tensor.strides[axis] == 1 && tensor.shape[axis] >= kCopiedSide / 4) return axis;
  return -1;
}

}  // namespace pto::jit
