#include "jit/export/stages_to_export.hpp"

#include "jit/products/product_loops.hpp"

namespace pto::jit {
namespace {

/// Fixed extents rule out most of the ways to add up a total.
bool never_runs(const Stage& stage) {
  return stage.condition && stage.condition->is_constant() && !stage.runs(nullptr);
}

}  // namespace

Stages stages_to_export(Program program, const Striping& striping) {
  if (std::optional<Program> looped =
          with_product_loops(program, striping.streams, striping.depths))
    program = std::move(*looped);
  // A kernel that would only be faster in stages stays one launch, as its callers expect: it then
  // takes no memory for temporaries.
  if (!needs_stages(program)) {
    Stages whole;
    whole.all.push_back({std::move(program)});
    return whole;
  }
  Stages stages = split_into_stages(program, striping).value();
  std::erase_if(stages.all, never_runs);
  return stages;
}

}  // namespace pto::jit
