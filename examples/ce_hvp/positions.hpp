// Which positions count towards the mean loss, and the label that each is judged against.
#pragma once

#include <cstdint>
#include <vector>

#include <pto/host/tensor.hpp>
#include <pto/kernels/ce_hvp.hpp>

namespace example {

struct Positions {
  std::vector<std::int64_t> labels;  ///< After any shift.
  std::int64_t ignore_index = 0;
  std::int64_t counted = 0;

  /// Each position's share of the mean loss: 1 / n if it counts, and 0 if it is ignored.
  [[nodiscard]] std::vector<double> weights() const;
};

Positions find_positions(const pto::Tensor<pto::INT64>& labels,
                         const pto::kernels::CeHvpOptions& options);

/// Throws if a counted label is no class.
void require_classes(const Positions& positions, std::int64_t vocab);

}  // namespace example
