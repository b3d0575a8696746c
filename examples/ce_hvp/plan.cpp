#include "examples/ce_hvp/plan.hpp"

#include <algorithm>
#include <span>
#include <stdexcept>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <pto/testing/npy.hpp>

#include "examples/ce_hvp/report.hpp"
#include "examples/ce_hvp/unfused.hpp"

namespace example {
namespace {

int element_bytes(pto::DType dtype) {
  if (dtype == pto::DType::FP64) return 8;
  return dtype == pto::DType::FP32 ? 4 : 2;
}

std::string to_string(const pto::Dimensions& shape) {
  return fmt::format("[{}]", fmt::join(shape.begin(), shape.end(), ", "));
}

void require_shape(const std::string& path, const pto::Dimensions& wanted) {
  const pto::Dimensions given = pto::testing::npy_info(path).shape;
  if (given != wanted)
    throw std::runtime_error{fmt::format("{} has the shape {}, but the logits call for {}", path,
                                         to_string(given), to_string(wanted))};
}

Plan plan_for_files(const Options& options) {
  using enum pto::DType;
  const auto [dtype, shape] = pto::testing::npy_info(options.logits_path);
  if (dtype != FP64 && dtype != FP32 && dtype != FP16)
    throw std::runtime_error{options.logits_path + " must hold float16, float32 or float64"};
  if (shape.size() < 2 || shape.size() > 3 || std::ranges::count(shape, 0) > 0)
    throw std::runtime_error{
        fmt::format("{} has the shape {}, but logits are [N, V] or [B, T, V], and not empty",
                    options.logits_path, to_string(shape))};
  require_shape(options.tangent_path, shape);
  require_shape(options.labels_path, std::span{shape.begin(), shape.size() - 1});
  // The narrower of the two would round one of the files unasked.
  const pto::DType tangent = pto::testing::npy_info(options.tangent_path).dtype;
  const pto::DType wider = tangent == FP64 || (tangent == FP32 && dtype == FP16) ? tangent : dtype;
  return {.dtype = options.dtype.value_or(wider),
          .rows = shape.size() == 2 ? shape[0] : shape[0] * shape[1],
          .vocab = shape.back(),
          .derived_loss = options.derived_loss};
}

/// A language model's batch, far past any cache. Interpreters get something they can finish.
Plan typical_size(const pto::Device& device) {
  if (device.name().starts_with("cuda")) return {.rows = 16384, .vocab = 50304};
  if (device.name() == "cpu") return {.rows = 2048, .vocab = 50304};
  return {.rows = 16, .vocab = 1000};
}

Plan plan_for_random(const pto::Device& device, const Options& options, double free_bytes) {
  const Plan typical = typical_size(device);
  Plan plan{.dtype = options.dtype.value_or(pto::DType::FP32),
            .rows = 1,
            .vocab = options.vocab.value_or(typical.vocab),
            .derived_loss = options.derived_loss};
  // Labels are made on the host, one at a time.
  constexpr std::int64_t kMostRows = 1 << 22;
  const auto fitting = static_cast<std::int64_t>(free_bytes / 2 / plan.unfused_peak_bytes());
  const std::int64_t wanted = typical.rows * typical.vocab / plan.vocab;
  plan.rows =
      options.rows.value_or(std::clamp<std::int64_t>(std::min(wanted, fitting), 1, kMostRows));
  return plan;
}

}  // namespace

double Plan::row_bytes() const { return static_cast<double>(vocab) * element_bytes(dtype); }

double Plan::fused_peak_bytes() const {
  return static_cast<double>(rows) * ((matrices_read() + 1) * row_bytes() + sizeof(std::int64_t));
}

double Plan::unfused_peak_bytes() const {
  const int accumulator_bytes = std::max(element_bytes(dtype), 4);
  const std::int64_t row_extra = (kUnfusedMatrices * vocab + kUnfusedColumns) * accumulator_bytes;
  return fused_peak_bytes() + (static_cast<double>(rows) * static_cast<double>(row_extra));
}

Plan make_plan(const pto::Device& device, const Options& options) {
  const auto free_bytes = static_cast<double>(device.free_memory());
  Plan plan = options.reads_files() ? plan_for_files(options)
                                    : plan_for_random(device, options, free_bytes);
  if (plan.fused_peak_bytes() > free_bytes)
    throw std::runtime_error{fmt::format("{} x {} needs {}, but {} has only {} free", plan.rows,
                                         plan.vocab, format_bytes(plan.fused_peak_bytes()),
                                         device.name(), format_bytes(free_bytes))};
  plan.unfused_fits = plan.unfused_peak_bytes() < 0.9 * free_bytes;
  return plan;
}

}  // namespace example
