#pragma once

#include "jit/ir/addressing.hpp"

namespace pto::jit {

/// Adds a Store such that, of the elements with one address, the last in row-major order stays.
void add_ordered_store(Builder& out, const Address& address, Value tile);
/// Adds `tile` to a scratch tensor. Elements that meet are added in order.
void add_ordered_sum(Builder& out, const Address& address, Value tile);

}  // namespace pto::jit
