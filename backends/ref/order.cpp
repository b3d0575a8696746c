#include "backends/ref/order.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "jit/ir/scan.hpp"

namespace pto::jit::ref {
namespace {

/// In the order of `extreme`, which NaN leads.
bool precedes(Op extreme, DType dtype, Number a, Number b) {
  if (is_float(dtype) && std::isnan(a.real())) return !std::isnan(b.real());
  return evaluate(extreme == Op::Max ? Op::Gt : Op::Lt, dtype, a, b).integer() != 0;
}

}  // namespace

/// One element after another. A running sum is kept in FP64, as a reduction is.
Tile scan(Value node, const NodeMap<Tile>& values) {
  using Numbers = std::vector<Number>;
  const bool adds_floats = is_running_sum(node) && is_float(node->dtype());
  const auto outside = [&](Value scalar) { return values[scalar].elements[0]; };
  const auto apply = [&](Value operation, const Numbers& operands) {
    if (adds_floats) return evaluate(Op::Add, DType::FP64, operands[0], operands[1]);
    std::array<Number, 3> in;
    std::ranges::copy(operands, in.begin());
    return element_of(operation, in);
  };

  const Axis axis = node->attributes.axis;
  const std::int64_t count = values[count_of(node)].integer();
  Tile result{values[tiles_of(node)[0]].size, {}};
  for (Counts at; at[other(axis)] < result.size[other(axis)]; ++at[other(axis)]) {
    Numbers total;
    for (std::int64_t step = 0; step < count; ++step) {
      at[axis] = node->attributes.reversed ? count - 1 - step : step;
      Numbers next;
      for (const Value tile : tiles_of(node)) next.push_back(values[tile].at(at.rows, at.cols));
      total = step == 0 ? next : combine(node, total, next, outside, apply);
      result.at(at.rows, at.cols) =
          adds_floats ? convert(total[0], DType::FP64, node->dtype()) : total[node->index()];
    }
  }
  return result;
}

Tile arg_extreme(Value node, const Counts& size, const Tile& tile, std::int64_t count) {
  const bool along_rows = node->attributes.axis == Axis::Cols;
  Tile result{size, {}};
  for (std::int64_t line = 0; Number & found : result.elements) {
    const auto element = [&](std::int64_t k) {
      return along_rows ? tile.at(line, k) : tile.at(k, line);
    };
    std::int64_t best = count > 0 ? 0 : -1;
    for (std::int64_t k = 1; k < count; ++k)
      if (precedes(node->attributes.combiner, node->operands[0]->dtype(), element(k),
                   element(best)))
        best = k;
    found = Number::from_integer(best);
    ++line;
  }
  return result;
}

Tile sort(Value node, const Counts& size, const Tile& tile, std::int64_t count) {
  const auto is_earlier = std::bind_front(precedes, Op::Max, node->operands[0]->dtype());
  Tile result{size, {}};
  std::vector<std::int64_t> cols(count);
  for (std::int64_t row = 0; row < size.rows; ++row) {
    std::iota(cols.begin(), cols.end(), 0);
    std::ranges::sort(cols, [&](std::int64_t a, std::int64_t b) {
      return a < b ? !is_earlier(tile.at(row, b), tile.at(row, a))
                   : is_earlier(tile.at(row, a), tile.at(row, b));
    });
    for (std::int64_t rank = 0; rank < std::min(count, size.cols); ++rank)
      result.at(row, rank) =
          node->index() == 0 ? tile.at(row, cols[rank]) : Number::from_integer(cols[rank]);
  }
  return result;
}

}  // namespace pto::jit::ref
