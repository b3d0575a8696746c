#include "jit/ir/verifier.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {

Program checked(std::string_view pass, Program program, const Observer& observer) {
  verify(program, pass);
  if (observer) observer(pass, program);
  return program;
}

Program pruned(std::string_view pass, const Program& program, const Observer& observer) {
  return checked(pass, prune(program), observer);
}

Program lower(const Program& traced, const Observer& observer, const MatrixUnit& unit,
              const Orderings& orderings) {
  Program program = checked("drop_placement", drop_placement(traced), observer);
  program = checked("fold_transposes", fold_transposes(program), observer);
  program = checked("expand_orders", expand_orders(program, orderings), observer);
  program = pruned("lower_regions", lower_regions(program), observer);
  program = pruned("expand_products", expand_products(program, unit), observer);
  program = pruned("form_panels", form_panels(program), observer);
  return apply_algebra(pruned("widen", widen(program), observer), observer);
}

Program apply_algebra(const Program& widened, const Observer& observer) {
  Program program = pruned("respell_exponentials", respell_exponentials(widened), observer);
  if (std::ranges::any_of(*program.nodes, &Node::is_derived)) {
    program = pruned("split_sums", split_sums(program), observer);
    program = pruned("collect_factors", collect_factors(program), observer);
  }
  program = pruned("read_one_hots", read_one_hots(program), observer);
  program = pruned("mark_exp_differences", mark_exp_differences(program), observer);
  program = pruned("factor_sums", factor_sums(program), observer);
  return pruned("use_reciprocals", use_reciprocals(program), observer);
}

Program plan(const Program& lowered, const Capacities& capacities, const Observer& observer) {
  Program program = pruned("merge_exp_sums", merge_exp_sums(lowered, capacities), observer);
  program = pruned("normalise_loops", normalise_loops(program), observer);
  program = checked("demote_carried", demote_carried(program), observer);
  program = checked("demote_products", demote_products(program), observer);
  return checked("form_sweeps", form_sweeps(program, capacities), observer);
}

}  // namespace pto::jit
