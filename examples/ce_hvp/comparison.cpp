#include "examples/ce_hvp/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>

#include <pto/testing/npy.hpp>

#include "examples/ce_hvp/derived.hpp"
#include "examples/ce_hvp/floor.hpp"
#include "examples/ce_hvp/inputs.hpp"
#include "examples/ce_hvp/report.hpp"
#include "examples/ce_hvp/timing.hpp"
#include "examples/ce_hvp/unfused.hpp"

namespace example {
namespace {

template <class T>
Accuracy run_and_check(std::string_view name, const Launch& launch, const Plan& plan,
                       const Operands<T>& operands) {
  // An element that the launch fails to write must not pass on an earlier value.
  operands.out.fill(NAN);
  launch();
  const Accuracy accuracy = measure_accuracy(plan.derived_loss, operands);
  if (!accuracy.is_finite)
    throw std::runtime_error{fmt::format(
        "the {} result is not finite: it overflows its type, or an input holds NaN or infinity",
        name)};
  if (!accuracy.acceptable)
    throw std::runtime_error{
        fmt::format("the {} result differs from FP64 by up to {:.1e}, and by {:.1e} of its norm",
                    name, accuracy.largest_error, accuracy.relative_error)};
  return accuracy;
}

template <class T>
void compare(const pto::Device& device, const Options& options, const Plan& plan) {
  const Inputs<T> inputs = make_inputs<T>(device, options, plan);
  const pto::Tensor<T> out{device, inputs.logits.shape()};
  const Positions positions = find_positions(inputs.labels, options.loss);
  print_problem(plan, positions.counted);

  const auto matrix = [&](const pto::Tensor<T>& tensor) {
    return pto::TensorView<T>{device, tensor.data(), {plan.rows, plan.vocab}};
  };
  const Operands<T> operands{matrix(inputs.logits), matrix(inputs.tangent), inputs.teacher,
                             matrix(out), positions};
  std::vector<Launch> launches;
  std::vector<Result> results;
  const auto enter = [&](std::string_view name, double peak_bytes, const Launch& launch) {
    results.push_back({name, peak_bytes, run_and_check(name, launch, plan, operands)});
    launches.push_back(launch);
  };

  if (plan.derived_loss) {
    require_classes(positions, plan.vocab);
    enter("derived", plan.fused_peak_bytes(), make_derived(*plan.derived_loss, operands));
  } else {
    enter("fused", plan.fused_peak_bytes(), [&] {
      pto::kernels::ce_hvp(device, inputs.logits, inputs.tangent, inputs.labels, out, options.loss);
    });
  }
  if (!options.out_path.empty()) pto::testing::write_npy(options.out_path, out);
  if (!plan.derived_loss && plan.unfused_fits)
    enter("unfused", plan.unfused_peak_bytes(), make_unfused(operands));

  // Ignored rows are written but never read, so the floor gets less to do as well.
  const std::int64_t rows_moved = (plan.matrices_read() * positions.counted) + plan.rows;
  // With a teacher, more may move than an add of every row does, and its time is scaled up.
  const std::int64_t rows_added = std::min((rows_moved + 2) / 3, plan.rows);
  launches.push_back(make_floor(operands, rows_added));

  const std::vector<double> seconds = median_seconds(device, launches);
  for (std::size_t k = 0; k < results.size(); ++k) results[k].seconds = seconds[k];
  const double seconds_per_row = seconds.back() / static_cast<double>(3 * rows_added);
  const Floor floor{.bytes = static_cast<double>(rows_moved) * plan.row_bytes(),
                    .seconds = static_cast<double>(rows_moved) * seconds_per_row};
  print_results(plan, floor, results);
}

}  // namespace

void run_comparison(const pto::Device& device, const Options& options) {
  const Plan plan = make_plan(device, options);
  switch (plan.dtype) {
    case pto::DType::FP64: compare<pto::FP64>(device, options, plan); break;
    case pto::DType::FP16: compare<pto::FP16>(device, options, plan); break;
    case pto::DType::BF16: compare<pto::BF16>(device, options, plan); break;
    default: compare<pto::FP32>(device, options, plan); break;
  }
}

}  // namespace example
