#include "backends/cuda/plan/packs.hpp"

#include <algorithm>
#include <bit>

#include "jit/passes/schedule.hpp"

namespace pto::jit::cuda {
namespace {

constexpr int kWidestPack = 8;
/// Shorter rows are not worth peeling, and have too few threads to take the ragged ends.
constexpr std::int64_t kShortestPeeled = 257;
/// A longer row may be held in shared memory, which only aligned packs reach without registers.
constexpr std::int64_t kLongestShifted = 8192;

int lanes_in_vector(Value access) { return kVectorBytes / bytes_of(access->dtype()); }

bool is_aligned_for(const Program& program, Value access, int width) {
  return program.tensors[access->index()].alignment >=
         std::min(width * bytes_of(access->dtype()), kVectorBytes);
}

/// Whether packs of `width` can be cut out of aligned vectors. A vector of two wide elements is
/// sooner loaded one by one.
bool is_shiftable(const Program& program, Value access, int width) {
  return access->op == Op::Load && !is_indexed(access) &&
         !program.tensors[access->index()].written && lanes_in_vector(access) > 2 &&
         width >= lanes_in_vector(access);
}

/// Of a division by a power of two.
std::optional<std::int64_t> known_remainder(Value number, int divisor, int depth = 6) {
  if (number->facts.zero_bits >= std::countr_zero(static_cast<unsigned>(divisor))) return 0;
  if (number->op == Op::Constant) return number->attributes.constant.integer() & (divisor - 1);
  if ((number->op != Op::Add && number->op != Op::Sub) || depth == 0) return std::nullopt;
  const auto a = known_remainder(number->operands[0], divisor, depth - 1);
  const auto b = a ? known_remainder(number->operands[1], divisor, depth - 1) : std::nullopt;
  if (!a || !b) return std::nullopt;
  return (number->op == Op::Add ? *a + *b : *a - *b) & (divisor - 1);
}

int widest_pack(const std::vector<Value>& accesses) {
  int width = 1;
  for (const Value access : accesses)
    width = std::max(width, std::min(lanes_in_vector(access), kWidestPack));
  // Two vectors to a thread would each fill half a sector, and memory does an atomic for each.
  const int deepest = accesses.empty() ? 0 : std::ranges::max(accesses, {}, &Node::depth)->depth;
  for (const Value access : accesses)
    if (access->op == Op::Atomic && access->depth == deepest)
      width = std::min(width, lanes_in_vector(access));
  return width;
}

bool stores_anywhere(const Program& planned, const std::vector<Value>& accesses, int width) {
  return std::ranges::any_of(accesses, [&](Value access) {
    return access->op == Op::Store && !planned.is_scratch(access->index()) &&
           !has_aligned_packs(planned, access, Axis::Cols,
                              std::min(width, lanes_in_vector(access)));
  });
}

/// Whether another load of its tensor and shape starts elsewhere.
bool has_shifted_twin(const Program& program, Value load) {
  return std::ranges::any_of(find_all(program.body, Op::Load), [&](Value other) {
    return other->index() == load->index() && other->shape() == load->shape() &&
           offset_of(other) != offset_of(load);
  });
}

}  // namespace

bool has_aligned_packs(const Program& program, Value access, Axis along, int lanes) {
  const auto is_multiple = [&](Value elements) { return known_remainder(elements, lanes) == 0; };
  return is_aligned_for(program, access, lanes) && !is_indexed(access) &&
         is_constant(stride_of(access, along), 1) && is_multiple(offset_of(access)) &&
         (access->shape()[other(along)].is_one() || is_multiple(stride_of(access, other(along))));
}

bool adds_vectors(Value access, const Target& target) {
  return access->op == Op::Atomic && access->attributes.combiner == Op::Add &&
         is_float(access->dtype()) && access->dtype() != DType::FP64 &&
         target.compute_capability >= 90;
}

Line choose_packs(const Program& planned, const Target& target, Size cols, bool may_peel) {
  std::vector<Value> accesses;
  std::vector<int> writes(planned.variables.size());
  walk(planned.body, [&](Value node) {
    if (node->shape().cols != cols || cols.is_one()) return;
    if (node->op == Op::Set) ++writes[node->index()];
    if (node->op == Op::Scan && node->attributes.axis == Axis::Cols) may_peel = false;
    if (is_access(node->op) && is_contiguous(node) &&
        (node->op != Op::Atomic || adds_vectors(node, target)))
      accesses.push_back(node);
  });
  int width = widest_pack(accesses);

  const std::int64_t multiple =
      cols.is_named() ? std::int64_t{1} << planned.words[cols.dim].zero_bits : cols.number;
  const auto suits = [&](int lanes, bool shifts_loads) {
    return multiple % lanes == 0 && std::ranges::all_of(accesses, [&](Value access) {
             return (shifts_loads && is_shiftable(planned, access, lanes)) ||
                    is_aligned_for(planned, access, lanes);
           });
  };
  // Where a row's packs start is settled by the first sweep over it, so a variable written in
  // several places could be laid out in several ways.
  const bool carries = std::ranges::any_of(writes, [](int count) { return count > 1; });
  may_peel &= planned.capacity(cols) >= kShortestPeeled && !carries;
  // Beside what a loop carries, the spare words of shifted loads would take too many registers.
  const bool may_shift = !carries && (!may_peel || planned.capacity(cols) <= kLongestShifted);
  if (width == 1 ||
      (suits(width, may_shift) && !(may_peel && stores_anywhere(planned, accesses, width))))
    return {.width = width, .is_full = width > 1};
  if (may_peel) return {.width = width, .peeled = true, .is_full = true};
  while (width > 1 && !suits(width, false)) width /= 2;
  return {width};
}

bool cuts_no_pack(const Layout& layout, Value node) {
  const Line cols = layout.line(node->shape(), Axis::Cols);
  const Span span = window_of(node).cols;
  return !cols.peeled && known_remainder(span.begin, cols.width) == 0 &&
         known_remainder(span.end, cols.width) == 0;
}

bool has_whole_vectors(const Program& planned, Value load) {
  const Parameter& tensor = planned.signature->parameters[load->index()];
  const int lanes = lanes_in_vector(load);
  bool is_whole = is_aligned_for(planned, load, lanes);
  int rows_found = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (planned.words[tensor.stride_word(axis)].high != 1) continue;
    const Size row = tensor.extents[axis];
    is_whole &=
        (row.is_named() ? std::int64_t{1} << planned.words[row.dim].zero_bits : row.number) %
            lanes ==
        0;
    ++rows_found;
  }
  return is_whole && rows_found == 1;
}

