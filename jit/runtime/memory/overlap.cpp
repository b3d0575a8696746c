#include "jit/runtime/memory/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <span>

#include "jit/support.hpp"

namespace pto {
namespace jit {
namespace {

using detail::Layout;

/// `step` times any count from 0 to `most`.
struct Term {
  std::int64_t step = 0;
  std::int64_t most = 0;
};

/// Whether the terms, largest step first, can add up to `target`.
bool can_reach(std::span<const Term> terms, std::int64_t target, int& budget) {
  if (terms.empty()) return target == 0;
  if (--budget < 0) return true;
  const Term first = terms[0];
  std::int64_t divisor = first.step;
  std::int64_t reach_of_rest = 0;
  for (const Term& term : terms.subspan(1)) {
    divisor = std::gcd(divisor, term.step);
    reach_of_rest += term.step * term.most;
  }
  if (target % divisor != 0) return false;
  const std::int64_t fewest =
      ceil_div(std::max<std::int64_t>(target - reach_of_rest, 0), first.step);
  for (std::int64_t count = std::min(first.most, target / first.step); count >= fewest; --count)
    if (can_reach(terms.subspan(1), target - (count * first.step), budget)) return true;
  return false;
}

/// `step(axis)` gives an axis's extent and its stride.
template <class Step>
ByteRange range_from(std::int64_t start, DType dtype, int rank, const Step& step) {
  const std::int64_t bytes = bytes_of(dtype);
  ByteRange range{start, start + bytes};
  for (int axis = 0; axis < rank; ++axis) {
    const auto [extent, stride] = step(axis);
    if (extent == 0) return {start, start};
    const std::int64_t reach = (extent - 1) * stride * bytes;
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

}  // namespace

ByteRange byte_range(const Layout& layout) {
  return range_from(reinterpret_cast<std::int64_t>(layout.data), layout.dtype,
                    static_cast<int>(layout.shape.size()),
                    [&](int axis) { return std::pair{layout.shape[axis], layout.strides[axis]}; });
}

ByteRange byte_range(const Parameter& tensor, const std::int64_t* words) {
  return range_from(words[tensor.word], tensor.dtype, tensor.rank(), [&](int axis) {
    return std::pair{value_of(tensor.extents[axis], words), words[tensor.stride_word(axis)]};
  });
}

bool is_same_view(const Layout& a, const Layout& b) {
  if (a.data != b.data || a.dtype != b.dtype || a.shape != b.shape) return false;
  for (std::size_t axis = 0; axis < a.shape.size(); ++axis)
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  return true;
}

}  // namespace jit

// Count `a` up from its lowest byte and `b` down from its highest: they meet if the steps taken
// add up to the distance between those two.
bool detail::overlap(const Layout& a, const Layout& b) {
  using namespace jit;
  if (!byte_range(a).intersects(byte_range(b))) return false;
  std::array<Term, (2 * detail::kMaxRank) + 2> terms;
  std::size_t count = 0;
  const auto add = [&](std::int64_t step, std::int64_t most) {
    if (step == 0 || most == 0) return;
    auto* same = std::ranges::find(terms, step, &Term::step);
    if (same != terms.end())
      same->most += most;
    else
      terms[count++] = {step, most};
  };
  for (const Layout* layout : {&a, &b}) {
    add(1, bytes_of(layout->dtype) - 1);
    for (std::size_t axis = 0; axis < layout->shape.size(); ++axis)
      add(std::abs(layout->strides[axis]) * bytes_of(layout->dtype), layout->shape[axis] - 1);
  }
  std::ranges::sort(terms, std::greater{}, &Term::step);
  int budget = 1 << 16;
  return can_reach(std::span{terms}.first(count), byte_range(b).end - 1 - byte_range(a).begin,
                   budget);
}

bool detail::may_repeat_elements(const Layout& layout) {
  const std::size_t rank = layout.shape.size();
  if (std::ranges::find(layout.shape, 0) != layout.shape.end()) return false;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (layout.shape[axis] == 1) continue;
    const std::int64_t step = std::abs(layout.strides[axis]);
    std::int64_t covered = 0;
    for (std::size_t inner = 0; inner < rank; ++inner)
      if (const std::int64_t inner_step = std::abs(layout.strides[inner]);
          inner != axis && inner_step <= step)
        covered += inner_step * (layout.shape[inner] - 1);
    if (step <= covered) return true;
  }
  return false;
}

}  // namespace pto
