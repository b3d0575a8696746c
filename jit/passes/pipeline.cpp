#include "jit/ir/verifier.hpp"
#include "jit/passes/algebra.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {

Program checked(std::string_view stage, Program program, const Observer& observer) {
  verify(program, stage);
  if (observer) observer(stage, program);
  return program;
}

// The builder folds, merges and hoists as each pass runs, so pruning is all that is left to do
// between them.
Program lower(const Program& traced, const Observer& observer, const MatrixUnit& unit,
              const Orderings& orderings) {
  const auto tidy = [&](std::string_view stage, const Program& program) {
    return checked(stage, prune(program), observer);
  };
  Program program = expand_orders(fold_transposes(drop_placement(traced)), orderings);
  program = tidy("lower_regions", lower_regions(program));
  program = tidy("expand_products", expand_products(program, unit));
  program = tidy("form_panels", form_panels(program));
  return apply_algebra(tidy("widen", widen(program)), observer);
}

Program apply_algebra(const Program& widened, const Observer& observer) {
  const auto tidy = [&](std::string_view stage, const Program& program) {
    return checked(stage, prune(program), observer);
  };
  Program program = tidy("respell_exponentials", respell_exponentials(widened));
  if (std::ranges::any_of(*program.nodes, &Node::is_derived)) {
    program = tidy("split_sums", split_sums(program));
    program = tidy("collect_factors", collect_factors(program));
  }
  program = tidy("read_one_hots", read_one_hots(program));
  program = tidy("mark_exp_differences", mark_exp_differences(program));
  program = tidy("factor_sums", factor_sums(program));
  return tidy("use_reciprocals", use_reciprocals(program));
}

Program plan(const Program& lowered, const Capacities& capacities, const Observer& observer) {
  const auto tidy = [&](std::string_view stage, const Program& program) {
    return checked(stage, prune(program), observer);
  };
  Program program = tidy("merge_exp_sums", merge_exp_sums(lowered, capacities));
  program = tidy("normalise_loops", normalise_loops(program));
  program = checked("demote_carried", demote_carried(program), observer);
  program = checked("demote_products", demote_products(program), observer);
  return checked("form_sweeps", form_sweeps(program, capacities), observer);
}

std::int64_t element_capacity(const Declarations& program, const Shape& shape) {
  return capped_product(program.capacity(shape.rows), program.capacity(shape.cols), Facts{}.high);
}

}  // namespace pto::jit
