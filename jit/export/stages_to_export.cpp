#include "jit/export/stages_to_export.hpp"

#include "jit/stages/deposits.hpp"

namespace pto::jit {
namespace {

/// A kernel that would only be faster in stages stays one launch, as its callers expect: it then
/// takes no memory for temporaries.
bool needs_several_launches(const Program& program) {
  return !find_all(program.body, Op::GridReduce).empty() || has_sums(program);
}

/// Fixed extents rule out most of the ways to add up a total.
bool never_runs(const Stage& stage) {
  return stage.condition && stage.condition->is_constant() && !stage.runs(nullptr);
}

}  // namespace

Stages stages_to_export(Program program, const Striping& striping) {
  if (!needs_several_launches(program)) {
    Stages whole;
    whole.all.push_back({std::move(program)});
    return whole;
  }
  Stages stages = split_into_stages(program, striping).value();
  std::erase_if(stages.all, never_runs);
  return stages;
}

}  // namespace pto::jit
