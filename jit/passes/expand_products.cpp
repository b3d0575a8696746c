// Turns each matrix product that the target has no unit for into a loop of rank-1 updates. The
// factors pass through scratch memory, from which a column and a row are ordinary loads.
#include <algorithm>

#include "jit/ir/addressing.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

class ProductExpander final : public Rewriter {
 public:
  ProductExpander(const Program& program, const MatrixUnit& unit)
      : Rewriter(program), unit_(unit) {}

 private:
  Value rewrite(Value node) override {
    if (node->op != Op::MatMul) return copy(node);
    const bool has_fixed_factors = std::ranges::all_of(node->operands, is_fixed, &Node::shape);
    if (unit_ && has_fixed_factors && unit_(node)) return copy(node);
    const Address left = spill(out, out.cast(mapped(node->operands[0]), node->dtype()));
    const Address right = spill(out, out.cast(mapped(node->operands[1]), node->dtype()));

    const Value zero = out.integer(0);
    const Value depth = out.extent(left.shape.cols);
    const Value one = out.integer(1);
    Node loop{Op::For, {}, {zero, depth, one, mapped(node->operands[2])}};
    out.open_region();
    const Value k = out.add_counter(zero, depth, one);
    const Value sum = out.add_parameter({Op::Carried, node->type});
    const Value column = slice(left, Axis::Cols, k);
    const Value row = slice(right, Axis::Rows, k);
    const Value next = is_float(node->dtype())
                           ? out.apply(Op::Fma, {column, row, sum})
                           : out.apply(Op::Add, {sum, out.apply(Op::Mul, {column, row})});
    loop.regions.push_back(out.close_region({next}));
    return out.add(std::move(loop))->results[0];
  }

  /// The elements at `position` along `axis`.
  Value slice(Address address, Axis axis, Value position) {
    address.shape[axis] = {};
    address.window[axis].end = out.integer(1);
    address.offset = out.apply(Op::Mul, {position, address.strides[axis]});
    address.strides[axis] = out.integer(0);
    const DType dtype = out.declarations().tensors[address.tensor].dtype;
    return add_access(out, Op::Load, address, out.integer(0, dtype));
  }

  const MatrixUnit& unit_;
};

}  // namespace

Program expand_products(const Program& program, const MatrixUnit& unit) {
  return ProductExpander{program, unit}.run();
}

}  // namespace pto::jit
