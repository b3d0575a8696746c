#include "python/src/independent_dim.hpp"

#include <algorithm>

#include "jit/ir/access.hpp"

namespace pto_tile {
namespace {

namespace jit = pto::jit;

/// Whether an axis of the grid deals out the slices along a Dim, and is used for nothing else.
class SliceTest {
 public:
  SliceTest(const jit::Program& traced, jit::Value grid, int axis, jit::Size dim)
      : traced_(traced),
        grid_(grid),
        stop_((axis * jit::kBoundsPerAxis) + 1),
        counter_(grid->regions[0].parameters[axis]),
        dim_(dim) {}

  [[nodiscard]] bool passes() const {
    bool passes = jit::is_constant(grid_->operands[stop_ - 1], 0) &&
                  jit::is_constant(grid_->operands[stop_ + 1], 1) &&
                  std::ranges::all_of(traced_.signature->parameters,
                                      [&](const jit::Parameter& each) { return suits(each); });
    walk(traced_.body, [&](jit::Value node) { passes = passes && suits(node); });
    return passes;
  }

 private:
  [[nodiscard]] bool is_sliced(const jit::Parameter& tensor) const {
    return tensor.is_tensor() && tensor.extents[0] == dim_;
  }

  [[nodiscard]] bool suits(const jit::Parameter& parameter) const {
    return std::ranges::count(parameter.extents, dim_) == (is_sliced(parameter) ? 1 : 0) &&
           (is_sliced(parameter) || !parameter.is_output());
  }

  [[nodiscard]] bool tells_place(jit::Value value) const {
    return value == counter_ || jit::equals_extent(value, dim_);
  }

  [[nodiscard]] bool takes_own_slice(jit::Value access) const {
    return access->operands[0] == counter_ && std::ranges::all_of(jit::kAxes, [&](jit::Axis side) {
             return access->attributes.tensor_axes[side] != 0 || access->shape()[side].is_one();
           });
  }

  [[nodiscard]] bool suits(jit::Value node) const {
    if (node->shape().rows == dim_ || node->shape().cols == dim_) return false;
    std::vector<jit::Value> used = node->operands;
    if (node == grid_) {
      used.erase(used.begin() + stop_);
    } else if (node->op == jit::Op::Check) {
      used.resize(1);  // The rest are only shown.
    } else if ((jit::reads_tensor(node->op) || jit::writes_tensor(node->op)) &&
               !traced_.is_scratch(node->index()) &&
               is_sliced(traced_.signature->parameters[node->index()])) {
      if (!takes_own_slice(node)) return false;
      used.erase(used.begin());
    }
    for (const jit::Region& region : node->regions)
      used.insert(used.end(), region.yields.begin(), region.yields.end());
    return std::ranges::none_of(used, [&](jit::Value value) { return tells_place(value); });
  }

  const jit::Program& traced_;
  jit::Value grid_;
  int stop_;  ///< Its position among the grid's operands.
  jit::Value counter_;
  jit::Size dim_;
};

}  // namespace

std::optional<std::string> independent_dim(const jit::Program& traced) {
  const std::vector<std::string>& dims = traced.signature->dims;
  for (const jit::Value grid : find_all(traced.body, jit::Op::Grid))
    for (int axis = 0; axis < std::ssize(grid->regions[0].parameters); ++axis) {
      const jit::Value stop = grid->operands[(axis * jit::kBoundsPerAxis) + 1];
      if (stop->op == jit::Op::Argument && stop->index() < std::ssize(dims) &&
          SliceTest{traced, grid, axis, jit::Size::named(stop->index())}.passes())
        return dims[stop->index()];
    }
  return std::nullopt;
}

}  // namespace pto_tile
