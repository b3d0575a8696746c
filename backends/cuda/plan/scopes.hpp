// Divides a huge kernel into a tree of scopes, and finds what they must share.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <vector>

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

/// The kernel, a divided region, or a stretch. It has nodes or parts, and each part is a stretch.
struct Scope {
  int number = 0;
  int depth = 0;
  Scope* parent = nullptr;
  std::vector<Value> nodes = {};
  std::vector<const Scope*> parts = {};
  bool has_checks = false;

  // What its nodes name, other than in divided regions.
  std::map<std::uint32_t, Value> imports = {};  ///< The values of other scopes, by id.
  std::set<int> variables = {};
  std::set<int> tensors = {};

  // Its *record* holds what several scopes use, if it is the innermost around them all. So a record
  // takes up a thread's stack only while that part of the kernel runs.
  std::vector<Value> shared_values = {};
  std::vector<int> shared_variables = {};
};

/// An ordinary kernel has only the first scope, with nothing in it.
struct Scopes {
  std::deque<Scope> all = {Scope{}};
  std::map<const Region*, const Scope*> divided;
  std::map<Value, Scope*> value_homes;
  std::map<int, Scope*> variable_homes;
};

/// A kernel with products keeps its sums in registers from one sweep to the next, so only the work
/// on each lane of its sweeps is divided.
Scopes divide_into_scopes(const Program& planned, bool has_products);

}  // namespace pto::jit::cuda
