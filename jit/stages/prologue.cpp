#include "jit/stages/prologue.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <span>

#include "jit/ir/rewriter.hpp"
#include "jit/stages/compose_stage.hpp"

namespace pto::jit {
namespace {

/// Each takes some of the launch's words.
constexpr std::size_t kMostSummaries = 8;

/// The temporary of each summary.
using Summaries = std::map<Value, int>;

/// Visits the values that a top-level node, or anything inside it, takes.
template <class Visit>
void for_each_input(Value node, const Visit& visit) {
  walk(node, [&](Value inner) {
    std::ranges::for_each(inner->operands, visit);
    for (const Region& region : inner->regions) std::ranges::for_each(region.yields, visit);
  });
}

/// A summary lies along the one axis of its temporary.
PerAxis<int> axes_of(Value summary) {
  return inner_axis(summary->shape()) == Axis::Rows && !summary->is_scalar() ? PerAxis<int>{0, -1}
                                                                             : PerAxis<int>{-1, 0};
}

/// The rows, columns and scalars before the grid that come of combining a large tile's elements.
NodeMap<bool> find_reduced(const Program& traced, std::span<const Value> prologue,
                           std::int64_t most_elements) {
  NodeMap<bool> is_costly{traced}, is_reduced{traced};
  for (const Value node : prologue) {
    bool costs = false, reduces = false;
    for_each_input(node, [&](Value input) { costs |= is_costly[input]; });
    walk(node, [&](Value inner) {
      costs |=
          inner->op == Op::LoadTile && element_capacity(traced, inner->shape()) > most_elements;
      reduces |= inner->op == Op::Reduce || inner->op == Op::ArgExtreme || inner->op == Op::Scan ||
                 inner->op == Op::Sort;
    });
    for (const Value value : values_of(node)) {
      is_reduced[value] =
          costs && reduces && (value->shape().rows.is_one() || value->shape().cols.is_one());
      is_costly[value] = costs;
    }
  }
  return is_reduced;
}

/// Those that the grid or a check needs, and not only on the way to another.
std::vector<Value> find_summaries(const Program& traced, const NodeMap<bool>& is_reduced) {
  std::vector<Value> summaries;
  NodeMap<bool> is_needed{traced};
  for (const Value node : traced.body.nodes | std::views::reverse) {
    bool stays = false;
    walk(node, [&](Value inner) { stays |= has_effect(inner->op); });
    for (const Value value : values_of(node)) {
      if (is_needed[value] && is_reduced[value]) summaries.push_back(value);
      stays |= is_needed[value] && !is_reduced[value];
    }
    if (stays) for_each_input(node, [&](Value input) { is_needed[input] = true; });
  }
  return summaries;
}

class PrologueWriter final : public Rewriter {
 public:
  PrologueWriter(const Program& traced, Declarations declarations, const Summaries& summaries)
      : Rewriter(traced, std::move(declarations), Folding::Off),
        summaries_(summaries),
        missing_(summaries.size()) {}

 private:
  Value rewrite(Value node) override {
    if (node->depth > 0) return copy(node);
    if (missing_ == 0) return nullptr;
    map(node, copy(node));
    // At once, since the main stage must see the summary that a later check fails on.
    for (const Value value : values_of(node)) {
      if (!summaries_.contains(value)) continue;
      store_tile(summaries_.at(value), axes_of(value), {0}, compose::extent_of(value->shape().cols),
                 compose::Ragged{Term::of(mapped(value))}.all);
      --missing_;
    }
    return mapped(node);
  }

  const Summaries& summaries_;
  std::size_t missing_;
  compose::Composing composing_{out};
};

/// The old code stays for its checks and its valid regions, and the rest of it is pruned later.
class SummaryLoader final : public Rewriter {
 public:
  SummaryLoader(const Program& traced, Declarations declarations, const Summaries& summaries)
      : Rewriter(traced, std::move(declarations), Folding::Off), summaries_(summaries) {}

 private:
  Value rewrite(Value node) override {
    map(node, copy(node));
    for (const Value value : values_of(node))
      if (summaries_.contains(value)) map(value, load(value).value());
    return mapped(node);
  }

  Term load(Value summary) {
    const Term all = compose::add_node(
        Op::LoadTile, summary->type,
        {0, compose::extent_of(summary->shape().rows), compose::extent_of(summary->shape().cols)},
        {.index = summaries_.at(summary), .tensor_axes = axes_of(summary)});
    return compose::with_region(all, compose::Ragged{Term::of(mapped(summary))}.region);
  }

  const Summaries& summaries_;
  compose::Composing composing_{out};
};

}  // namespace

std::optional<SplitPrologue> split_prologue(Staging& staging, const Program& traced,
                                            std::int64_t most_elements) {
  const auto grid = std::ranges::find(traced.body.nodes, Op::Grid, &Node::op);
  if (grid == traced.body.nodes.end() || contains(traced.body, Op::PrintTile)) return std::nullopt;
  const std::vector<Value> found = find_summaries(
      traced, find_reduced(traced, {traced.body.nodes.begin(), grid}, most_elements));
  if (found.empty() || found.size() > kMostSummaries) return std::nullopt;
  Summaries summaries;
  for (const Value summary : found)
    summaries[summary] = staging.add_temporary(
        summary->dtype(), {summary->shape()[inner_axis(summary->shape())]}, summary->site);
  return SplitPrologue{PrologueWriter{traced, staging.declarations(), summaries}.run(),
                       SummaryLoader{traced, staging.declarations(), summaries}.run()};
}

}  // namespace pto::jit
