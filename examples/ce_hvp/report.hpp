// Everything that the command prints.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "examples/ce_hvp/accuracy.hpp"
#include "examples/ce_hvp/plan.hpp"

namespace example {

struct Result {
  std::string_view name;
  double peak_bytes = 0;
  Accuracy accuracy;
  double seconds = 0;
};

struct Floor {
  double bytes = 0;  ///< What any version has to move.
  double seconds = 0;
};

std::string format_bytes(double bytes);

void print_problem(const Plan& plan, std::int64_t counted_rows);
void print_results(const Plan& plan, const Floor& floor, std::span<const Result> results);

}  // namespace example
