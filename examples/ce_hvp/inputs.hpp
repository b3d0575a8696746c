// The logits, tangent and labels, read from files or made up.
#pragma once

#include <cstdint>
#include <vector>

#include <pto/host/tensor.hpp>

#include "examples/ce_hvp/options.hpp"
#include "examples/ce_hvp/plan.hpp"

namespace example {

template <class T>
struct Inputs {
  pto::Tensor<T> logits;
  pto::Tensor<T> tangent;
  pto::Tensor<pto::INT64> labels;
};

template <class T>
Inputs<T> make_inputs(const pto::Device& device, const Options& options, const Plan& plan);

/// Each position's share of the mean loss: 1 / n if it counts, and 0 if it is ignored.
std::vector<double> position_weights(const pto::Tensor<pto::INT64>& labels,
                                     const pto::kernels::CeHvpOptions& loss);

}  // namespace example
