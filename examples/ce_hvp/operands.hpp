#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include <pto/host/tensor.hpp>

#include "examples/ce_hvp/positions.hpp"

namespace example {

inline constexpr pto::Dim<"N"> N;
inline constexpr pto::Dim<"V"> V;

/// The problem as dense [rows, vocab] matrices, with a position for each row.
template <class T>
struct Operands {
  pto::TensorView<T> logits;
  pto::TensorView<T> tangent;
  std::optional<pto::TensorView<T>> teacher;
  pto::TensorView<T> out;
  const Positions& positions;

  [[nodiscard]] const pto::Device& device() const { return out.device(); }
  [[nodiscard]] std::int64_t rows() const { return out.shape()[0]; }
  [[nodiscard]] std::int64_t vocab() const { return out.shape()[1]; }
};

/// Queues some work on the device, without waiting for it.
using Launch = std::function<void()>;

}  // namespace example
