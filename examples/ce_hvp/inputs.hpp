// The logits, tangent and labels, read from files or made up. A teacher is always made up.
#pragma once

#include <optional>

#include <pto/host/tensor.hpp>

#include "examples/ce_hvp/options.hpp"
#include "examples/ce_hvp/plan.hpp"

namespace example {

template <class T>
struct Inputs {
  pto::Tensor<T> logits;
  pto::Tensor<T> tangent;
  pto::Tensor<pto::INT64> labels;
  std::optional<pto::Tensor<T>> teacher;
};

template <class T>
Inputs<T> make_inputs(const pto::Device& device, const Options& options, const Plan& plan);

}  // namespace example
