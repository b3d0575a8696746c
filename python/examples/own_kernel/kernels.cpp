// Kernels of your own, and the one line that makes each a Python function.
#include <pto/pto.hpp>
#include <pto/python.hpp>

using namespace pto;

constexpr Dim<"N"> N;
constexpr Dim<"V"> V;

/// The entropy of each row's softmax at a temperature.
void row_entropy(In<FP32, N, V> logits, Scalar<FP32> temperature, Out<FP32, N> out) {
  for (Index i : grid(size(N))) {
    auto x = load<1, V>(logits, {i, 0}) / temperature;
    auto shifted = row_expand_sub(x, row_max(x));
    auto e = exp(shifted);
    auto total = row_sum(e);
    store(log(total) - row_sum(e * shifted) / total, {i}, out);
  }
}

/// Python passes None for an Optional tensor that is absent.
void scale_rows(InOut<FP32, N, V> x, Optional<In<FP32, V>> weight, Scalar<FP32> factor) {
  for (Index i : grid(size(N))) {
    Tile<1, V, FP32> row = load<1, V>(x, {i, 0}) * factor;
    when(present(weight), [&] { row *= load<1, V>(weight, {0}); });
    store(row, {i, 0}, x);
  }
}

NB_MODULE(own_kernel, module) {
  python::def(module, "entropy", kernel("entropy", row_entropy), "logits", "temperature", "out");
  python::def(module, "scale", kernel("scale", scale_rows), "x", "weight", "factor");
}
