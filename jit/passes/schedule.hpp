// Orders each region into steps, fusing as much tile work into one sweep as its dependences allow.
#pragma once

#include <map>
#include <vector>

#include "jit/ir/access.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {

/// One scalar operation or control node, or else a sweep.
struct Step {
  Value node = nullptr;
  Shape domain = {};
  /// What the sweep must produce: stores, reductions and kept values. The rest of its work is
  /// whatever these need.
  std::vector<Value> roots = {};
};

struct Schedule {
  std::map<const Region*, std::vector<Step>> steps;
  /// Values that cannot be computed where they are used: vectors that a larger tile broadcasts,
  /// and reads of something that is overwritten before their last use. Also those that a loop would
  /// compute again on every trip.
  NodeMap<bool> kept;
  /// Tiles that depend on a running maximum, which means nothing outside the sweep that finds it.
  NodeMap<bool> transient;
};

Schedule schedule(const Program& program, const Capacities& capacities);

/// The elements that a node works on.
inline const Shape& domain_of(Value node) {
  return is_reduction(node->op) ? node->operands[0]->shape() : node->shape();
}

/// Whether a load reads the same elements in every iteration, which caches will then have.
inline bool is_repeated(Value load) {
  return load->depth > 0 && offset_of(load)->depth == 0 && offset_of(load)->is_scalar();
}

/// Whether the node is computed element by element, in whichever sweeps need it. A Scan is computed
/// only in the first, which is chosen to run its way.
inline bool is_lazy(Value node) {
  return !node->is_scalar() && node->op != Op::Panel &&
         (is_pure(node->op) || node->op == Op::Load || node->op == Op::Get || node->op == Op::Scan);
}

/// Of computing a lazy node once more, from its operands.
int own_cost(Value node);

/// Whether a tile is a few cheap operations on positions and scalars. It is then computed in any
/// sweep that needs it, even one of a shape that it only broadcasts to.
bool is_positional(Value node);

}  // namespace pto::jit
