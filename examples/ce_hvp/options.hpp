#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <pto/kernels/ce_hvp.hpp>

#include "examples/ce_hvp/loss.hpp"

namespace example {

struct Options {
  std::optional<pto::DType> dtype;
  std::optional<Loss> derived_loss;  ///< Without one, the library's CE HVP is run.
  pto::kernels::CeHvpOptions loss;
  std::string out_path;

  // For random inputs.
  std::optional<std::int64_t> rows;
  std::optional<std::int64_t> vocab;
  double ignore_fraction = 0;

  // For inputs from .npy files: all three or none.
  std::string logits_path;
  std::string tangent_path;
  std::string labels_path;

  [[nodiscard]] bool reads_files() const { return !logits_path.empty(); }
};

}  // namespace example
