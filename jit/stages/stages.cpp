#include "jit/stages/stages.hpp"

#include <algorithm>

#include "jit/ir/rewriter.hpp"
#include "jit/ir/verifier.hpp"
#include "jit/stages/deposits.hpp"
#include "jit/stages/extreme_tangents.hpp"
#include "jit/stages/prologue.hpp"
#include "jit/stages/split_depth.hpp"
#include "jit/stages/spread_rows.hpp"
#include "jit/stages/spread_trips.hpp"
#include "jit/stages/stripes.hpp"
#include "jit/stages/tensor_copies.hpp"

namespace pto::jit {
namespace {

bool has_totals(const Program& program) { return contains(program.body, Op::GridReduce); }

/// Adds the stages of a program that has totals or needs a grid. False for any other.
bool add_divided(Staging& staging, const Program& program, const Striping& striping) {
  if (has_totals(program)) {
    add_striped(staging, program, striping);
    return true;
  }
  std::vector<Program> parts = spread_rows(staging, program, striping.spread_elements);
  for (Program& part : parts) {
    if (has_totals(part))
      add_striped(staging, part, striping);
    else if (contains(part.body, Op::Grid))
      staging.add_stage({std::move(part), "shares the tile's rows out over a grid"});
    else
      staging.add_stage({std::move(part), "does what is left, which has no such rows"});
  }
  return !parts.empty();
}

void add_as_it_is(Staging& staging, const Program& program) {
  staging.add_stage({Rewriter{program, Folding::Off}.run()});
}

/// Divides the kernel's own work. False, with nothing added, if it is best left whole.
bool add_split(Staging& staging, const Program& whole, const Striping& striping) {
  std::optional<SplitPrologue> split = split_prologue(staging, whole, striping.repeated_elements);
  if (split && !add_divided(staging, split->prologue, striping))
    staging.add_stage({std::move(split->prologue), "runs the code before the grid, once"});
  const Program& rest = split ? split->rest : whole;

  if (add_divided(staging, rest, striping) || add_split_depth(staging, rest, striping)) return true;
  if (std::optional<Program> spread = spread_trips(staging, rest, striping)) {
    staging.add_stage({std::move(*spread), "deals the trips of its loop out over the grid"});
    return true;
  }
  if (split) add_as_it_is(staging, rest);
  return split.has_value();
}

/// False, with nothing added, for a program that is one launch as it stands.
bool add_stages(Staging& staging, const Program& whole, const Striping& striping) {
  const auto add_own = [&](const Program& own) {
    if (!add_split(staging, own, striping)) add_as_it_is(staging, own);
  };
  if (has_sums(whole))
    add_deposits(staging, whole, striping, add_own);
  else if (has_extreme_tangents(whole))
    add_extreme_tangents(staging, whole, add_own);
  else if (has_totals(whole) || !add_with_output_copies(staging, whole, add_own))
    return add_split(staging, whole, striping);
  return true;
}

bool reads_in_place(const Program& traced, const Striping& striping) {
  return striping.reads_in_place != nullptr && !needs_stages(traced) &&
         striping.reads_in_place(traced);
}

}  // namespace

void Stages::fix_extent(int word, std::int64_t value) {
  Builder out{all[0].program, Folding::Off};
  std::ranges::find(extents, word, &std::pair<int, HostValue>::first)->second =
      HostValue{out.integer(value)};
}

std::int64_t Stages::measure(std::int64_t* words) const {
  constexpr std::int64_t kStartsOn = 256;
  for (const auto& [word, value] : extents) words[word] = value.evaluate(words).value_or(0);
  std::int64_t bytes = 0;
  for (const Temporary& temporary : temporaries) {
    words[temporary.stride_word(temporary.unit_axis)] = 1;
    std::int64_t stride = round_up(value_of(temporary.extents[temporary.unit_axis], words),
                                   temporary.line_bytes / bytes_of(temporary.dtype));
    for (int axis = temporary.rank() - 1; axis >= 0; --axis) {
      if (axis == temporary.unit_axis) continue;
      words[temporary.stride_word(axis)] = stride;
      stride = capped_product(stride, value_of(temporary.extents[axis], words));
    }
    words[temporary.word] = bytes;
    bytes += round_up(capped_product(stride, bytes_of(temporary.dtype)), kStartsOn);
  }
  return bytes;
}

bool needs_stages(const Program& traced) {
  return has_totals(traced) || has_sums(traced) || has_extreme_tangents(traced);
}

std::optional<Stages> split_into_stages(const Program& traced, const Striping& striping) {
  Staging staging{traced};
  // The copies come before any stage that writes, since an output may overlap what they copy.
  const std::optional<Program> on_copies =
      reads_in_place(traced, striping) ? std::nullopt : copy_inputs(staging, traced);
  if (!add_stages(staging, on_copies ? *on_copies : traced, striping)) {
    if (!on_copies) return std::nullopt;
    add_as_it_is(staging, *on_copies);
  }
  Stages stages = staging.finish();
  for (const Stage& stage : stages.all) verify(stage.program, "split_into_stages");
  return stages;
}

}  // namespace pto::jit
