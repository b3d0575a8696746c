#include "jit/stages/extreme_tangents.hpp"

#include "jit/ir/rewriter.hpp"
#include "jit/stages/overwrite.hpp"

namespace pto::jit {
namespace {

/// The temporaries for one tangent.
struct Tally {
  Value first;
  int sum, count;
  int found, known;             ///< The extreme of this run, and of the one before.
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

/// With `tallies` it writes only those, and without them all else.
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
    const Term candidate =
        Term::of(access.operands.end()[-2]).as(out.declarations().tensors[tally.found].dtype);
    const Attributes how = access.attributes;
    access.operands.resize(access.operands.size() - 2);
    access.attributes = {.tensor_axes = how.tensor_axes, .steps = how.steps};
    access.op = Op::LoadTile;
    const Term wins = has_won(candidate, compose::Ragged{loaded(tally.known, access)}.all);

    access.op = Op::AtomicTile;
    const auto update = [&](int tensor, Op combiner, const Term& term) {
      Node atomic = from_tensor(tensor, access);
      atomic.attributes.combiner = combiner;
      atomic.operands.push_back(term.as(atomic.dtype()).value());
      out.add(std::move(atomic));
    };
    update(tally.sum, Op::Add, where(wins, tangent, 0));
    update(tally.count, Op::Add, wins);
    update(tally.found, how.combiner, candidate);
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
  Term sum = loaded(tally.sum, load);
  Term count = loaded(tally.count, load).as(sum.dtype());
  const Term before = loaded(tally.first->index(), load).as(sum.dtype());
  if (tally.old) {
    const Term stays = has_won(loaded(*tally.old, load), loaded(tally.found, load));
    sum = sum + where(stays, before, 0);
    count = count + stays.as(sum.dtype());
  }
  return where(count == 0, before, sum / count);
}

constexpr const char* kPreparing = "prepares for the tangent of an extreme";

void add_copy(Staging& staging, const Program& traced, int from, int to) {
  add_overwriting(staging, traced, to, kPreparing,
                  [&](const Node& load) { return loaded(from, load); });
}

/// Before the kernel's own stages, which overwrite what the extreme was.
Tally start_tally(Staging& staging, const Program& traced, Value contend) {
  const Attributes& how = contend->attributes;
  const Parameter& tensor = traced.signature->parameters[how.index];
  const auto temporary = [&](DType dtype) {
    return staging.add_temporary(dtype, tensor.extents, contend->site);
  };
  Tally tally{contend, temporary(is_narrow_float(tensor.dtype) ? DType::FP32 : tensor.dtype),
              temporary(DType::INT32), temporary(tensor.dtype), temporary(tensor.dtype)};
  if (how.adds) {
    tally.old = temporary(tensor.dtype);
    for (const int copy : {*tally.old, tally.found}) add_copy(staging, traced, how.target, copy);
  } else {
    add_overwriting(staging, traced, tally.found, kPreparing, [&](const Node& load) {
      return compose::constant(load.dtype(), identity_of(how.combiner, load.dtype()))
          .repeated_to(load.shape());
    });
  }
  return tally;
}

}  // namespace

void add_extreme_tangents(Staging& staging, const Program& traced,
                          const std::function<void(const Program&)>& add_own) {
  Tallies tallies;
  for (const Value node : find_all(traced.body, Op::Contend)) {
    if (tallies.contains(node->index())) continue;
    require_repeatable(traced, node);
    tallies.emplace(node->index(), start_tally(staging, traced, node));
  }
  add_own(WinnerCounter{traced, staging.declarations(), nullptr}.run());
  for (const char* purpose :
       {"runs the kernel again, to find each extreme as the next run will round it",
        "runs the kernel again, to find the iterations that have each extreme"}) {
    for (const auto& [tangent, tally] : tallies) {
      for (const int cleared : {tally.sum, tally.count}) add_clearing(staging, cleared, kPreparing);
      add_copy(staging, traced, tally.found, tally.known);
    }
    staging.add_stage({WinnerCounter{traced, staging.declarations(), &tallies}.run(), purpose});
  }
  for (const auto& entry : tallies)
    add_overwriting(staging, traced, entry.first, "gives an extreme the mean of their tangents",
                    [&](const Node& load) { return shared_tangent(entry.second, load); });
}

}  // namespace pto::jit
