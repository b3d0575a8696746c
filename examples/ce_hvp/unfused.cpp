#include "examples/ce_hvp/unfused.hpp"

#include <memory>

#include <pto/pto.hpp>

namespace example {
namespace {

using namespace pto;

template <class P>
auto load_row(const P& matrix, const Index& i) {
  return cast<accum_t<element_t<P>>>(load<1, V>(matrix, {i, 0}));
}

template <class T, class Real = accum_t<T>>
struct Steps {
  static void maximum(In<T, N, V> x, Out<Real, N> top) {
    for (Index i : grid(size(N))) store(row_max(load_row(x, i)), {i}, top);
  }

  static void exponentiate(In<T, N, V> x, In<Real, N> top, Out<Real, N, V> e) {
    for (Index i : grid(size(N))) store(exp(load_row(x, i) - read(top, {i})), {i, 0}, e);
  }

  static void sum(In<Real, N, V> terms, Out<Real, N> total) {
    for (Index i : grid(size(N))) store(row_sum(load_row(terms, i)), {i}, total);
  }

  static void divide(In<Real, N, V> e, In<Real, N> total, Out<Real, N, V> p) {
    for (Index i : grid(size(N))) store(load_row(e, i) / read(total, {i}), {i, 0}, p);
  }

  static void multiply(In<Real, N, V> p, In<T, N, V> u, Out<Real, N, V> product) {
    for (Index i : grid(size(N))) store(load_row(p, i) * load_row(u, i), {i, 0}, product);
  }

  static void subtract(In<T, N, V> u, In<Real, N> mean, Out<Real, N, V> centred) {
    for (Index i : grid(size(N))) store(load_row(u, i) - read(mean, {i}), {i, 0}, centred);
  }

  static void weigh(In<Real, N, V> p, In<Real, N, V> centred, In<Real, N> weights,
                    Out<T, N, V> out) {
    for (Index i : grid(size(N))) {
      Scalar<Real> weight = read(weights, {i});
      // An ignored row may hold NaN, which multiplying by zero would keep.
      when(
          weight == 0, [&] { store(zeros<1, V, T>(), {i, 0}, out); },
          [&] { store(cast<T>(load_row(p, i) * load_row(centred, i) * weight), {i, 0}, out); });
    }
  }
};

/// `matrix` and `column` are reused as soon as their contents are dead, as an allocator would.
template <class Real>
struct Intermediates {
  Tensor<Real> p;
  Tensor<Real> matrix;
  Tensor<Real> column;
  Tensor<Real> weights;
};

template <class T>
void launch_steps(const Operands<T>& operands, const Intermediates<accum_t<T>>& held) {
  static const auto maximum = kernel("maximum", Steps<T>::maximum);
  static const auto exponentiate = kernel("exponentiate", Steps<T>::exponentiate);
  static const auto sum = kernel("sum", Steps<T>::sum);
  static const auto divide = kernel("divide", Steps<T>::divide);
  static const auto multiply = kernel("multiply", Steps<T>::multiply);
  static const auto subtract = kernel("subtract", Steps<T>::subtract);
  static const auto weigh = kernel("weigh", Steps<T>::weigh);

  const Device& device = operands.device();
  maximum(device, operands.logits, held.column);
  exponentiate(device, operands.logits, held.column, held.matrix);
  sum(device, held.matrix, held.column);
  divide(device, held.matrix, held.column, held.p);
  multiply(device, held.p, operands.tangent, held.matrix);
  sum(device, held.matrix, held.column);
  subtract(device, operands.tangent, held.column, held.matrix);
  weigh(device, held.p, held.matrix, held.weights, operands.out);
}

}  // namespace

template <class T>
Launch make_unfused(const Operands<T>& operands) {
  using Real = accum_t<T>;
  const Device& device = operands.device();
  const auto held = std::make_shared<Intermediates<Real>>(
      Intermediates<Real>{.p = {device, operands.out.shape()},
                          .matrix = {device, operands.out.shape()},
                          .column = {device, {operands.rows()}},
                          .weights = {device, {operands.rows()}, operands.positions.weights()}});
  return [operands, held] { launch_steps(operands, *held); };
}

template Launch make_unfused(const Operands<FP64>&);
template Launch make_unfused(const Operands<FP32>&);
template Launch make_unfused(const Operands<FP16>&);
template Launch make_unfused(const Operands<BF16>&);

}  // namespace example
