#include "examples/ce_hvp/positions.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

namespace example {

std::vector<double> Positions::weights() const {
  std::vector<double> shares(labels.size());
  std::ranges::transform(labels, shares.begin(), [&](std::int64_t label) {
    return label == ignore_index ? 0 : 1 / static_cast<double>(counted);
  });
  return shares;
}

Positions find_positions(const pto::Tensor<pto::INT64>& labels,
                         const pto::kernels::CeHvpOptions& options) {
  std::vector<std::int64_t> values = labels.to_vector();
  const std::int64_t length = labels.shape().back();
  if (options.shift)
    for (std::int64_t row = 0; row < labels.size(); ++row)
      values[row] = (row + 1) % length == 0 ? options.ignore_index : values[row + 1];
  const std::int64_t counted = labels.size() - std::ranges::count(values, options.ignore_index);
  return {std::move(values), options.ignore_index, counted};
}

void require_classes(const Positions& positions, std::int64_t vocab) {
  const auto stray = std::ranges::find_if(positions.labels, [&](std::int64_t label) {
    return label != positions.ignore_index && (label < 0 || label >= vocab);
  });
  if (stray != positions.labels.end())
    throw std::runtime_error{fmt::format(
        "label {}, for row {} of the logits, is neither --ignore-index ({}) nor in [0, {})", *stray,
        stray - positions.labels.begin(), positions.ignore_index, vocab)};
}

}  // namespace example
