// Makes each factor of a product a panel. One that is only loaded and masked never passes through a
// sweep: the masks narrow its window, and the target fetches it as its matrix unit likes.
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

bool is_zero_mask(Value value) { return value->op == Op::Mask && is_zero(payload_of(value)); }

class PanelFormer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    if (node->op != Op::MatMul) return copy(node);
    Node product = remapped(node);
    product.operands[0] = panel(product.operands[0], Axis::Cols, node->attributes.may_overrun.rows);
    product.operands[1] = panel(product.operands[1], Axis::Rows, node->attributes.may_overrun.cols);
    return out.add(std::move(product));
  }

  Value panel(Value factor, Axis summed, bool may_overrun) {
    Value load = factor;
    while (is_zero_mask(load)) load = masked_by(load);
    if (load->op != Op::Load || !is_zero(payload_of(load)) || !offset_of(load)->is_scalar() ||
        source.tensors[load->index()].written)
      return out.add({Op::Panel, factor->type, {cast_last(factor)}, {.axis = summed}});

    Node loaded{Op::LoadPanel, load->type, load->operands, {load->index(), summed}, load->site};
    loaded.attributes.may_overrun[other(summed)] = may_overrun;
    for (Value mask = factor; mask != load; mask = masked_by(mask))
      for (std::size_t bound = 0; bound < 4; ++bound)
        loaded.operands[bound] = out.apply(bound % 2 == 0 ? Op::Max : Op::Min,
                                           {loaded.operands[bound], mask->operands[bound]});
    return out.add_beside(load, std::move(loaded));
  }

  /// Masking before a cast leaves narrow elements to be converted several at a time.
  Value cast_last(Value factor) {
    if (!is_zero_mask(factor) || masked_by(factor)->op != Op::Cast) return factor;
    const Value wide = masked_by(factor)->operands[0];
    return out.cast(out.mask(window_of(factor), out.integer(0, wide->dtype()), wide),
                    factor->dtype());
  }
};

}  // namespace

Program form_panels(const Program& program) { return PanelFormer{program}.run(); }

}  // namespace pto::jit
