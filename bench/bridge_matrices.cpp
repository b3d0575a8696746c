// Products and attention, for matrices.py: the library's, and the manual's plain loop.
#include <pto/kernels/attention.hpp>
#include <pto/kernels/matmul.hpp>

#include "bench/bridge.hpp"

using namespace pto;
using bench::Array;
using bench::with_element;

namespace {

constexpr Dim<"M"> M;
constexpr Dim<"K"> K;
constexpr Dim<"N"> N;

template <class T>
void gemm(In<T, M, K> a, In<T, K, N> b, Out<T, M, N> c) {
  for (auto [i, j] : grid(range(0, size(M), 128), range(0, size(N), 128))) {
    Tile<128, 128, FP32> acc = zeros<128, 128, FP32>();
    for (Index k : range(0, size(K), 64))
      acc = matmul_acc(acc, load<128, 64>(a, {i, k}), load<64, 128>(b, {k, j}));
    store(cast<T>(acc), {i, j}, c);
  }
}

}  // namespace

extern "C" const char* bridge_plain_gemm(const Array& a, const Array& b, const Array& out) {
  return with_element<FP32, FP16, BF16>(a, [&]<class T>(T /*element*/) {
    static const auto plain = kernel("gemm", gemm<T>);
    plain(a.device(), a.as<T>(), b.as<T>(), out.as<T>());
  });
}

extern "C" const char* bridge_matmul(const Array& a, const Array& b, const Array& out) {
  return with_element<FP32, FP16, BF16>(a, [&]<class T>(T /*element*/) {
    kernels::matmul(a.device(), a.as<T>(), b.as<T>(), out.as<T>());
  });
}

extern "C" const char* bridge_linear_gelu(const Array& a, const Array& b, const Array& bias,
                                          const Array& out) {
  return with_element<FP32, FP16, BF16>(a, [&]<class T>(T /*element*/) {
    kernels::matmul(a.device(), a.as<T>(), b.as<T>(), out.as<T>(),
                    {.bias = bias.as<T>(), .activation = kernels::Activation::gelu});
  });
}

extern "C" const char* bridge_attention(bool is_causal, const Array& q, const Array& k,
                                        const Array& v, const Array& out) {
  return with_element<FP32, FP16, BF16>(q, [&]<class T>(T /*element*/) {
    kernels::attention(q.device(), q.as<T>(), k.as<T>(), v.as<T>(), out.as<T>(),
                       {.causal = is_causal ? kernels::Causal::top_left : kernels::Causal::none});
  });
}
