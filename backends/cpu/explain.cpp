#include "backends/cpu/explain.hpp"

#include <algorithm>

#include "backends/cpu/plan/matrix_unit.hpp"
#include "backends/cpu/plan/plan.hpp"
#include "backends/cpu/plan/radix_sort.hpp"
#include "backends/cpu/plan/segments.hpp"
#include "backends/cpu/plan/vectors.hpp"

namespace pto::jit::cpu {
namespace {

void note_threads(Notes& notes, const Program& planned) {
  const auto is_segmented = [&](Value sweep) { return has_segments(planned, sweep); };
  if (parallel_iterations(planned) != nullptr)
    notes.push_back({{}, "Threads share the grid's iterations."});
  else if (prints(planned))
    notes.push_back({{},
                     "One thread does all the work, so that what it prints is in order.",
                     "remove the print."});
  else
    notes.push_back({{}, "There is no grid for threads to share."});
  if (std::ranges::any_of(find_all(planned.body, Op::Sweep), is_segmented))
    notes.push_back({{}, "If there are too few rows, threads share the segments of each."});
}

void note_access(Notes& notes, const Machine& machine, const Program& planned, Value access,
                 int lanes) {
  const std::string_view operation = access->site.operation;
  if (planned.is_scratch(access->index())) {
    if (access->op == Op::Store)
      notes.push_back(
          {access->site, fmt::format("{} passes a {} tile through scratch memory.", operation,
                                     planned.signature->to_string(access->shape()))});
  } else if (access->op == Op::Atomic) {
    notes.push_back(
        {access->site,
         fmt::format("{} takes a locked instruction for each element, or 16 bytes of floats.",
                     operation),
         "use grid_sum, grid_max or grid_min if the grid alone decides the place."});
  } else if (is_transposed_first(machine, access)) {
    notes.push_back({access->site, fmt::format("{} transposes {} in registers.", operation,
                                               tensor_name(planned, access))});
  } else if (!note_scattered(notes, planned, access)) {
    notes.push_back({access->site, fmt::format("{} in vectors, {} elements at a time.",
                                               what_moves(planned, access), lanes)});
  }
}

std::string describe_unit(const Machine& machine, DType factor, std::int64_t depth) {
  const Unit unit = Unit::choose(machine, factor, depth);
  if (unit.kind == Unit::Kind::Tiles) return "AMX tiles";
  if (unit.kind == Unit::Kind::DotProducts)
    return fmt::format("AVX-512 dot products, since {}",
                       machine.units.tiles ? "it is too shallow for AMX tiles"
                                           : "PTO_CPU_ISA or the processor rules out AMX tiles");
  std::string plain = fmt::format("{} multiply-adds", name_of(unit.dtype));
  if (factor == unit.dtype) return plain;
  if (factor != DType::BF16 && factor != DType::INT8 && factor != DType::UINT8)
    return fmt::format("{}, since only BF16, INT8 and UINT8 have a matrix unit", plain);
  if (machine.units.tiles) return plain + ", since it is too shallow for AMX tiles";
  return plain + ", since PTO_CPU_ISA or the processor rules out AMX tiles and dot products";
}

void note_units(Notes& notes, const Machine& machine, const Program& planned) {
  const NodeMap<int> uses = count_uses(planned);
  for (const Value product : find_all(planned.body, Op::Accumulate)) {
    const Value right = product->operands[1];
    const std::int64_t depth = right->shape().rows.number;
    notes.push_back(
        {product->site,
         fmt::format("{} {}, and runs at a depth of {} on {}.", product->site.operation,
                     streams_right(machine, product, uses) ? "reads its right factor where it lies"
                                                           : "packs its right factor",
                     depth, describe_unit(machine, right->dtype(), depth))});
  }
}

void note_sort(Notes& notes, const Program& traced, Value sort) {
  const std::string_view operation = sort->site.operation;
  if (suits_radix_sort(traced, sort))
    notes.push_back(
        {sort->site, fmt::format("{} sorts by digits, one element at a time.", operation)});
  else if (is_found_by_passes(sort))
    notes.push_back({sort->site, fmt::format("{} takes a pass for each result.", operation)});
  else
    notes.push_back(
        {sort->site,
         fmt::format("{} takes (log n)^2 / 2 passes through scratch memory.", operation),
         bytes_of(sort->operands[0]->dtype()) > 4 ? "sort elements of at most 32 bits." : ""});
}

}  // namespace

Notes explain(const Machine& machine, const Program& traced, const KernelOptions& options) {
  const Program planned = plan_for(machine, traced, {});
  Notes notes;
  note_threads(notes, planned);
  note_passes(notes, traced, planned);
  note_idle_options(notes, options, {});
  for (const Value sweep : find_all(planned.body, Op::Sweep))
    for (const Value node : sweep->regions[0].nodes)
      if (is_access(node->op))
        note_access(notes, machine, planned, node, register_lanes(machine, sweep));
  note_units(notes, machine, planned);
  for (const auto& [load, passes] : find_repeated_loads(planned))
    notes.push_back(
        {load->site,
         fmt::format("{} passes each read {}, all but the first from a cache if the tile fits one.",
                     passes, tensor_name(planned, load))});
  for (const Value set : find_held_tiles(planned))
    notes.push_back(
        {set->operands[0]->site, fmt::format("The {} result of {} is held in scratch memory.",
                                             planned.signature->to_string(set->shape()),
                                             set->operands[0]->site.operation)});
  for (const Value sort : find_all(traced.body, Op::Sort)) note_sort(notes, traced, sort);
  return notes;
}

}  // namespace pto::jit::cpu
