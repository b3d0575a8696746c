#include "backends/cuda/plan/matrix/read_panels.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "backends/cuda/plan/matrix/fragments.hpp"
#include "jit/ir/access.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit::cuda {
namespace {

class PanelReader final : public Rewriter {
 public:
  PanelReader(const Program& planned, ReadAhead wanted)
      : Rewriter(planned, Folding::Off), panels_(planned) {
    for (const Value product : find_all(planned.body, Op::Accumulate)) {
      sums_.insert(product->index());
      for (const Value factor : product->operands)
        if (factor->op == Op::Get) factors_.insert(factor->index());
    }
    for (const Op op : {Op::Get, Op::Set})
      for (const Value access : find_all(planned.body, op)) ++accesses_[access->index()];
    for (const Value loop : find_all(planned.body, Op::For)) {
      const std::vector<Value>& trip = loop->regions[0].nodes;
      for (const Value sweep : find_all(loop->regions[0], Op::Sweep))
        if (starts_factor(sweep)) choose_loads(sweep, &is_block);
      if (wanted == ReadAhead::Blocks || std::ranges::count(trip, Op::Accumulate, &Node::op) == 0)
        continue;
      for (const Value sweep : trip) {
        if (sweep->op != Op::Sweep) continue;
        choose_loads(sweep, &is_line);
        find_lines_passed_on(loop->regions[0], sweep);
      }
    }
  }

 private:
  /// A sweep that waits for a product has that time to load in.
  [[nodiscard]] bool starts_factor(Value sweep) const {
    const auto has = [&](Op op, const std::set<int>& variables) {
      return std::ranges::any_of(sweep->regions[0].nodes, [&](Value node) {
        return node->op == op && variables.contains(node->index());
      });
    };
    return has(Op::Set, factors_) && !has(Op::Get, sums_);
  }

  static bool is_block(Value load) {
    const auto is_long = [&](Axis axis) { return load->shape()[axis].number >= kFragment; };
    const auto is_unit = [&](Axis axis) { return is_constant(stride_of(load, axis), 1); };
    return bytes_of(load->dtype()) <= 4 && std::ranges::all_of(kAxes, is_long) &&
           std::ranges::any_of(kAxes, is_unit);
  }

  static bool is_line(Value load) {
    constexpr std::int64_t kLongest = 256;
    const Axis along = inner_axis(load->shape());
    const std::int64_t length = load->shape()[along].number;
    return bytes_of(load->dtype()) == 4 && load->shape()[other(along)].is_one() &&
           length >= kFragment && length <= kLongest && length % kFragment == 0;
  }

  void choose_loads(Value sweep, bool (*suits)(Value)) {
    for (const Value load : find_all(sweep->regions[0], Op::Load))
      if (!is_indexed(load) && !source.tensors[load->index()].written &&
          is_zero(payload_of(load)) && suits(load))
        chosen_.insert(load);
  }

  /// Notes the Sets that only keep a line for later sweeps of the same trip, which can read it
  /// where it lies.
  void find_lines_passed_on(const Region& trip, Value sweep) {
    for (const Value set : find_all(sweep->regions[0], Op::Set)) {
      const int variable = set->index();
      const auto is_later_read = [&](Value get) {
        return get->index() == variable && get->id > set->id;
      };
      const auto later_reads = std::ranges::count_if(find_all(trip, Op::Get), is_later_read);
      if (chosen_.contains(set->operands[0]) && is_line(set->operands[0]) && later_reads > 0 &&
          accesses_[variable] == later_reads + 1 && !factors_.contains(variable) &&
          !sums_.contains(variable))
        passing_on_.insert(set);
    }
  }

  Value rewrite(Value node) override {
    if (panels_[node] != nullptr) return out.add({Op::ReadPanel, node->type, {panels_[node]}});
    if (node->op == Op::Get && lines_.contains(node->index()))
      return out.add({Op::ReadPanel, node->type, {lines_[node->index()]}});
    if (passing_on_.contains(node)) return nullptr;
    if (node->op != Op::Sweep) return copy(node);
    const std::vector<Value>& body = node->regions[0].nodes;
    for (const Value load : body)
      if (chosen_.contains(load))
        panels_[load] = out.add(
            {Op::LoadPanel, load->type, mapped(load->operands), {load->index()}, load->site});
    bool has_work = false;
    for (const Value inner : body) {
      if (passing_on_.contains(inner)) lines_[inner->index()] = panels_[inner->operands[0]];
      has_work |= !chosen_.contains(inner) && !passing_on_.contains(inner);
    }
    return has_work ? copy(node) : nullptr;
  }

  std::set<int> sums_;
  std::set<int> factors_;
  std::map<int, int> accesses_;  ///< By variable.
  std::set<Value> passing_on_;
  std::set<Value> chosen_;
  NodeMap<Value> panels_;
  std::map<int, Value> lines_;  ///< The panels that stand for variables.
};

}  // namespace

Program read_through_panels(const Program& planned, ReadAhead wanted) {
  return PanelReader{planned, wanted}.run();
}

}  // namespace pto::jit::cuda
