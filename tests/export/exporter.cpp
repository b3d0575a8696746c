// Exports the kernels that program.c calls: exporter FOLDER TARGET
#include <iostream>

#include <pto/export.hpp>
#include <pto/pto.hpp>

namespace {

using namespace pto;

constexpr Dim<"M"> M;
constexpr Dim<"K"> K;
constexpr Dim<"N"> N;
constexpr Dim<"V"> V;

void softmax(In<FP32, N, V> in, Optional<In<FP32, V>> bias, Scalar<FP32> scale,
             Out<FP32, N, V> out) {
  for (const Index i : grid(size(N))) {
    Tile<1, V, FP32> x = load<1, V>(in, {i, 0}) * scale;
    when(present(bias), [&] { x += load<1, V>(bias, {0}); });
    const auto e = row_expand_expdif(x, row_max(x));
    store(row_expand_div(e, row_sum(e)), {i, 0}, out);
  }
}

void gemm(In<INT8, M, K> a, In<INT8, N, K> b, Out<INT32, M, N> c) {
  for (auto [i, j] : grid(range(0, size(M), 64), range(0, size(N), 64))) {
    Tile<64, 64, INT32> sum = zeros<64, 64, INT32>();
    for (const Index k : range(0, size(K), 64))
      sum = matmul_acc(sum, load<64, 64>(a, {i, k}), transpose(load<64, 64>(b, {j, k})));
    store(sum, {i, j}, c);
  }
}

/// Works in place, needs a workspace on a GPU, and can fail.
void flip(In<INT32, N, N> in, Index most, Out<INT32, N, N> out) {
  const auto x = load<N, N>(in, {0, 0});
  const Index largest = cast<INT64>(item(col_max(row_max(x))));
  check(largest <= most, "\"NAME\" */ {} is over {}, not {}", largest, most);
  store(transpose(x + 1), {0, 0}, out);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error{"usage: exporter FOLDER TARGET"};
  const auto to = [&](const char* name) {
    return ExportOptions{argv[1] + ("/" + std::string{name}), argv[2]};
  };
  const Device host{"ref"};
  const Tensor<FP32> in{host, {2, 1024}}, out{host, {2, 1024}};
  export_kernel(kernel("softmax", softmax), to("softmax"), host, in, std::nullopt, 1, out);
  const Tensor<INT8> factor{host, {64, 64}};
  export_kernel(kernel("gemm", gemm), to("gemm"), host, factor, factor,
                Tensor<INT32>{host, {64, 64}});
  const Tensor<INT32> square{host, {300, 300}};
  export_kernel(kernel("{} pto_launch_{{", flip), to("flip"), host, square, 0, square);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
