#include "examples/gallery/recurrences.hpp"

#include <cmath>

#include "examples/gallery/checks/checks.hpp"

namespace gallery {
namespace {

double logistic(double z) { return 1 / (1 + std::exp(-z)); }

/// The state after `steps` steps of h = a(t) * h + x(t), from zero.
double state_after(int steps, const std::function<double(int)>& a,
                   const std::function<double(int)>& x) {
  double h = 0;
  for (int t = 0; t < steps; ++t) h = (a(t) * h) + x(t);
  return h;
}

void check_cumsum(const Device& device) {
  const auto in = randn<FP32>(device, {3, 701}, 1);
  const Tensor<FP32> out{device, in.shape()};
  cumsum(device, in, out);
  const Matrix x = in;
  const auto expected = [&](int i, int j) { return sum_of(j + 1, [&](int k) { return x(i, k); }); };
  assert_close(out, Matrix{3, 701, expected}, kLongSum);
}

void check_row_recurrence(const Device& device) {
  const auto decays = random_through(device, {3, 301}, 1, logistic);
  const auto in = randn<FP32>(device, decays.shape(), 2);
  const Tensor<FP32> out{device, in.shape()};
  row_recurrence(device, decays, in, out);
  const Matrix a = decays;
  const Matrix x = in;
  const auto expected = [&](int i, int j) {
    return state_after(j + 1, [&](int t) { return a(i, t); }, [&](int t) { return x(i, t); });
  };
  assert_close(out, Matrix{3, 301, expected});
}

void check_time_recurrence(const Device& device) {
  constexpr int kSteps = 19;
  const auto decays = random_through(device, {2, kSteps, 150}, 1, logistic);
  const auto in = randn<FP32>(device, decays.shape(), 2);
  const Tensor<FP32> out{device, in.shape()};
  time_recurrence(device, decays, in, out);
  const Matrix a = decays;
  const Matrix x = in;
  const auto expected = [&](int row, int j) {
    const int first = row / kSteps * kSteps;
    return state_after(
        row - first + 1, [&](int t) { return a(first + t, j); },
        [&](int t) { return x(first + t, j); });
  };
  assert_close(out, Matrix{2 * kSteps, 150, expected});
}

void check_selective_scan(const Device& device) {
  constexpr int kSteps = 11;
  const auto in = randn<FP32>(device, {2, kSteps, 70}, 1);
  const auto steps = random_through(device, in.shape(), 2, logistic);
  const auto rates = random_through(device, {70, kStates}, 3, [](double z) { return -z * z; });
  const auto entries = randn<FP32>(device, {2, kSteps, kStates}, 4);
  const auto readouts = randn<FP32>(device, entries.shape(), 5);
  const Tensor<FP32> out{device, in.shape()};
  selective_scan(device, in, steps, rates, entries, readouts, out);
  const Matrix x = in;
  const Matrix step = steps;
  const Matrix rate = rates;
  const Matrix entry = entries;
  const Matrix readout = readouts;
  const auto expected = [&](int row, int j) {
    const int first = row / kSteps * kSteps;
    return sum_of(kStates, [&](int s) {
      const auto decay = [&](int t) { return std::exp(step(first + t, j) * rate(j, s)); };
      const auto input = [&](int t) {
        return step(first + t, j) * x(first + t, j) * entry(first + t, s);
      };
      return readout(row, s) * state_after(row - first + 1, decay, input);
    });
  };
  assert_close(out, Matrix{2 * kSteps, 70, expected}, kLongSum);
}

}  // namespace

std::vector<Check> recurrence_checks() {
  return {{"cumsum", check_cumsum},
          {"row_recurrence", check_row_recurrence},
          {"time_recurrence", check_time_recurrence},
          {"selective_scan", check_selective_scan}};
}

}  // namespace gallery
