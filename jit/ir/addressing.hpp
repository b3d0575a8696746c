// Builds lowered accesses: bounds checks, windows and element offsets as scalar code.
#pragma once

#include <span>

#include "jit/ir/builder.hpp"

namespace pto::jit {

/// Where a tile's elements are in a tensor, and which of them exist.
struct Address {
  int tensor = 0;
  Shape shape;
  Window window;
  Value offset = nullptr;
  PerAxis<Value> strides;
  Value exists = nullptr;  ///< If set, a mask of the elements in the window that are accessed.
};

/// Whether an offset outside the tensor is a fault, or selects the fill.
enum class Outside : std::uint8_t { Fails, Fills };

/// For a traced tile access; `limits` bound the window further.
Address address_tile(Builder& out, const Node& access, const PerAxis<Value>& limits,
                     Outside negative);
/// For a traced Read or Write.
Address address_element(Builder& out, const Node& access, Outside outside);
/// All of a new scratch tensor, dense and row-major.
Address address_scratch(Builder& out, const Type& type);

/// Of a lowered access, or of a Gather or Scatter that works on `tensor`.
Address address_of(const Node& access, int tensor, const Shape& shape);
/// `address`, `elements` further on in its tensor.
Address advanced(Builder& out, Address address, Value elements);

/// The same elements, with rows and columns exchanged. The offset is a scalar.
Address transposed(Address address);
/// The first `extents` rows and columns.
Window leading_window(Builder& out, const PerAxis<Value>& extents);

/// Adds a Load, Store or Atomic; `payload` is the fill or the value stored.
Value add_access(Builder& out, Op op, const Address& address, Value payload, Attributes how = {});
/// Stores `tile` in a new scratch tensor.
Address spill(Builder& out, Value tile);

}  // namespace pto::jit
