#include "backends/ref/memory.hpp"

#include <algorithm>

#include <fmt/ranges.h>

namespace pto::jit::ref {

Memory::Memory(const Program& program, const std::int64_t* words)
    : program_(program),
      signature_(*program.signature),
      words_(words),
      histories_(program.tensors.size()) {}

Memory::Position Memory::origin(Value node, Operands operands) const {
  Position position{};
  for (int axis = 0; axis < parameter(node).rank(); ++axis)
    if (!node->attributes.is_indexed(axis)) position[axis] = operands[axis]->integer();
  return position;
}

bool Memory::is_inside(Value node, const Position& position, int axis) const {
  return position[axis] >= 0 && position[axis] < size(node, axis);
}

void Memory::require_inside(Value node, const Position& position, int axis) const {
  if (!is_inside(node, position, axis))
    throw Violation{
        fill_in(offset_outside(node->index(), axis), std::array{position[axis], size(node, axis)})};
}

Memory::Window Memory::window(Value node, Operands operands, const Counts& limits,
                              bool fills) const {
  const int rank = parameter(node).rank();
  const PerAxis<int>& spanned = node->attributes.tensor_axes;
  const bool is_load = node->op == Op::LoadTile;
  Window window{origin(node, operands), {}, {}};
  for (int axis = 0; axis < rank; ++axis)
    if (axis != spanned.rows && axis != spanned.cols && !node->attributes.is_indexed(axis))
      require_inside(node, window.origin, axis);

  const Counts asked = {operands[rank]->integer(), operands[rank + 1]->integer()};
  for (const Axis axis : kAxes) {
    window.end[axis] = std::clamp<std::int64_t>(asked[axis], 0, limits[axis]);
    if (spanned[axis] < 0) continue;
    const int along = spanned[axis];
    const std::int64_t first = window.origin[along];
    const bool goes_back = node->attributes.steps[along] < 0;
    const std::int64_t step = std::abs(node->attributes.steps[along]);
    // How far the tile starts from the end of the tensor that it moves away from.
    const std::int64_t start =
        goes_back ? size(node, along) - 1 - std::max<std::int64_t>(first, -1) : first;
    if (start < 0 && !fills)
      throw Violation{
          goes_back ? fill_in(offset_past_end(node->index(), along, is_load),
                              std::array{first, size(node, along)})
                    : fill_in(offset_negative(node->index(), along, is_load), std::array{first})};
    // From further back no element reaches the tensor, and the distances below could overflow.
    const std::int64_t reach = capped_product(limits[axis], step, Facts{}.high - kLargestSpan);
    const std::int64_t offset = std::max(start, -reach);
    window.begin[axis] = std::max<std::int64_t>(ceil_div(-offset, step), 0);
    window.end[axis] =
        std::clamp<std::int64_t>(ceil_div(size(node, along) - offset, step), 0, window.end[axis]);
  }
  return window;
}

void* Memory::touch(Value node, const Position& position, Touch how) {
  const Parameter& tensor = parameter(node);
  std::int64_t offset = 0;
  std::int64_t ordinal = 0;
  std::int64_t count = 1;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    offset += position[axis] * words_[tensor.stride_word(axis)];
    ordinal = (ordinal * size(node, axis)) + position[axis];
    count *= size(node, axis);
  }

  if (iteration_ != kNobody && program_.tensors[node->index()].written) {
    histories_[node->index()].resize(count);
    History& history = histories_[node->index()][ordinal];
    if (history.iteration == kNobody) history.iteration = iteration_;
    history.shared |= history.iteration != iteration_;
    history.touches |= 1U << static_cast<unsigned>(how);
    // Iterations may meet on an element only if all of them read it, or all update it by one
    // atomic.
    if (history.shared &&
        (how == Touch::Store || history.touches != 1U << static_cast<unsigned>(how)))
      throw Violation{fmt::format(
          "grid iterations {} and {} race on element [{}] of argument {}: one writes what the "
          "other touches, and their order is not defined",
          history.iteration, iteration_, fmt::join(std::span{position}.first(tensor.rank()), ", "),
          node->index() + 1)};
  }
  return reinterpret_cast<std::byte*>(words_[tensor.word]) + (offset * bytes_of(tensor.dtype));
}

void* Memory::touch(Value node, Operands operands, const Window& window, const Counts& element,
                    Touch how) {
  Position position = window.origin;
  for (const Axis axis : kAxes)
    if (const int along = node->attributes.tensor_axes[axis]; along >= 0)
      position[along] += element[axis] * node->attributes.steps[along];
  for (int axis = 0; axis < parameter(node).rank(); ++axis) {
    if (!node->attributes.is_indexed(axis)) continue;
    position[axis] = operands[axis]->integer(element);
    if (!is_inside(node, position, axis)) return nullptr;
  }
  return touch(node, position, how);
}

Tile Memory::load(Value node, const Counts& size, Operands operands) {
  const bool fills = std::ssize(operands) > parameter(node).rank() + 2;
  const Window loaded = window(node, operands, size, fills);
  Tile tile{size, fills ? operands.back()->elements[0] : Number{}};
  if (!fills) tile.valid = loaded.end;
  for_each_position(loaded.end, [&](auto row, auto col) {
    if (row < loaded.begin.rows || col < loaded.begin.cols) return;
    if (const void* address = touch(node, operands, loaded, {row, col}, Touch::Read))
      tile.at(row, col) = load_element(node->dtype(), address);
  });
  return tile;
}

void Memory::store(Value node, Operands operands) {
  const Tile& tile = *operands.back();
  const Window stored = window(node, operands, tile.counted(), node->attributes.clips);
  const DType dtype = node->dtype();
  const bool is_atomic = node->op == Op::AtomicTile;
  const Op combiner = node->attributes.combiner;
  const Touch update =
      combiner == Op::Add ? Touch::Add : (combiner == Op::Max ? Touch::Max : Touch::Min);
  for_each_position(stored.end, [&](auto row, auto col) {
    if (row < stored.begin.rows || col < stored.begin.cols) return;
    void* address = touch(node, operands, stored, {row, col}, is_atomic ? update : Touch::Store);
    if (address == nullptr) return;
    const Number value = tile.at(row, col);
    store_element(
        dtype, address,
        is_atomic ? evaluate(combiner, dtype, load_element(dtype, address), value) : value);
  });
}

Tile Memory::fetch_add(Value node, Operands operands) {
  const Position position = origin(node, operands);
  for (int axis = 0; axis < parameter(node).rank(); ++axis) require_inside(node, position, axis);
  void* address = touch(node, position, Touch::Add);
  const Number old = load_element(node->dtype(), address);
  store_element(node->dtype(), address,
                evaluate(Op::Add, node->dtype(), old, operands.back()->elements[0]));
  return Tile{old};
}

Tile Memory::read(Value node, Operands operands) {
  const Position position = origin(node, operands);
  const int rank = parameter(node).rank();
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ssize(operands) > rank && !is_inside(node, position, axis)) return *operands.back();
    require_inside(node, position, axis);
  }
  return Tile{load_element(node->dtype(), touch(node, position, Touch::Read))};
}

void Memory::write(Value node, Operands operands) {
  const Position position = origin(node, operands);
  for (int axis = 0; axis < parameter(node).rank(); ++axis) require_inside(node, position, axis);
  store_element(node->dtype(), touch(node, position, Touch::Store), operands.back()->elements[0]);
}

}  // namespace pto::jit::ref
