// The tensors that a derived kernel appends: a tangent or a gradient for some of the original's.
#pragma once

#include <span>

#include "jit/ir/program.hpp"

namespace pto::jit {

class Partners {
 public:
  /// With `of_inputs_only`, only an In has a partner.
  Partners(const Program& original, std::shared_ptr<const Signature> signature,
           std::span<const Facts> words, bool of_inputs_only);

  /// Of the derived kernel.
  [[nodiscard]] const Declarations& declarations() const { return declarations_; }
  /// Whether the tensor has a partner, and the launch does not leave it out.
  [[nodiscard]] bool has(int tensor) const { return present_.contains(tensor); }
  [[nodiscard]] int of(int tensor) const { return present_.at(tensor); }
  [[nodiscard]] const std::map<int, int>& all() const { return present_; }

 private:
  Declarations declarations_;
  std::map<int, int> present_;
};

/// The nodes of `program` that pass `test`.
template <class Test>
std::vector<Value> find_those(const Program& program, const Test& test) {
  std::vector<Value> found;
  walk(program.body, [&](Value node) {
    if (test(node)) found.push_back(node);
  });
  return found;
}

}  // namespace pto::jit
