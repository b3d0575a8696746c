#include "jit/stages/extreme_tangents.hpp"

#include "jit/ir/rewriter.hpp"
#include "jit/stages/overwrite.hpp"

namespace pto::jit {
namespace {

/// The temporaries for one tangent.
struct Tally {
  Value first;
  int sum, count;
  std::optional<int> old = {};  ///< What the extreme was before the launch.
};
using Tallies = std::map<int, Tally>;

Term loaded(int tensor, const Node& load) {
  return Term::of(compose::builder().add(from_tensor(tensor, load)));
}

/// NaN wins over all else.
Term has_won(const Term& candidate, const Term& extreme) {
  return (candidate == extreme) | ((candidate != candidate) & (extreme != extreme));
}

/// With `tallies` it makes only their counts and sums, and without them all else.
class WinnerCounter final : public Rewriter {
 public:
  WinnerCounter(const Program& traced, Declarations declarations, const Tallies* tallies)
      : Rewriter(traced, std::move(declarations), Folding::Off), tallies_(tallies) {}

 private:
  Value rewrite(Value node) override {
    if (tallies_ == nullptr) return node->op == Op::Contend ? nullptr : copy(node);
    if (node->op == Op::Contend) count_winners(remapped(node), tallies_->at(node->index()));
    return writes_tensor(node->op) || node->op == Op::PrintTile ? nullptr : copy(node);
  }

  void count_winners(Node access, const Tally& tally) {
    const Term tangent = Term::of(access.operands.back());
    const Term candidate = Term::of(access.operands.end()[-2]);
    const Attributes how = access.attributes;
    access.operands.resize(access.operands.size() - 2);
    access.attributes = {.tensor_axes = how.tensor_axes, .steps = how.steps};
    access.op = Op::LoadTile;
    const Term extreme = compose::Ragged{loaded(how.target, access)}.all;
    const Term wins = has_won(candidate.as(extreme.dtype()), extreme);

    access.op = Op::AtomicTile;
    for (const auto& [tensor, term] :
         {std::pair{tally.sum, where(wins, tangent, 0)}, {tally.count, wins}}) {
      Node atomic = from_tensor(tensor, access);
      atomic.operands.push_back(term.as(atomic.dtype()).value());
      out.add(std::move(atomic));
    }
  }

  const Tallies* tallies_;
  compose::Composing composing_{out};
};

void require_repeatable(const Program& traced, Value contend) {
  walk(traced.body, [&](Value node) {
    const bool is_changed = node->op == Op::FetchAdd ||
                            (reads_tensor(node->op) && traced.tensors[node->index()].written);
    const bool interferes = writes_tensor(node->op) &&
                            node->index() == contend->attributes.target &&
                            node->attributes.combiner != contend->attributes.combiner;
    if (is_changed || interferes)
      fail(traced.signature->kernel, contend->site,
           "the tangent of this extreme comes of running the kernel again, but the {} on line {} "
           "{}; do that in another kernel",
           node->site.operation, node->site.line,
           is_changed ? "reads a tensor that the kernel writes"
                      : "writes the same tensor in another way");
  });
}

Term shared_tangent(const Tally& tally, const Node& load) {
  const Attributes& how = tally.first->attributes;
  Term sum = loaded(tally.sum, load);
  Term count = loaded(tally.count, load).as(sum.dtype());
  const Term before = loaded(how.index, load).as(sum.dtype());
  if (tally.old) {
    const Term stays = has_won(loaded(*tally.old, load), loaded(how.target, load));
    sum = sum + where(stays, before, 0);
    count = count + stays.as(sum.dtype());
  }
  return where(count == 0, before, sum / count);
}

}  // namespace

void add_extreme_tangents(Staging& staging, const Program& traced,
                          const std::function<void(const Program&)>& add_own) {
  constexpr const char* kPurpose = "prepares for the tangent of an extreme";
  Tallies tallies;
  for (const Value node : find_all(traced.body, Op::Contend)) {
    if (tallies.contains(node->index())) continue;
    require_repeatable(traced, node);
    const Parameter& tensor = traced.signature->parameters[node->index()];
    const auto temporary = [&](DType dtype) {
      return staging.add_temporary(dtype, tensor.extents, node->site);
    };
    Tally& tally = tallies[node->index()] = {
        node, temporary(is_narrow_float(tensor.dtype) ? DType::FP32 : tensor.dtype),
        temporary(DType::INT32)};
    for (const int cleared : {tally.sum, tally.count}) add_clearing(staging, cleared, kPurpose);
    if (!node->attributes.adds) continue;
    tally.old = temporary(tensor.dtype);
    add_overwriting(staging, traced, *tally.old, kPurpose,
                    [&](const Node& load) { return loaded(node->attributes.target, load); });
  }
  add_own(WinnerCounter{traced, staging.declarations(), nullptr}.run());
  staging.add_stage({WinnerCounter{traced, staging.declarations(), &tallies}.run(),
                     "runs the kernel again, to find the iterations that have each extreme"});
  for (const auto& entry : tallies)
    add_overwriting(staging, traced, entry.first, "gives an extreme the mean of their tangents",
                    [&](const Node& load) { return shared_tangent(entry.second, load); });
}

}  // namespace pto::jit
