#include "examples/ce_hvp/report.hpp"

#include <cstdio>

#include <fmt/format.h>

namespace example {
namespace {

std::string_view name_of(pto::DType dtype) {
  switch (dtype) {
    case pto::DType::FP64: return "FP64";
    case pto::DType::FP16: return "FP16";
    case pto::DType::BF16: return "BF16";
    default: return "FP32";
  }
}

void print_speed(std::string_view name, double seconds, const Floor& floor) {
  fmt::print("{:<8}{:>11.3f}{:>10.2f}{:>10.2f}", name, seconds * 1e3, floor.bytes / seconds / 1e9,
             floor.seconds / seconds);
}

void print_notes(const Plan& plan, const Floor& floor, const Accuracy& accuracy) {
  fmt::print(
      "GB/s counts the {} that must move: the counted rows of {} inputs, and all the output.\n"
      "The floor is a plain add of two arrays{} as many bytes, in its fastest tile shape.\n"
      "Peak memory adds up the tensors held at once, inputs and output included.\n",
      format_bytes(floor.bytes), plan.has_teacher() ? "all three" : "both",
      plan.has_teacher() ? ", scaled to" : " over");
  if (accuracy.rows_checked == plan.rows)
    fmt::print("Errors are against FP64 on the host, on every row.\n");
  else
    fmt::print("Errors are against FP64 on the host, on a sample of {} evenly spaced rows.\n",
               accuracy.rows_checked);
  if (accuracy.underflows)
    fmt::print("The exact results are too small for {}, so they underflow.{}\n",
               name_of(plan.dtype),
               plan.dtype == pto::DType::FP16 ? " BF16 has the range for them." : "");
  if (!plan.derived_loss && !plan.unfused_fits)
    fmt::print("The unfused version was not run: it needs {}, which does not fit.\n",
               format_bytes(plan.unfused_peak_bytes()));
}

}  // namespace

std::string format_bytes(double bytes) {
  if (bytes >= 1e9) return fmt::format("{:.2f} GB", bytes / 1e9);
  if (bytes >= 1e6) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.1f} kB", bytes / 1e3);
}

void print_problem(const Plan& plan, std::int64_t counted_rows) {
  fmt::print("{} HVP: {} x {} in {}, {} a tensor, n = {}\n",
             plan.derived_loss ? loss_name(*plan.derived_loss) : "CE", plan.rows, plan.vocab,
             name_of(plan.dtype), format_bytes(static_cast<double>(plan.rows) * plan.row_bytes()),
             counted_rows);
  std::fflush(stdout);
}

void print_results(const Plan& plan, const Floor& floor, std::span<const Result> results) {
  fmt::print("\n{:<8}{:>11}{:>10}{:>10}{:>13}{:>15}{:>16}\n", "", "wall, ms", "GB/s", "of floor",
             "peak memory", "largest error", "relative error");
  print_speed("floor", floor.seconds, floor);
  fmt::print("\n");
  for (const Result& result : results) {
    print_speed(result.name, result.seconds, floor);
    fmt::print("{:>13}{:>15.1e}{:>16.1e}\n", format_bytes(result.peak_bytes),
               result.accuracy.largest_error, result.accuracy.relative_error);
  }
  fmt::print("\n");
  print_notes(plan, floor, results.front().accuracy);
}

}  // namespace example
