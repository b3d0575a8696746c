#include "jit/derivatives/derivatives.hpp"

#include "jit/derivatives/forward_mode.hpp"
#include "jit/derivatives/reverse_mode.hpp"
#include "jit/ir/contributors.hpp"
#include "jit/ir/known_branches.hpp"
#include "jit/ir/verifier.hpp"

namespace pto::jit {
namespace {

/// Rules write much that turns out not to be needed. What the user wrote stays, with its checks.
class DeadCodeRemover final : public Rewriter {
 public:
  DeadCodeRemover(const Program& program, bool keeps_marks)
      : Rewriter(program, Folding::Off),
        is_needed_(find_needed(program)),
        keeps_marks_(keeps_marks) {}

 private:
  static NodeMap<bool> find_needed(const Program& program) {
    std::vector<Value> roots;
    walk(program.body, [&](Value node) {
      if (!node->is_derived || has_effect(node->op) || !node->regions.empty())
        roots.push_back(node);
      if (node->op == Op::For)
        roots.insert(roots.end(), node->operands.begin(), node->operands.end());
      for (const Region& region : node->regions)
        roots.insert(roots.end(), region.yields.begin(), region.yields.end());
    });
    return find_contributors(program, std::move(roots));
  }

  Value rewrite(Value node) override {
    if (!is_needed_[node]) return nullptr;
    if (keeps_marks_ || (node->op != Op::Frozen && node->op != Op::WithJvp)) return copy(node);
    map(values_of(node)[0], mapped(node->operands[0]));
    return mapped(node->operands[0]);
  }

  NodeMap<bool> is_needed_;
  bool keeps_marks_;
};

bool has_innermost(const Program& program, Op mode) {
  return std::ranges::any_of(find_all(program.body, mode), is_innermost);
}

}  // namespace

bool mentions_derivatives(const Program& recorded) {
  return std::ranges::any_of(*recorded.nodes, [](const Node& node) {
    return is_derivative(node.op) || node.op == Op::WithJvp || node.op == Op::Frozen;
  });
}

Program expand_derivatives(const Program& recorded, std::span<const Facts> words) {
  Program program = take_known_branches(recorded, words);
  if (contains(program.body, Op::Vjp))
    if (std::optional<Program> looped = looped_for_reverse_mode(program))
      program = std::move(*looped);
  while (true) {
    const bool is_forward = has_innermost(program, Op::Jvp);
    if (!is_forward && !has_innermost(program, Op::Vjp)) return program;
    program =
        DeadCodeRemover{is_forward ? ForwardMode{program}.derive() : ReverseMode{program}.derive(),
                        true}
            .run();
    verify(program, is_forward ? "forward mode" : "reverse mode");
  }
}

Program finish_derivatives(const Program& expanded) {
  Program program = DeadCodeRemover{DeadCodeRemover{expanded, false}.run(), false}.run();
  verify(program, "finish_derivatives");
  return program;
}

}  // namespace pto::jit
