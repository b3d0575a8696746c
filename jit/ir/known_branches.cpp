#include "jit/ir/known_branches.hpp"

#include <optional>

#include "jit/ir/rewriter.hpp"

namespace pto::jit {
namespace {

class BranchTaker final : public Rewriter {
 public:
  BranchTaker(const Program& recorded, std::span<const Facts> words)
      : Rewriter(recorded, Folding::Off) {
    for (const Parameter& parameter : recorded.signature->parameters)
      if (parameter.is_optional)
        out.declarations().words[parameter.presence_word()] = words[parameter.presence_word()];
  }

 private:
  static std::optional<bool> answer_to(Value condition) {
    if (condition->op == Op::Not) {
      const std::optional<bool> answer = answer_to(condition->operands[0]);
      return answer ? std::optional{!*answer} : std::nullopt;
    }
    const Facts& facts = condition->facts;
    return facts.low == facts.high ? std::optional{facts.low != 0} : std::nullopt;
  }

  Value rewrite(Value node) override {
    const std::optional<bool> answer =
        node->op == Op::If ? answer_to(mapped(node->operands[0])) : std::nullopt;
    // A total is written even if no iteration adds to it.
    if (!answer || contains(node->regions[*answer ? 1 : 0], Op::GridReduce)) return copy(node);
    take_arm(node, *answer);
    return nullptr;
  }
};

}  // namespace

Program take_known_branches(const Program& program, std::span<const Facts> words) {
  return BranchTaker{program, words}.run();
}

}  // namespace pto::jit
