#include "backends/ref/tile.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "jit/ir/access.hpp"

namespace pto::jit::ref {
namespace {

void adopt_region(Tile& result, const Tile& operand) {
  for (const Axis axis : kAxes) {
    if (std::min(result.valid[axis], operand.valid[axis]) == kUnbounded ||
        result.valid[axis] == operand.valid[axis])
      continue;
    const Counts left = result.counted();
    const Counts right = operand.counted_in(result.size);
    throw Violation{
        fill_in(kRegionsDiffer, std::array{left.rows, left.cols, right.rows, right.cols})};
  }
  for (const Axis axis : kAxes)
    result.valid[axis] = std::max(result.valid[axis], operand.valid[axis]);
}

template <class Visit>
void for_each_in_window(std::span<const Tile* const> operands, const Visit& visit) {
  for (std::int64_t row = operands[0]->integer(); row < operands[1]->integer(); ++row)
    for (std::int64_t col = operands[2]->integer(); col < operands[3]->integer(); ++col)
      visit(row, col);
}

/// Where a Gather or Scatter puts an element, counting row by row.
std::int64_t place_of(std::span<const Tile* const> operands, const Counts& position) {
  return operands[kOffset]->integer(position) + (position.rows * operands[kStrides]->integer()) +
         (position.cols * operands[kStrides + 1]->integer());
}

}  // namespace

Number element_of(Value node, const std::array<Number, 3>& in) {
  return evaluate_elementwise(node->op, node->operands.back()->dtype(), node->dtype(), in);
}

Tile elementwise(Value node, const Counts& size, std::span<const Tile* const> operands) {
  Tile result{size, {}};
  for (const Tile* operand : operands) adopt_region(result, *operand);
  std::array<Number, 3> in;
  for (std::size_t position = 0; position < result.elements.size(); ++position) {
    for (std::size_t k = 0; k < operands.size(); ++k)
      in[k] = operands[k]->elements[node->operands[k]->is_scalar() ? 0 : position];
    result.elements[position] = element_of(node, in);
  }
  return result;
}

Tile iota(Axis axis, const Counts& size) {
  Tile result{size, {}};
  for_each_position(size, [&](auto row, auto col) {
    result.at(row, col) = Number::from_integer(axis == Axis::Rows ? row : col);
  });
  return result;
}

Tile broadcast(const Tile& tile, Axis axis, const Counts& size) {
  Tile result{size, {}};
  result.valid = tile.valid;
  result.valid[axis] = tile.valid[axis] == 0 ? 0 : kUnbounded;
  for_each_position(size, [&](auto row, auto col) {
    result.at(row, col) = axis == Axis::Rows ? tile.at(0, col) : tile.at(row, 0);
  });
  return result;
}

Tile reduce(Value node, const Tile& tile) {
  const Axis axis = node->attributes.axis;
  const Op combiner = node->attributes.combiner;
  const DType working = is_float(node->dtype()) ? DType::FP64 : node->dtype();
  Counts size = tile.size;
  size[axis] = 1;
  Tile result{size, identity_of(combiner, working)};
  result.valid = tile.valid;
  result.valid[axis] = 1;
  for_each_position(tile.counted(), [&](auto row, auto col) {
    Number& total = result.elements[axis == Axis::Cols ? row : col];
    total = evaluate(combiner, working, total, tile.at(row, col));
  });
  for (Number& total : result.elements) total = convert(total, working, node->dtype());
  return result;
}

Tile matmul(Value node, const Tile& left, const Tile& right, const Tile& start) {
  Tile result = start;
  Tile product;
  product.valid = {left.valid.rows, right.valid.cols};
  adopt_region(result, product);
  const DType dtype = node->dtype();
  const std::int64_t depth = std::min(left.counted().cols, right.counted().rows);
  for_each_position(result.size, [&](auto row, auto col) {
    Number& total = result.at(row, col);
    if (is_float(dtype)) {
      double sum = total.real();
      for (std::int64_t k = 0; k < depth; ++k)
        sum += left.at(row, k).real() * right.at(k, col).real();
      total = convert(Number::from_real(sum), DType::FP64, dtype);
    } else {
      for (std::int64_t k = 0; k < depth; ++k)
        total = evaluate(Op::Add, dtype, total,
                         evaluate(Op::Mul, dtype, left.at(row, k), right.at(k, col)));
    }
  });
  return result;
}

Tile fillpad(const Tile& tile, Number fill) {
  Tile result{tile.size, fill};
  for_each_position(tile.counted(),
                    [&](auto row, auto col) { result.at(row, col) = tile.at(row, col); });
  return result;
}

Tile transpose(const Tile& tile) {
  Tile result{{tile.size.cols, tile.size.rows}, {}};
  result.valid = {tile.valid.cols, tile.valid.rows};
  for_each_position(tile.size, [&](auto i, auto j) { result.at(j, i) = tile.at(i, j); });
  return result;
}

Tile mask(std::span<const Tile* const> operands) {
  const Tile& tile = *operands.back();
  Tile result{tile.size, operands[kPayload]->elements[0]};
  for_each_in_window(operands,
                     [&](auto row, auto col) { result.at(row, col) = tile.at(row, col); });
  return result;
}

Tile gather(const Counts& size, std::span<const Tile* const> operands) {
  Tile result{size, {}};
  for_each_in_window(operands, [&](auto row, auto col) {
    result.at(row, col) = operands[kPayload]->elements.at(place_of(operands, {row, col}));
  });
  return result;
}

Tile scatter(Value node, std::span<const Tile* const> operands) {
  Tile result = *operands.back();
  result.valid = {kUnbounded, kUnbounded};
  for_each_in_window(operands, [&](auto row, auto col) {
    if (operands[kOffset]->integer({row, col}) < 0) return;
    Number& target = result.elements.at(place_of(operands, {row, col}));
    const Number given = operands[kPayload]->at(row, col);
    target = node->attributes.adds ? evaluate(Op::Add, node->dtype(), target, given) : given;
  });
  return result;
}

Tile item(const Tile& tile) {
  if (tile.valid.rows == 0 || tile.valid.cols == 0) throw Violation{kItemNotValid};
  return Tile{tile.elements[0]};
}

void print(const std::string& label, Value node, const Tile& tile) {
  const auto show = [&](Number number) {
    return is_float(node->dtype()) ? fmt::format(" {:.7g}", number.real())
                                   : fmt::format(" {}", number.integer());
  };
  const Counts valid = tile.counted();
  std::string text;
  if (node->is_scalar()) {
    text = fmt::format("{}:{}\n", label, valid.rows * valid.cols > 0 ? show(tile.elements[0]) : "");
  } else {
    text = fmt::format("{} [{}, {}]:\n", label, valid.rows, valid.cols);
    for (std::int64_t row = 0; row < valid.rows; ++row, text += '\n')
      for (std::int64_t col = 0; col < valid.cols; ++col) text += show(tile.at(row, col));
  }
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace pto::jit::ref
