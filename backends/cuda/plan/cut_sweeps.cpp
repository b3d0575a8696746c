#include "backends/cuda/plan/cut_sweeps.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "backends/cuda/plan/weights.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit::cuda {
namespace {

bool is_outcome(Value node) { return has_effect(node->op) || is_reduction(node->op); }

class SweepCutter final : public Rewriter {
 public:
  explicit SweepCutter(const Program& planned)
      : Rewriter(planned, Folding::Off), last_use_(planned), variable_(planned, -1) {}

 private:
  Value rewrite(Value node) override {
    if (node->op != Op::Sweep) return copy(node);
    int traffic = 0;
    for (const Value inner : node->regions[0].nodes) traffic += traffic_of(inner);
    if (traffic <= kStretchWeight) return copy(node);

    const std::vector<Value> nodes = with_early_outcomes(without_lasting_reads(node->regions[0]));
    for (std::size_t position = 0; position < nodes.size(); ++position)
      for (const Value operand : nodes[position]->operands) last_use_[operand] = position;
    for (std::size_t begin = 0, end = 0; begin < nodes.size(); begin = end) {
      end = end_of_piece(nodes, begin);
      add_piece(node, std::span{nodes}.subspan(begin, end - begin), end);
    }
    return nullptr;
  }

  /// A variable that the sweep does not write can be read by whichever pieces need it.
  std::vector<Value> without_lasting_reads(const Region& body) {
    std::set<int> written;
    for (const Value set : find_all(body, Op::Set)) written.insert(set->index());
    std::vector<Value> others;
    for (const Value node : body.nodes) {
      if (node->op == Op::Get && !written.contains(node->index()))
        variable_[node] = node->index();
      else
        others.push_back(node);
    }
    return others;
  }

  /// A sweep ends with its writes and reductions, so all their operands would cross every cut. Each
  /// moves up to its operands, but not past another use of its tensor or variable.
  static std::vector<Value> with_early_outcomes(std::vector<Value> nodes) {
    std::map<Value, std::size_t> ranks;
    std::map<int, std::size_t> tensor_ranks;
    std::map<int, std::size_t> variable_ranks;
    for (std::size_t position = 0; position < nodes.size(); ++position) {
      const Value node = nodes[position];
      std::size_t rank = is_outcome(node) ? 0 : position;
      for (const Value operand : node->operands) rank = std::max(rank, ranks[operand]);
      if (is_access(node->op) || node->op == Op::Get || node->op == Op::Set) {
        std::size_t& last = (is_access(node->op) ? tensor_ranks : variable_ranks)[node->index()];
        rank = last = std::max(rank, last);
      }
      ranks[node] = rank;
    }
    std::ranges::sort(nodes, {}, [&](Value node) { return std::pair{ranks[node], node->id}; });
    return nodes;
  }

  /// What depends on a running maximum means nothing outside its own sweep, so no cut parts them.
  [[nodiscard]] std::size_t end_of_piece(const std::vector<Value>& nodes, std::size_t begin) const {
    std::set<Value> transient;
    std::size_t earliest = begin;
    std::size_t end = begin;
    for (int traffic = 0; end < nodes.size() && (traffic < kStretchWeight || end <= earliest);
         ++end) {
      const Value node = nodes[end];
      traffic += traffic_of(node);
      for (const Value operand : node->operands)
        if (operand->op == Op::Get && variable_[operand] >= 0) traffic += traffic_of(operand);
      if (node->op == Op::RunningMax || std::ranges::any_of(node->operands, [&](Value operand) {
            return transient.contains(operand);
          })) {
        transient.insert(node);
        earliest = std::max(earliest, last_use_[node]);
      }
    }
    return end;
  }

  /// `end` is the position at which the next piece starts.
  void add_piece(Value sweep, std::span<const Value> nodes, std::size_t end) {
    out.open_region();
    std::set<Value> inputs;
    for (const Value node : nodes)
      for (const Value operand : node->operands)
        if (variable_[operand] >= 0 && inputs.insert(operand).second)
          map(operand, out.get(variable_[operand]));
    for (const Value node : nodes)
      if (!is_outcome(node)) map(node, copy(node));
    for (const Value node : nodes) {
      if (is_outcome(node))
        copy(node);
      else if (last_use_[node] >= end)
        out.set(variable_[node] = out.add_variable(node->type), mapped(node));
    }
    Node piece = remapped(sweep);
    piece.regions.push_back(out.close_region());
    out.add(std::move(piece));
  }

  NodeMap<std::size_t> last_use_;
  NodeMap<int> variable_;  ///< Where later pieces find a tile; -1 for nowhere.
};

}  // namespace

Program cut_sweeps(const Program& planned) { return SweepCutter{planned}.run(); }

}  // namespace pto::jit::cuda
