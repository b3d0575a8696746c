#include <algorithm>

#include "backends/sim/lower/lower.hpp"
#include "jit/passes/widen.hpp"

namespace pto::jit::sim {
namespace {

constexpr std::int64_t kShortestChunk = 2;
/// Below this, the start-up of each instruction costs more than overlapping two trips gains.
constexpr std::int64_t kShortestDoubledChunk = 512;

/// Casts and the scalar unit take every type, and the vector unit some of the narrow ones.
bool is_native(const Machine& machine, Value node) {
  if (node->op == Op::Cast || node->operands.empty()) return true;
  const Value operand = node->operands[0];
  return (node->is_scalar() && operand->is_scalar()) || machine.has_vector_type(operand->dtype());
}

Program lower_for(const Machine& machine, const Program& traced, const Observer& observer) {
  const auto tidy = [&](std::string_view stage, const Program& program) {
    return checked(stage, prune(program), observer);
  };
  const MatrixUnit cube = [&](Value product) {
    return machine.cube_cycles_per_fractal.contains(product->operands[0]->dtype()) &&
           std::ranges::none_of(product->operands, &Node::is_scalar);
  };
  Program program = expand_orders(traced, {});
  program.hoists_tiles = false;
  program = tidy("lower_regions", lower_regions(program));
  program = tidy("expand_products", expand_products(program, cube));
  program =
      tidy("widen", widen_except(program, [&](Value node) { return is_native(machine, node); }));
  // Saves a pass over a streamed row. Over fixed tiles it would only depart from what was written.
  if (!whole_extents(program).empty()) program = tidy("factor_sums", factor_sums(program));
  program = tidy("normalise_loops", normalise_loops(program));
  return checked("demote_carried", demote_carried(program), observer);
}

/// Allocates, giving up double buffering in each buffer that has no room for it. It does not in
/// Vec if `can_shorten`: shorter chunks are then the better way to make room.
std::optional<Space> fit(Stream& stream, const Machine& machine, bool can_shorten) {
  PerBuffer<bool> doubled;
  doubled.fill(true);
  while (true) {
    const std::optional<Space> exceeded = allocate(stream, machine, doubled);
    if (!exceeded || !doubled[*exceeded] || (exceeded == Space::Vec && can_shorten))
      return exceeded;
    doubled[*exceeded] = false;
  }
}

}  // namespace

Stream compile(const Program& traced, const Machine& machine, const KernelOptions& options,
               const Observer& observer) {
  const Program lowered = lower_for(machine, traced, observer);
  for (Chunks chunks = whole_extents(lowered);;) {
    const auto longest = std::ranges::max_element(chunks, {}, &Chunks::value_type::second);
    const std::int64_t length = chunks.empty() ? 0 : longest->second;
    const bool streams = std::ranges::any_of(
        chunks, [&](const auto& chunk) { return chunk.second < lowered.words[chunk.first].high; });

    const Program fixed =
        checked("stream_named_extents", prune(stream_named_extents(lowered, chunks)), {});
    Stream stream = select_instructions(fixed, machine, options.double_buffering);
    std::optional<Space> exceeded = fit(stream, machine, streams && length > kShortestDoubledChunk);
    // Unrolling for two buffers lengthens lifetimes even where one is used.
    if (exceeded && options.double_buffering && length <= kShortestChunk) {
      stream = select_instructions(fixed, machine, false);
      exceeded = fit(stream, machine, false);
    }
    if (!exceeded) {
      if (observer) observer("stream_named_extents", fixed);
      insert_flags(stream, machine);
      prune_flags(stream);
      return stream;
    }
    if (length <= kShortestChunk) report_overflow(stream, machine, *exceeded);
    longest->second /= 2;
  }
}

}  // namespace pto::jit::sim
