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
  explicit PanelReader(const Program& planned) : Rewriter(planned, Folding::Off), panels_(planned) {
    for (const Value product : find_all(planned.body, Op::Accumulate)) {
      sums_.insert(product->index());
      for (const Value factor : product->operands)
        if (factor->op == Op::Get) factors_.insert(factor->index());
    }
    for (const Value set : find_all(planned.body, Op::Set)) ++writes_[set->index()];
    for (const Value loop : find_all(planned.body, Op::For)) {
      const std::vector<Value>& trip = loop->regions[0].nodes;
      for (const Value sweep : find_all(loop->regions[0], Op::Sweep))
        if (starts_factor(sweep)) choose_loads(sweep, &is_block);
      if (std::ranges::count(trip, Op::Accumulate, &Node::op) == 0) continue;
      for (const Value sweep : trip)
        if (sweep->op == Op::Sweep) choose_loads(sweep, &is_line);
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

  /// Whether `set` only keeps a line for other sweeps, which can read it where it lies.
  [[nodiscard]] bool passes_line_on(Value set) const {
    return set->op == Op::Set && chosen_.contains(set->operands[0]) && is_line(set->operands[0]) &&
           writes_.at(set->index()) == 1 && !factors_.contains(set->index()) &&
           !sums_.contains(set->index()) && is_read_only_after(set);
  }

  /// Within its own trip, so that no other trip and nothing after the loop needs the value.
  [[nodiscard]] bool is_read_only_after(Value set) const {
    const auto reads = [&](const Region& region) {
      return std::ranges::count_if(find_all(region, Op::Get), [&](Value get) {
        return get->index() == set->index() && (&region == &source.body || get->id > set->id);
      });
    };
    return std::ranges::any_of(find_all(source.body, Op::For), [&](Value loop) {
      const Region& trip = loop->regions[0];
      return loop->depth + 2 == set->depth && reads(trip) == reads(source.body) && reads(trip) > 0;
    });
  }

  Value rewrite(Value node) override {
    if (panels_[node] != nullptr) return out.add({Op::ReadPanel, node->type, {panels_[node]}});
    if (node->op == Op::Get && lines_.contains(node->index()))
      return out.add({Op::ReadPanel, node->type, {lines_[node->index()]}});
    if (passes_line_on(node)) {
      lines_[node->index()] = panels_[node->operands[0]];
      return nullptr;
    }
    if (node->op != Op::Sweep) return copy(node);
    const std::vector<Value>& body = node->regions[0].nodes;
    for (const Value load : body)
      if (chosen_.contains(load))
        panels_[load] = out.add(
            {Op::LoadPanel, load->type, mapped(load->operands), {load->index()}, load->site});
    const auto is_left = [&](Value inner) {
      return !chosen_.contains(inner) && !passes_line_on(inner);
    };
    if (std::ranges::any_of(body, is_left)) return copy(node);
    for (const Value set : body)
      if (set->op == Op::Set) rewrite(set);
    return nullptr;
  }

  std::set<int> sums_;
  std::set<int> factors_;
  std::map<int, int> writes_;  ///< By variable.
  std::set<Value> chosen_;
  NodeMap<Value> panels_;
  std::map<int, Value> lines_;  ///< The panels that stand for variables.
};

}  // namespace

Program read_through_panels(const Program& planned) { return PanelReader{planned}.run(); }

}  // namespace pto::jit::cuda
