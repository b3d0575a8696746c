#include "jit/stages/spread_trips.hpp"

#include <algorithm>
#include <set>

#include "jit/ir/rewriter.hpp"
#include "jit/ir/trips.hpp"
#include "jit/stages/compose_stage.hpp"
#include "jit/stages/iterations.hpp"

namespace pto::jit {
namespace {

/// Whether an offset is `counter`, plus only what is fixed for its loop.
bool follows(Value offset, Value counter) {
  if (offset->op != Op::Add) return offset == counter;
  const std::vector<Value>& terms = offset->operands;
  const auto is_fixed = [&](Value term) { return term->depth < counter->depth; };
  return (is_fixed(terms[0]) && follows(terms[1], counter)) ||
         (is_fixed(terms[1]) && follows(terms[0], counter));
}

/// Whether no two trips of `loop` store to one element.
bool stores_apart(Value store, Value loop) {
  const Value step = loop->operands[2];
  return store->op == Op::StoreTile && std::ranges::any_of(kAxes, [&](Axis axis) {
           const int along = store->attributes.tensor_axes[axis];
           const Size extent = store->shape()[axis];
           return along >= 0 && store->attributes.steps[along] == 1 && !extent.is_named() &&
                  step->facts.low >= extent.number &&
                  follows(store->operands[along], loop->regions[0].parameters[0]);
         });
}

bool has_independent_trips(const Program& traced, Value loop) {
  std::set<Value> inside;
  walk(loop, [&](Value node) { inside.insert(node); });
  std::set<int> stored;
  bool suits = loop->results.empty();
  walk(traced.body, [&](Value node) {
    if (reads_tensor(node->op)) suits &= !traced.tensors[node->index()].written;
    if (has_effect(node->op) && node->op != Op::Check)
      suits &=
          inside.contains(node) && stores_apart(node, loop) && stored.insert(node->index()).second;
  });
  return suits;
}

class TripSpreader final : public Rewriter {
 public:
  TripSpreader(const Program& traced, Declarations declarations, Value loop, Size workers)
      : Rewriter(traced, std::move(declarations), Folding::Off), loop_(loop), workers_(workers) {}

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Grid)
      add_axis(node);
    else if (node == loop_)
      take_turns();
    else
      return copy(node);
    return nullptr;
  }

  /// The old last axis stays the fastest, so that neighbours still share a factor.
  void add_axis(Value grid) {
    std::vector<Term> bounds;
    for (const Value bound : grid->operands) bounds.push_back(Term::of(mapped(bound)));
    bounds.insert(bounds.end() - kBoundsPerAxis, {0, compose::extent_of(workers_), 1});
    add_grid(bounds, [&](std::vector<Term> counters) {
      hand_ = counters.end()[-2];
      counters.erase(counters.end() - 2);
      for (std::size_t k = 0; const Value counter : grid->regions[0].parameters)
        map(counter, counters[k++].value());
      rewrite_nodes(grid->regions[0]);
    });
  }

  void take_turns() {
    const std::vector<Value> old = mapped(loop_->operands);
    Node turns{Op::For,
               {},
               {hand_.value(), trip_count(out, old[0], old[1], old[2]), out.extent(workers_)}};
    out.open_region();
    const Value trip = out.add_counter(turns.operands[0], turns.operands[1], turns.operands[2]);
    map(loop_->regions[0].parameters[0],
        (Term::of(old[0]) + (Term::of(trip) * Term::of(old[2]))).value());
    rewrite_nodes(loop_->regions[0]);
    turns.regions.push_back(out.close_region());
    out.add(std::move(turns));
  }

  Value loop_;
  Size workers_;
  Term hand_;
  compose::Composing composing_{out};
};

}  // namespace

std::optional<Program> spread_trips(Staging& staging, const Program& traced,
                                    const Striping& striping) {
  // More would mostly be idle, and each takes a moment to find that out.
  constexpr std::int64_t kIterationsPerWorker = 16;
  constexpr std::int64_t kMostHands = 32;
  const auto grid = std::ranges::find(traced.body.nodes, Op::Grid, &Node::op);
  if (grid == traced.body.nodes.end() || striping.product_workers == 0) return std::nullopt;
  const Region& body = (*grid)->regions[0];
  const auto loop = std::ranges::find_if(body.nodes, [](Value node) {
    return node->op == Op::For && contains(node->regions[0], Op::MatMul);
  });
  if (loop == body.nodes.end() || !has_independent_trips(traced, *loop)) return std::nullopt;

  // Every hand repeats the code around the loop.
  if (!std::ranges::all_of(body.nodes, &Node::is_scalar)) return std::nullopt;

  const auto count = [&] {
    if (trips_of((*loop)->regions[0].parameters[0])) return Term{1};
    const Term iterations = maximum(count_among(*grid, all_axes_of(*grid)), 1);
    return maximum(
        minimum(kIterationsPerWorker * striping.product_workers / iterations, kMostHands), 1);
  };
  if (const HostValue known = staging.on_host(count);
      !known.is_certain() || (known.is_constant() && known.evaluate(nullptr) == 1))
    return std::nullopt;
  const Size workers = staging.add_extent("workers", count);
  return TripSpreader{traced, staging.declarations(), *loop, workers}.run();
}

}  // namespace pto::jit
