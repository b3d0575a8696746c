// How many consecutive elements of a row a thread takes, and how each access moves those.
#pragma once

#include "backends/cuda/plan/layout.hpp"

namespace pto::jit::cuda {

/// Whether an access provably moves aligned runs of `lanes` consecutive elements `along` an axis.
bool has_aligned_packs(const Program& program, Value access, Axis along, int lanes);

/// An access with an offset for each element moves one lane at a time, where that lane's offset is
/// computed.
inline bool moves_packs(Value node) {
  return is_access(node->op) && (!is_indexed(node) || is_indexed_by_row(node));
}

bool adds_vectors(Value access, const Target& target);

/// The `width` of an extent, and whether it is `peeled`, which only a kernel of single rows can be.
Line choose_packs(const Program& planned, const Target& target, Size cols, bool may_peel);

/// As in device/access.cuh, and Shifted for a load that is cut out of aligned vectors.
enum class Alignment { Strided, Unknown, Likely, Certain, Shifted };
Alignment alignment_of(const Program& planned, const Layout& layout, Value access);

/// Whether each pack is wholly inside or outside the columns of a node's window.
bool cuts_no_pack(const Layout& layout, Value node);

/// Whether the aligned vectors around any element of a load lie inside its tensor.
bool has_whole_vectors(const Program& planned, Value load);

/// Whether a sweep loads a tensor at several offsets, which its edges cut differently.
bool has_stencil(const Program& planned);

/// How many bytes into a vector every pack of a Shifted load starts, if that is known.
std::optional<int> known_shift(const Program& planned, const Layout& layout, Value load);

/// Whether a load stays where it is while the peeled rows beside it start anywhere. Its packs are
/// then seldom aligned, but they are in the cache, so it moves lane by lane.
bool is_misaligned_weight(const Layout& layout, Value access);

}  // namespace pto::jit::cuda
