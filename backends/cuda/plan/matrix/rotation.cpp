#include "backends/cuda/plan/matrix/rotation.hpp"

#include <algorithm>

#include "backends/cuda/plan/matrix/dependences.hpp"

namespace pto::jit::cuda {

std::optional<Rotation> find_rotation(Value loop) {
  const std::vector<Value>& body = loop->regions[0].nodes;
  const std::vector<Value> products = find_all(loop->regions[0], Op::Accumulate);
  if (products.size() < 2) return std::nullopt;
  const auto first = std::ranges::find(body, products.front());
  const auto last = std::ranges::find(body, products.back());
  if (first == body.end() || last == body.end()) return std::nullopt;

  const std::set<int> late = variables_of(*last);
  const auto needs_last = [&](Value node) { return touches(node, late); };
  const auto shares_load = [&](Value product) {
    return product != *last && std::ranges::any_of(product->operands, [&](Value factor) {
             return factor->depth > loop->depth &&
                    std::ranges::count((*last)->operands, factor) > 0;
           });
  };
  const bool is_fed = std::any_of(
      first, last, [&](Value node) { return node->op != Op::Accumulate && needs_last(node); });
  if (!is_fed || std::any_of(body.begin(), first + 1, needs_last) ||
      std::any_of(last + 1, body.end(), needs_last) || std::ranges::any_of(products, shares_load))
    return std::nullopt;
  return Rotation{*first, *last};
}

}  // namespace pto::jit::cuda
