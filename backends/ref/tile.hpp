// A tile as the interpreter holds it, and the meaning of each operation on tiles alone.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "jit/ir/faults.hpp"

namespace pto::jit::ref {

using Counts = PerAxis<std::int64_t>;

struct Tile {
  Counts size = {1, 1};
  Counts valid = {kUnbounded, kUnbounded};
  std::vector<Number> elements;

  Tile() = default;
  Tile(const Counts& extents, Number fill)
      : size(extents), elements(capped_product(extents.rows, extents.cols), fill) {}
  explicit Tile(Number scalar) : Tile({1, 1}, scalar) {}

  Number& at(std::int64_t row, std::int64_t col) { return elements[(row * size.cols) + col]; }
  [[nodiscard]] Number at(std::int64_t row, std::int64_t col) const {
    return elements[(row * size.cols) + col];
  }
  [[nodiscard]] std::int64_t integer() const { return elements[0].integer(); }
  /// An axis of extent 1 repeats.
  [[nodiscard]] std::int64_t integer(const Counts& position) const {
    return at(size.rows == 1 ? 0 : position.rows, size.cols == 1 ? 0 : position.cols).integer();
  }

  /// The valid extents, with an unbounded one counted in full.
  [[nodiscard]] Counts counted() const { return counted_in(size); }
  [[nodiscard]] Counts counted_in(const Counts& whole) const {
    return {valid.rows == kUnbounded ? whole.rows : valid.rows,
            valid.cols == kUnbounded ? whole.cols : valid.cols};
  }
};

/// A broken rule, before the interpreter adds the kernel and the line.
struct Violation {
  std::string text;
};

template <class Visit>
void for_each_position(const Counts& extents, const Visit& visit) {
  if (extents.cols == 0) return;
  for (std::int64_t row = 0; row < extents.rows; ++row)
    for (std::int64_t col = 0; col < extents.cols; ++col) visit(row, col);
}

/// An element-wise operation on one element of each operand.
Number element_of(Value node, const std::array<Number, 3>& in);
Tile elementwise(Value node, const Counts& size, std::span<const Tile* const> operands);
Tile iota(Axis axis, const Counts& size);
Tile broadcast(const Tile& tile, Axis axis, const Counts& size);
Tile reduce(Value node, const Tile& tile);
Tile matmul(Value node, const Tile& left, const Tile& right, const Tile& start);
Tile fillpad(const Tile& tile, Number fill);
Tile transpose(const Tile& tile);
/// These three take the operands of their nodes, which start with a window.
Tile mask(std::span<const Tile* const> operands);
Tile gather(const Counts& size, std::span<const Tile* const> operands);
Tile scatter(Value node, std::span<const Tile* const> operands);
Tile item(const Tile& tile);
void print(const std::string& label, Value node, const Tile& tile);

}  // namespace pto::jit::ref
