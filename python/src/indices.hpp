#pragma once

#include <optional>

#include <pto/temporary.hpp>

namespace pto_tile {

/// Labels or positions. The kernels take INT64, but JAX has only INT32 unless it is told otherwise.
class Indices {
 public:
  explicit Indices(const pto::detail::Layout& given) : given_(given) {}

  /// The array itself, or a widened copy that lives as long as this object.
  pto::TensorView<pto::INT64> on(const pto::Queue& queue);

 private:
  pto::detail::Layout given_;
  std::optional<pto::TemporaryTensor<pto::INT64>> widened_;
};

}  // namespace pto_tile
