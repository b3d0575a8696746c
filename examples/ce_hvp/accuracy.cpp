#include "examples/ce_hvp/accuracy.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "examples/ce_hvp/exact.hpp"

namespace example {
namespace {

constexpr std::int64_t kMostElementsChecked = 1 << 23;
constexpr std::int64_t kMostRowsChecked = 4096;

/// What a correct result may be off by.
struct Precision {
  double arithmetic;  ///< Relative to the terms, since u - sum(p * u) may cancel.
  double rounding;    ///< Relative to the result, for storing it in 16 bits.
  double underflow;   ///< Absolute, for results near zero.
};

Precision precision_of(pto::DType dtype) {
  switch (dtype) {
    case pto::DType::FP64: return {1e-12, 0, 0x1p-1022};
    case pto::DType::FP16: return {1e-5, 0x1p-11, 0x1p-25};
    case pto::DType::BF16: return {1e-5, 0x1p-8, 0x1p-126};
    default: return {1e-5, 0, 0x1p-126};
  }
}

/// A long double holds the square of any double.
class Norm {
 public:
  void add(long double value) { squares_ += value * value; }
  [[nodiscard]] double value() const { return static_cast<double>(std::sqrt(squares_)); }

 private:
  long double squares_ = 0;
};

class ErrorTally {
 public:
  explicit ErrorTally(const Precision& precision) : precision_(precision) {}

  void add_counted_row(const std::vector<double>& got, const std::vector<exact::Sum>& product,
                       double weight) {
    for (std::size_t k = 0; k < got.size(); ++k)
      add(got[k], product[k].value * weight, product[k].terms * weight);
  }

  void add_ignored_row(const std::vector<double>& got) {
    for (const double value : got)
      if (value != 0) add_error(kInfinity);
  }

  [[nodiscard]] Accuracy result(std::int64_t rows_checked) const {
    const double rounding = allowed_rounding_.value();
    const double underflow = allowed_underflow_.value();
    return {.rows_checked = rows_checked,
            .largest_error = largest_,
            .relative_error = largest_ == 0 ? 0 : error_.value() / exact_.value(),
            .is_finite = is_finite_,
            .acceptable = error_.value() <= rounding + underflow,
            .underflows = error_.value() > rounding && underflow > rounding};
  }

 private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  void add(double got, double exact, double term) {
    if (!std::isfinite(got) || !std::isfinite(exact)) {
      add_error(kInfinity);
      is_finite_ = false;
      return;
    }
    add_error(std::abs(got - exact));
    exact_.add(exact);
    allowed_rounding_.add((precision_.arithmetic * term) + (precision_.rounding * std::abs(exact)));
    allowed_underflow_.add(precision_.underflow);
  }

  void add_error(double error) {
    error_.add(error);
    largest_ = std::max(largest_, error);
  }

  Precision precision_;
  double largest_ = 0;
  bool is_finite_ = true;
  Norm error_;
  Norm exact_;
  Norm allowed_rounding_;
  Norm allowed_underflow_;
};

template <class T>
std::vector<double> host_row(const pto::TensorView<T>& matrix, std::int64_t row) {
  const auto values = matrix.slice(0, row, row + 1).to_vector();
  return {values.begin(), values.end()};
}

template <class T>
std::vector<exact::Sum> exact_product(std::optional<Loss> derived_loss, const Operands<T>& operands,
                                      std::int64_t row) {
  const exact::Row inputs{
      .logits = host_row(operands.logits, row),
      .tangent = host_row(operands.tangent, row),
      .teacher = operands.teacher ? host_row(*operands.teacher, row) : std::vector<double>{},
      .label = operands.positions.labels[row]};
  return derived_loss ? exact::hvp(*derived_loss, inputs) : exact::ce_hvp(inputs);
}

}  // namespace

template <class T>
Accuracy measure_accuracy(std::optional<Loss> derived_loss, const Operands<T>& operands) {
  const std::int64_t affordable =
      std::clamp<std::int64_t>(kMostElementsChecked / operands.vocab(), 2, kMostRowsChecked);
  const std::int64_t checked = std::min(operands.rows(), affordable);
  const std::vector<double> weights = operands.positions.weights();
  ErrorTally tally{precision_of(T::dtype)};
  for (std::int64_t k = 0; k < checked; ++k) {
    const std::int64_t row = k == 0 ? 0 : k * (operands.rows() - 1) / (checked - 1);
    const std::vector<double> got = host_row(operands.out, row);
    if (weights[row] == 0)
      tally.add_ignored_row(got);
    else
      tally.add_counted_row(got, exact_product(derived_loss, operands, row), weights[row]);
  }
  return tally.result(checked);
}

template Accuracy measure_accuracy(std::optional<Loss>, const Operands<pto::FP64>&);
template Accuracy measure_accuracy(std::optional<Loss>, const Operands<pto::FP32>&);
template Accuracy measure_accuracy(std::optional<Loss>, const Operands<pto::FP16>&);
template Accuracy measure_accuracy(std::optional<Loss>, const Operands<pto::BF16>&);

}  // namespace example
