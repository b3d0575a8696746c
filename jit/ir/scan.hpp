// Names for the operands of a Scan. It has n tiles and n results. Formals 0 to n - 1 stand for the
// earlier element of each tile, and the next n for the later one. Scans that differ only in which
// result they give are siblings, and are computed together. Only the first `count` elements along
// the axis take part, and the result past them is undefined.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "jit/ir/program.hpp"

namespace pto::jit {

inline Value count_of(Value scan) { return scan->operands[0]; }
inline std::span<const Value> tiles_of(Value scan) {
  return std::span{scan->operands}.subspan(1, scan->operands.size() / 2);
}
inline std::span<const Value> results_of(Value scan) {
  return std::span{scan->operands}.last(scan->operands.size() / 2);
}

/// For each Scan, the first of its siblings in its region. Likewise for a Sort, whose values and
/// columns are siblings.
NodeMap<Value> find_first_siblings(const Program& program);

/// Lets a pass replace all siblings at once, when it meets the first.
template <class T>
class SiblingResults {
 public:
  explicit SiblingResults(const Program& program) : firsts_(find_first_siblings(program)) {}

  template <class Compute>
  T result(Value node, const Compute& compute_all) {
    if (firsts_[node] == node) results_[node] = compute_all();
    return results_.at(firsts_[node])[node->index()];
  }

 private:
  NodeMap<Value> firsts_;
  std::map<Value, std::vector<T>> results_;
};

/// The Formals and all that is computed from them on the way to the results, operands first.
std::vector<Value> combiner_nodes(Value scan);

/// Whether it adds up one tile.
bool is_running_sum(Value scan);

/// Runs the combiner on values of any kind. `outside(node)` gives a scalar that the combiner only
/// uses, and `apply(node, operands)` an element-wise operation.
template <class T, class Outside, class Apply>
std::vector<T> combine(Value scan, const std::vector<T>& earlier, const std::vector<T>& later,
                       const Outside& outside, const Apply& apply) {
  std::map<Value, T> known;
  const auto values_of = [&](std::span<const Value> nodes) {
    std::vector<T> values;
    for (const Value node : nodes)
      values.push_back(known.contains(node) ? known.at(node) : outside(node));
    return values;
  };
  for (const Value node : combiner_nodes(scan)) {
    const auto index = static_cast<std::size_t>(node->index());
    if (node->op != Op::Formal)
      known.emplace(node, apply(node, values_of(node->operands)));
    else
      known.emplace(node, index < earlier.size() ? earlier[index] : later[index - earlier.size()]);
  }
  return values_of(results_of(scan));
}

}  // namespace pto::jit
