// Products, for products.py: the library's, and the manual's plain loop.
#include <pto/kernels/matmul.hpp>

#include "bench/bridge.hpp"

using namespace pto;
using bench::Array;
using bench::with_element;

namespace {

constexpr Dim<"M"> M;
constexpr Dim<"K"> K;
constexpr Dim<"N"> N;

template <class T, int Rows, int Cols, int Depth>
void gemm(In<T, M, K> a, In<T, K, N> b, Out<T, M, N> c) {
  for (auto [i, j] : grid(range(0, size(M), Rows), range(0, size(N), Cols))) {
    Tile<Rows, Cols, FP32> acc = zeros<Rows, Cols, FP32>();
    for (Index k : range(0, size(K), Depth))
      acc = matmul_acc(acc, load<Rows, Depth>(a, {i, k}), load<Depth, Cols>(b, {k, j}));
    store(cast<T>(acc), {i, j}, c);
  }
}

template <class T, int Rows, int Cols, int Depth>
const char* launch_plain(const Array& a, const Array& b, const Array& out) {
  static const auto plain = kernel("gemm", gemm<T, Rows, Cols, Depth>);
  return bench::error_of([&] { plain(a.device(), a.as<T>(), b.as<T>(), out.as<T>()); });
}

}  // namespace

#define PLAIN(T, rows, cols, depth)                                                         \
  extern "C" const char* bridge_plain_##T##_##rows##x##cols(const Array& a, const Array& b, \
                                                            const Array& out) {             \
    return launch_plain<T, rows, cols, depth>(a, b, out);                                   \
  }
PLAIN(BF16, 16, 32, 256)
PLAIN(BF16, 32, 32, 256)
PLAIN(BF16, 64, 64, 128)
PLAIN(BF16, 128, 64, 128)
PLAIN(BF16, 128, 128, 64)
PLAIN(BF16, 128, 256, 64)
PLAIN(FP16, 128, 256, 64)
PLAIN(FP32, 64, 64, 256)
PLAIN(FP32, 256, 64, 32)
PLAIN(FP32, 512, 128, 256)

extern "C" const char* bridge_matmul(bool tf32, const Array& a, const Array& b, const Array& out) {
  return with_element<FP32, FP16, BF16>(a, [&]<class T>(T /*element*/) {
    kernels::matmul(a.device(), a.as<T>(), b.as<T>(), out.as<T>(), {.tf32 = tf32});
  });
}

extern "C" const char* bridge_scaled_matmul(const Array& a, const Array& b, const Array& a_scales,
                                            const Array& b_scales, const Array& out) {
  return bench::error_of([&] {
    kernels::scaled_matmul(a.device(), a.as<FP8_E4M3>(), b.as<FP8_E4M3>(), a_scales.as<FP32>(),
                           b_scales.as<FP32>(), out.as<BF16>());
  });
}

extern "C" const char* bridge_linear_gelu(const Array& a, const Array& b, const Array& bias,
                                          const Array& out) {
  return with_element<FP32, FP16, BF16>(a, [&]<class T>(T /*element*/) {
    kernels::matmul(a.device(), a.as<T>(), b.as<T>(), out.as<T>(),
                    {.bias = bias.as<T>(), .activation = kernels::Activation::gelu});
  });
}
