#include "backends/cuda/plan/matrix/transpose_products.hpp"

#include <algorithm>

#include "backends/cuda/plan/matrix/fragments.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit::cuda {
namespace {

Type transposed(const Type& type) { return {type.dtype, {type.shape.cols, type.shape.rows}}; }

Value untransposed(Value tile) { return tile->op == Op::Transpose ? tile->operands[0] : tile; }

class ProductTransposer final : public Rewriter {
 public:
  explicit ProductTransposer(const Program& traced)
      : Rewriter(traced, Folding::Off), is_turned_(traced) {}

 private:
  /// Whether the loop carries one sum, which only such products add to.
  [[nodiscard]] bool suits(Value loop) const {
    constexpr int kWarpgroupRows = kWarpgroupWarps * kFragment;
    if (loop->results.size() != 1) return false;
    const auto& [rows, cols] = loop->results[0]->shape();
    if (rows.number > kWarpgroupRows / 2 || rows.number % 2 != 0 ||
        cols.number % kWarpgroupRows != 0 || cols.number > 4 * kWarpgroupRows)
      return false;
    const Region& trip = loop->regions[0];
    Value sum = trip.yields[0];
    std::size_t products = 0;
    for (; sum->op == Op::MatMul && uses_[sum] == 1; sum = sum->operands[2], ++products) {
      const Value left = sum->operands[0];
      const Value right = sum->operands[1];
      if (!is_half(right->dtype()) || untransposed(right)->op == Op::LoadTile || !can_turn_[left] ||
          !can_turn_[right])
        return false;
    }
    return sum == trip.parameters[1] && uses_[sum] == 1 && products > 0 &&
           products == find_all(source.body, Op::MatMul).size();
  }

  Value transpose(Value tile) {
    if (tile->op == Op::Transpose) return tile->operands[0];
    return out.add({Op::Transpose, transposed(tile->type), {tile}});
  }

  Value rewrite(Value node) override {
    if (node->op == Op::For && suits(node)) return turn_loop(node);
    if (!is_turned_[node]) return copy(node);
    const std::vector<Value> operands = mapped(node->operands);
    return out.add({Op::MatMul,
                    transposed(node->type),
                    {transpose(operands[1]), transpose(operands[0]), operands[2]}});
  }

  Value turn_loop(Value old) {
    const Region& trip = old->regions[0];
    for (const Value product : find_all(trip, Op::MatMul)) is_turned_[product] = true;
    const Type type = transposed(old->results[0]->type);
    Node loop = remapped(old);
    Value& start = loop.operands.back();
    const Value zero = out.integer(0, type.dtype);
    start = is_zero(start) ? out.broadcast(zero, type.shape) : transpose(start);
    open_loop(old);
    map(trip.parameters[1], out.add_parameter({Op::Carried, type}));
    rewrite_nodes(trip);
    loop.regions.push_back(out.close_region(mapped(trip.yields)));
    out.follow(old);
    const Value added = out.add(std::move(loop));
    map(old->results[0], transpose(added->results[0]));
    return added;
  }

  NodeMap<int> uses_ = count_uses(source);
  NodeMap<bool> can_turn_ = find_transposable(source);
  NodeMap<bool> is_turned_;
};

}  // namespace

Program transpose_products(const Program& traced) { return ProductTransposer{traced}.run(); }

}  // namespace pto::jit::cuda
