// Settling the problem's type and size, before anything large is allocated.
#pragma once

#include <cstdint>
#include <optional>

#include "examples/ce_hvp/options.hpp"

namespace example {

struct Plan {
  pto::DType dtype = pto::DType::FP32;
  std::int64_t rows = 0;
  std::int64_t vocab = 0;
  bool unfused_fits = true;
  std::optional<Loss> derived_loss = std::nullopt;

  [[nodiscard]] bool has_teacher() const { return derived_loss == Loss::ReverseKl; }
  [[nodiscard]] int matrices_read() const { return has_teacher() ? 3 : 2; }
  [[nodiscard]] double row_bytes() const;
  /// The tensors that each version holds at once, inputs and output included.
  [[nodiscard]] double fused_peak_bytes() const;
  [[nodiscard]] double unfused_peak_bytes() const;
};

/// Throws if the input files disagree, or if not even the fused version fits on the device.
Plan make_plan(const pto::Device& device, const Options& options);

}  // namespace example
