#include "jit/stages/stages.hpp"

#include "jit/ir/verifier.hpp"
#include "jit/stages/spread_rows.hpp"
#include "jit/stages/stripes.hpp"

namespace pto::jit {

std::int64_t Stages::measure(std::int64_t* words) const {
  constexpr std::int64_t kStartsOn = 256;
  for (const auto& [word, value] : extents) words[word] = value.evaluate(words).value_or(0);
  std::int64_t bytes = 0;
  for (const Parameter& temporary : temporaries) {
    std::int64_t stride = 1;
    for (int axis = temporary.rank() - 1; axis >= 0; --axis) {
      words[temporary.stride_word(axis)] = stride;
      stride = capped_product(stride, value_of(temporary.extents[axis], words));
      if (axis == temporary.rank() - 1)
        stride = round_up(stride, kAlignedBytes / bytes_of(temporary.dtype));
    }
    words[temporary.word] = bytes;
    bytes += round_up(capped_product(stride, bytes_of(temporary.dtype)), kStartsOn);
  }
  return bytes;
}

std::optional<Stages> split_into_stages(const Program& traced, const Striping& striping) {
  const auto has_totals = [](const Program& program) {
    return !find_all(program.body, Op::GridReduce).empty();
  };
  Staging staging{traced};
  if (has_totals(traced)) add_striped(staging, traced, striping);
  for (Program& part : spread_rows(staging, traced, striping.spread_elements)) {
    if (has_totals(part))
      add_striped(staging, part, striping);
    else {
      const bool has_grid = !find_all(part.body, Op::Grid).empty();
      staging.add_stage({std::move(part), has_grid ? "shares the tile's rows out over a grid"
                                                   : "does what is left, which has no such rows"});
    }
  }
  Stages stages = staging.finish();
  for (const Stage& stage : stages.all) verify(stage.program, "split_into_stages");
  return stages.all.empty() ? std::nullopt : std::optional{std::move(stages)};
}

}  // namespace pto::jit
