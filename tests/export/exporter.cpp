// Exports the kernels that program.c calls: exporter FOLDER TARGET
#include <fstream>
#include <iostream>

#include <pto/ad.hpp>
#include <pto/export.hpp>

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

/// Takes a stage for the weights, one for the rows, and up to two more for their sums.
void weigh(In<FP32, N, V> in, In<FP32, K> weights, Out<FP32, N, V> out, Out<FP32, V> sums) {
  const Scalar<FP32> weight = item(row_max(load<1, K>(weights, {0})));
  for (const Index i : grid(size(N))) {
    const auto row = load<1, V>(in, {i, 0}) * weight;
    store(row, {i, 0}, out);
    grid_sum(row, {0}, sums);
    check(item(row_max(row)) < 1000, "row {} is too large", i);
  }
}

/// Its total moves with a grid whose bounds are found in floats.
void peaks(In<INT32, N, V> in, Scalar<FP32> share, Out<INT32, V> out) {
  const Index rows = cast<INT64>(share * cast<FP32>(size(N)));
  for (auto [i, j] : grid(range(0, rows), range(0, size(V), 32)))
    grid_max(load<1, 32>(in, {i, j}), {j}, out);
}

/// 3 x^2 w, in every row but the first.
void slope(In<FP32, N, V> x, In<FP32, V> w, Out<FP32, N, V> out) {
  const auto cubic = [&](const auto& row) { return row * row * row * load<1, V>(w, {0}); };
  for (const Index i : grid(range(1, size(N))))
    store(ad::grad(cubic, load<1, V>(x, {i, 0})), {i, 0}, out);
}

/// Sums that depend on their order, for program.c to find again bit for bit.
void save_launched_sums(const std::string& path) {
  const Device cpu{"cpu"};
  const Tensor<FP32> in{cpu, {5000, 64}}, weights{cpu, {1 << 18}}, sums{cpu, {64}};
  for (int at = 0; at < in.size(); ++at) in.data()[at] = 1.F / static_cast<float>((at % 97) + 1);
  weights.fill(2);
  kernel("weigh", weigh)(cpu, in, weights, in, sums);
  std::ofstream{path, std::ios::binary}.write(reinterpret_cast<const char*>(sums.data()),
                                              4 * sums.size());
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
  const Tensor<FP32> rows{host, {2, 64}};
  export_kernel(kernel("weigh", weigh), to("weigh"), host, rows, Tensor<FP32>{host, {1 << 18}},
                Tensor<FP32>{host, {2, 64}}, Tensor<FP32>{host, {64}});
  export_kernel(kernel("peaks", peaks), to("peaks"), host, square, 1, Tensor<INT32>{host, {300}});
  export_kernel(ad::vjp(kernel("slope", slope)), to("backward"), host, rows,
                Tensor<FP32>{host, {64}}, rows, Tensor<FP32>{host, {2, 64}},
                Tensor<FP32>{host, {64}});
  if (argv[2] == std::string{"cpu"}) save_launched_sums(to("launched_sums.bin").path);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
