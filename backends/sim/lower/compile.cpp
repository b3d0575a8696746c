#include <algorithm>
#include <ranges>

#include "backends/sim/lower/lower.hpp"
#include "jit/passes/passes.hpp"
#include "jit/passes/widen.hpp"

namespace pto::jit::sim {
namespace {

/// Below this, the start-up of each instruction costs more than overlapping two trips gains.
constexpr std::int64_t kShortestDoubledChunk = 512;

/// Scans with a named extent are left for the streaming to cut up, and the core sorts floats.
Ordering ordering_of(const Program& traced, Value node) {
  if (node->op == Op::Scan)
    return node->shape().rows.is_named() || node->shape().cols.is_named() ? Ordering::Own
                                                                          : Ordering::ByValues;
  if (node->op != Op::Sort) return Ordering::ByValues;
  const bool may_fit = std::ranges::all_of(kAxes, [&](Axis axis) {
    const Size size = node->operands[0]->shape()[axis];
    return !size.is_named() || traced.capacity(size) <= kLongestChunk;
  });
  return may_fit && suits_core_sort(node) ? Ordering::Own : Ordering::ByValues;
}

/// Casts and the scalar unit take every type, and the vector unit some of the narrow ones.
bool is_native(const Machine& machine, Value node) {
  if (node->op == Op::Cast || node->operands.empty()) return true;
  const Value operand = node->operands[0];
  return (node->is_scalar() && operand->is_scalar()) || machine.has_vector_type(operand->dtype());
}

/// Whether the algebra could regroup this node, and so round it differently in a narrow type.
bool is_regrouped_narrow(Value node) {
  return is_narrow_float(node->dtype()) && node->op != Op::Cast &&
         (node->op == Op::Reduce || node->op == Op::Div || node->is_derived ||
          info(node->op).cost == detail::Cost::Costly);
}

Program lower_for(const Machine& machine, const Program& traced, Approach approach,
                  const Observer& observer) {
  const MatrixUnit cube = [&](Value product) {
    return machine.cube_cycles_per_fractal.contains(product->operands[0]->dtype()) &&
           std::ranges::none_of(product->operands, &Node::is_scalar);
  };
  const bool is_fast = approach == Approach::Fast;
  const bool sorts = is_fast && contains(traced.body, Op::Sort);
  const Orderings orderings = is_fast ? ordering_of : Orderings{};
  Program program =
      sorts ? expand_orders(stream_top_k(traced), orderings) : expand_orders(traced, orderings);
  program.hoists_tiles = false;
  program = pruned("lower_regions", lower_regions(program, is_fast ? kLongestChunk : 0), observer);
  if (sorts) program = pruned("isolate_sorts", isolate_sorts(program), observer);
  program = pruned("expand_products", expand_products(program, cube), observer);
  // The algebra saves passes over streamed rows. Fixed tiles are left as they were written.
  const bool regroups = is_fast && !whole_extents(program).empty();
  program = pruned("widen",
                   widen_except(program,
                                [&](Value node) {
                                  return is_native(machine, node) &&
                                         !(regroups && is_regrouped_narrow(node));
                                }),
                   observer);
  if (regroups) program = apply_algebra(program, observer);
  const bool has_wide_tiles = std::ranges::any_of(*program.nodes, [](const Node& node) {
    return node.dtype() == DType::INT64 && !node.is_scalar();
  });
  if (!is_fast || !has_wide_tiles || machine.has_vector_type(DType::INT64)) return program;
  return pruned("narrow_indices", narrow_indices(program), observer);
}

/// Allocates, giving up double buffering in each buffer that has no room for it. It does not in
/// Vec if `can_shorten`: shorter chunks are then the better way to make room.
std::optional<Space> fit(Stream& stream, const Machine& machine, bool can_shorten) {
  share_vector_work(stream, machine);
  PerBuffer<Doubling> doubling;
  doubling.fill(Doubling::All);
  while (true) {
    const std::optional<Space> full = allocate(stream, machine, doubling);
    if (!full || doubling[*full] == Doubling::None || (full == Space::Vec && can_shorten))
      return full;
    // In the cube's own buffers, each tile is done with before the one after the next.
    const bool takes_turns = full == Space::Left || full == Space::Right || full == Space::Acc;
    doubling[*full] =
        takes_turns && doubling[*full] == Doubling::All ? Doubling::Successive : Doubling::None;
  }
}

/// The longer side of the largest tile, so that a long row does not pay for a large square.
int extent_to_shorten(const Program& lowered, const Chunks& chunks, std::int64_t shortest_chunk) {
  std::tuple<std::int64_t, std::int64_t, int> best;
  walk(lowered.body, [&](Value node) {
    const auto held = [&](Size size) {
      return size.is_named() ? chunks.at(size.dim) : size.number;
    };
    const Shape& shape = node->shape();
    const std::int64_t bytes = held(shape.rows) * held(shape.cols) * bytes_of(node->dtype());
    for (const Size size : {shape.rows, shape.cols})
      if (size.is_named() && held(size) > shortest_chunk)
        best = std::max(best, {bytes, held(size), size.dim});
  });
  return std::get<int>(best);
}

/// With the longest chunks that fit. If none does, the frugal approach says why.
std::optional<Stream> compile_with(Approach approach, const Program& traced, const Machine& machine,
                                   const KernelOptions& options, const Observer& observer) {
  const bool is_fast = approach == Approach::Fast;
  const std::int64_t shortest_chunk = is_fast ? 16 : 2;
  const Program lowered = lower_for(machine, traced, approach, observer);
  for (Chunks chunks = whole_extents(lowered);;) {
    const std::int64_t length = chunks.empty() ? 0 : std::ranges::max(chunks | std::views::values);
    const bool streams = std::ranges::any_of(
        chunks, [&](const auto& chunk) { return chunk.second < lowered.words[chunk.first].high; });

    std::optional<Program> chunked = stream_named_extents(lowered, chunks, approach);
    if (is_fast && chunked->tensors.size() > traced.signature->parameters.size())
      chunked = keep_on_chip(*chunked, chunks);
    if (!chunked) return std::nullopt;
    const Program fixed = checked("stream_named_extents", prune(*chunked), {});
    Stream stream = select_instructions(fixed, machine, options.double_buffering);
    std::optional<Space> exceeded = fit(stream, machine, streams && length > kShortestDoubledChunk);
    // Unrolling for two buffers lengthens lifetimes even where one is used.
    if (exceeded && options.double_buffering && length <= shortest_chunk) {
      stream = select_instructions(fixed, machine, false);
      exceeded = fit(stream, machine, false);
    }
    if (!exceeded) {
      if (observer) observer("stream_named_extents", fixed);
      return stream;
    }
    if (length <= shortest_chunk) {
      if (is_fast) return std::nullopt;
      report_overflow(stream, machine, *exceeded);
    }
    chunks[extent_to_shorten(lowered, chunks, shortest_chunk)] /= 2;
  }
}

}  // namespace

Stream compile(const Program& traced, const Machine& machine, const KernelOptions& options,
               const Observer& observer) {
  std::optional<Stream> stream = compile_with(Approach::Fast, traced, machine, options, observer);
  if (!stream) stream = compile_with(Approach::Frugal, traced, machine, options, observer);
  insert_flags(stream.value(), machine);
  prune_flags(*stream);
  return std::move(*stream);
}

}  // namespace pto::jit::sim
