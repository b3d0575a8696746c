// Proofs that the traced accesses of a kernel to one tensor touch no element twice.
#pragma once

#include <span>

#include "jit/ir/builder.hpp"
#include "jit/ir/polynomial.hpp"

namespace pto::jit {

/// A traced access, and the grid, loops and branches around it, outermost first.
struct Place {
  struct Enclosure {
    Value owner;
    const Region* region;
  };

  Value access;
  std::vector<Enclosure> enclosures;

  [[nodiscard]] std::vector<Value> counters_of(Op loops) const;
  [[nodiscard]] bool is_within(Op op) const;
};

/// Those of the nodes that write each tensor.
std::map<int, std::vector<Place>> find_writes(const Program& traced);

/// Whether `value` can differ as `counter` does.
bool depends_on(Value value, Value counter);

class Places {
 public:
  explicit Places(const Program& traced) : traced_(traced), expansions_(traced) {}

  /// How the access lies along one axis of its tensor.
  struct Stretch {
    Polynomial first;   ///< Its lowest element.
    Polynomial length;  ///< Up to its highest.
  };
  /// Nothing along an axis that a tile of indices gives.
  std::optional<Stretch> stretch(Value access, int axis);
  Polynomial of(Value scalar) { return expansions_.of(scalar); }
  Polynomial of(Size size);

  /// Whether the access is somewhere else for all different values of `counters`.
  bool steps_apart(Value access, std::span<const Value> counters);
  /// Whether two accesses never meet, whatever values `counters` have at each.
  bool are_apart(const Place& a, const Place& b, std::span<const Value> counters);
  bool have_same_offsets(Value a, Value b);
  /// Whether the offset along `axis` is less than the tensor's extent.
  bool starts_before_end(Value access, int axis);

 private:
  /// The counters that this axis alone tells apart.
  std::vector<Value> separated_along(const Stretch& stretch, std::span<const Value> counters);

  const Program& traced_;
  Expansions expansions_;
  Builder extents_{traced_, Folding::Off};
};

}  // namespace pto::jit