bool has_stencil(const Program& planned) {
  return std::ranges::any_of(find_all(planned.body, Op::Sweep), [&](Value sweep) {
    std::map<int, int> loads;
    return std::ranges::any_of(find_all(sweep->regions[0], Op::Load), [&](Value load) {
      return is_contiguous(load) && !is_whole(load, Axis::Cols) &&
             !planned.is_scratch(load->index()) && ++loads[load->index()] > 2;
    });
  });
}

std::optional<int> known_shift(const Program& planned, const Layout& layout, Value load) {
  const int lanes = lanes_in_vector(load);
  const std::optional<std::int64_t> elements = known_remainder(offset_of(load), lanes);
  if (!elements || !is_aligned_for(planned, load, lanes) ||
      layout.line(load->shape(), Axis::Cols).peeled ||
      known_remainder(stride_of(load, Axis::Rows), lanes) != 0)
    return std::nullopt;
  return *elements * bytes_of(load->dtype());
}

bool is_misaligned_weight(const Layout& layout, Value access) {
  return access->op == Op::Load && is_repeated(access) &&
         layout.line(access->shape(), Axis::Cols).peeled;
}

Alignment alignment_of(const Program& planned, const Layout& layout, Value access) {
  const Line cols = layout.line(access->shape(), Axis::Cols);
  if (!is_constant(stride_of(access, Axis::Cols), 1) || is_misaligned_weight(layout, access))
    return Alignment::Strided;
  const bool can_shift = is_shiftable(planned, access, cols.width) && layout.fragments.warps == 0;
  if (cols.peeled)
    return can_shift && has_shifted_twin(planned, access) ? Alignment::Shifted : Alignment::Likely;
  if (has_aligned_packs(planned, access, Axis::Cols, std::min(cols.width, lanes_in_vector(access))))
    return Alignment::Certain;
  return can_shift ? Alignment::Shifted : Alignment::Unknown;
}

}  // namespace pto::jit::cuda
