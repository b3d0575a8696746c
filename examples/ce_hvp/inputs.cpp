#include "examples/ce_hvp/inputs.hpp"

#include <algorithm>
#include <random>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/ce_hvp/operands.hpp"

namespace example {
namespace {

using namespace pto;

template <class T>
void copy_rows(In<T, N, V> from, Out<T, N, V> to) {
  for (Index i : grid(size(N))) store(load<1, V>(from, {i, 0}), {i, 0}, to);
}

/// Drawing gigabytes on the host would take far longer than everything else here, so the rows are
/// overlapping windows on one short random sequence, copied on the device.
template <class T>
Tensor<T> random_rows(const Device& device, const Plan& plan, std::uint64_t seed) {
  const std::int64_t step = std::min<std::int64_t>(plan.vocab, 251);
  const auto sequence = testing::randn<T>(device, {((plan.rows - 1) * step) + plan.vocab}, seed);
  const TensorView<T> windows{device, sequence.data(), {plan.rows, plan.vocab}, {step, 1}};
  Tensor<T> rows{device, windows.shape()};
  static const auto copy = kernel("copy_rows", copy_rows<T>);
  copy(device, windows, rows);
  device.synchronize();
  return rows;
}

Tensor<INT64> random_labels(const Device& device, const Options& options, const Plan& plan) {
  std::mt19937_64 engine;
  std::bernoulli_distribution is_ignored{options.ignore_fraction};
  std::uniform_int_distribution<std::int64_t> any_class{0, plan.vocab - 1};
  std::vector<std::int64_t> labels(plan.rows);
  for (std::int64_t& label : labels)
    label = is_ignored(engine) ? options.loss.ignore_index : any_class(engine);
  return {device, {plan.rows}, labels};
}

}  // namespace

template <class T>
Inputs<T> make_inputs(const Device& device, const Options& options, const Plan& plan) {
  std::optional<Tensor<T>> teacher;
  if (plan.has_teacher()) teacher = random_rows<T>(device, plan, 3);
  if (options.reads_files())
    return {testing::read_npy<T>(device, options.logits_path),
            testing::read_npy<T>(device, options.tangent_path),
            testing::read_npy<INT64>(device, options.labels_path), teacher};
  return {random_rows<T>(device, plan, 1), random_rows<T>(device, plan, 2),
          random_labels(device, options, plan), teacher};
}

template Inputs<FP64> make_inputs(const Device&, const Options&, const Plan&);
template Inputs<FP32> make_inputs(const Device&, const Options&, const Plan&);
template Inputs<FP16> make_inputs(const Device&, const Options&, const Plan&);
template Inputs<BF16> make_inputs(const Device&, const Options&, const Plan&);

}  // namespace example
