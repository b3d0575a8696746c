// Ways to write one matrix product. What the manual advises comes first.
#include <array>
#include <cmath>

#include <pto/kernels.hpp>

#include "bench/advice/rig.hpp"

namespace advice {
namespace {

enum class Twist { none, valid_rows, filled_rows, checked };

template <class E>
auto gemm(Int rows, Int cols, Int depth, Twist twist = Twist::none, KernelOptions options = {}) {
  return kernel(
      "gemm",
      [=](In<E, M, K> a, In<E, K, N> b, Out<E, M, N> c) {
        fix_size(kRows, rows), fix_size(kCols, cols), fix_size(kDepth, depth);
        for (auto [i, j] : grid(range(0, size(M), rows), range(0, size(N), cols))) {
          if (twist == Twist::checked) check(!isnan(load<kRows, 1>(a, {i, 0})), "a NaN");
          Tile<kRows, kCols, FP32> sum = zeros<kRows, kCols, FP32>();
          const Index left = size(M) - 1 - i;
          for (Index k : range(0, size(K), depth)) {
            const auto right = load<kDepth, kCols>(b, {k, j});
            if (twist == Twist::valid_rows)
              sum = matmul_acc(sum, load<kRows, kDepth>(a, {i, k}, {.valid_rows = left}), right);
            else if (twist == Twist::filled_rows)
              sum = matmul_acc(sum, load<kRows, kDepth>(a, {i, k}, {.valid_rows = left, .fill = 0}),
                               right);
            else
              sum = matmul_acc(sum, load<kRows, kDepth>(a, {i, k}), right);
          }
          store(cast<E>(sum), {i, j}, c);
        }
      },
      options);
}

const auto gemm_named =
    kernel("gemm_named", [](In<BF16, M, K> a, In<BF16, K, N> b, Out<BF16, M, N> c) {
      for (auto [i, j] : grid(range(0, size(M), 128), range(0, size(N), 256)))
        store(cast<BF16>(matmul(load<128, K>(a, {i, 0}), load<K, 256>(b, {0, j}))), {i, j}, c);
    });

const auto one_tile =
    kernel("one_tile", [](In<BF16, 64, K> a, In<BF16, K, 64> b, Out<FP32, 64, 64> c) {
      store(matmul(load<64, K>(a, {0, 0}), load<K, 64>(b, {0, 0})), {0, 0}, c);
    });

const auto one_tile_grid =
    kernel("one_tile_grid", [](In<BF16, M, K> a, In<BF16, K, N> b, Out<FP32, M, N> c) {
      for (auto [i, j] : grid(range(0, size(M), 64), range(0, size(N), 64)))
        store(matmul(load<64, K>(a, {i, 0}), load<K, 64>(b, {0, j})), {i, j}, c);
    });

const auto split_k =
    kernel("split_k", [](In<BF16, 64, K> a, In<BF16, K, 64> b, InOut<FP32, 64, 64> c) {
      for (Index k : grid(range(0, size(K), 128)))
        atomic_add(matmul(load<64, 128>(a, {0, k}), load<128, 64>(b, {k, 0})), {0, 0}, c);
    });

const auto normed_product =
    kernel("normed_product", [](In<BF16, M, K> a, In<BF16, K, N> b, Out<BF16, M, N> c) {
      for (auto [i, j] : grid(range(0, size(M), 128), range(0, size(N), 256))) {
        const auto x = load<128, K>(a, {i, 0});
        const auto scale =
            rsqrt(row_sum(cast<FP32>(x) * cast<FP32>(x)) / cast<FP32>(size(K)) + 1e-5);
        store(cast<BF16>(row_expand_mul(matmul(x, load<K, 256>(b, {0, j})), scale)), {i, j}, c);
      }
    });

auto causal(double hidden) {
  return kernel("causal", [=](In<BF16, B, M, 128> q, In<BF16, B, N, 128> k, In<BF16, B, N, 128> v,
                              Out<BF16, B, M, 128> out) {
    for (auto [b, i] : grid(size(B), range(0, size(M), 128))) {
      auto scores =
          matmul(load<128, 128>(q, {b, i, 0}), transpose(load<N, 128>(k, {b, 0, 0}))) * 0.088388;
      auto seen = where(col_index<128, N>() <= row_index<128, N>() + i, scores, hidden);
      auto weights = row_expand_expdif(seen, row_max(seen));
      auto sum = matmul(cast<BF16>(weights), load<N, 128>(v, {b, 0, 0}));
      store(cast<BF16>(row_expand_div(sum, row_sum(weights))), {b, i, 0}, out);
    }
  });
}

template <Extent D>
void attend(In<BF16, B, M, D> q, In<BF16, B, N, D> k, In<BF16, B, N, D> v, Out<BF16, B, M, D> out) {
  for (auto [b, i] : grid(size(B), range(0, size(M), 128))) {
    auto scores =
        matmul(load<128, D>(q, {b, i, 0}), transpose(load<N, D>(k, {b, 0, 0}))) * 0.088388;
    auto weights = row_expand_expdif(scores, row_max(scores));
    store(cast<BF16>(row_expand_div(matmul(cast<BF16>(weights), load<N, D>(v, {b, 0, 0})),
                                    row_sum(weights))),
          {b, i, 0}, out);
  }
}

}  // namespace

void time_product_advice(const Rig& rig) {
  rig.time("products/tiles, BF16", [&] {
    const Int n = rig.pick(4096, 1024);
    const auto a = rig.randn<BF16>({n, n}), b = rig.randn<BF16>({n, n}),
               c = rig.blank<BF16>({n, n});
    Contest contest{rig.run("128 x 256 x Dim", gemm_named, a, b, c)};
    for (auto [r, w, d] : {std::array{128, 256, 64},
                           {128, 256, 32},
                           {128, 256, 16},
                           {128, 128, 64},
                           {96, 256, 64},
                           {64, 64, 32},
                           {256, 256, 64}})
      contest.push_back(
          rig.run(std::to_string(r) + " x " + std::to_string(w) + " x " + std::to_string(d),
                  gemm<BF16>(r, w, d), a, b, c));
    contest.push_back(rig.run("valid_rows", gemm<BF16>(128, 256, 64, Twist::valid_rows), a, b, c));
    contest.push_back(
        rig.run("valid_rows and fill", gemm<BF16>(128, 256, 64, Twist::filled_rows), a, b, c));
    contest.push_back(
        rig.run("a check of a tile", gemm<BF16>(128, 256, 64, Twist::checked), a, b, c));
    return contest;
  });
  rig.time("products/tiles, FP32", [&] {
    const auto a = rig.randn<FP32>({2048, 2048}), b = rig.randn<FP32>({2048, 2048}),
               c = rig.blank<FP32>({2048, 2048});
    if (rig.is_gpu())
      return Contest{
          rig.run("tf32", gemm<FP32>(128, 128, 32, Twist::none, {.tf32 = true}), a, b, c),
          rig.run("exact", gemm<FP32>(128, 128, 32), a, b, c)};
    return Contest{rig.run("512 x 128 x 256", gemm<FP32>(512, 128, 256), a, b, c),
                   rig.run("128 x 128 x 64", gemm<FP32>(128, 128, 64), a, b, c),
                   rig.run("64 x 64 x 32", gemm<FP32>(64, 64, 32), a, b, c),
                   rig.run("16 x 128 x 64", gemm<FP32>(16, 128, 64), a, b, c)};
  });
  rig.time("products/one row", [&] {
    const auto a = rig.randn<FP32>({1, 4096}), b = rig.randn<FP32>({4096, 8192}),
               turned = b.reshape({8192, 4096}).permute({1, 0}), c = rig.blank<FP32>({1, 8192});
    Contest contest{
        {"library, contiguous along K", [=, &rig] { kernels::matmul(rig.device, a, turned, c); }},
        {"library, row-major", [=, &rig] { kernels::matmul(rig.device, a, b, c); }}};
    if (!rig.is_gpu()) {
      contest.push_back(rig.run("1 x 512 x 64", gemm<FP32>(1, 512, 64), a, b, c));
      contest.push_back(rig.run("1 x 64 x 64", gemm<FP32>(1, 64, 64), a, b, c));
    }
    return contest;
  });
  rig.time("products/split the sum by hand", [&] {
    const Int k = rig.pick(1 << 19, 1 << 16);
    const auto a = rig.randn<BF16>({64, k}), b = rig.randn<BF16>({k, 64});
    const auto c = rig.blank<FP32>({64, 64});
    return Contest{rig.run("plain, with a grid", one_tile_grid, a, b, c),
                   rig.run("atomic_add", split_k, a, b, c),
                   rig.run("plain, no grid", one_tile, a, b, c)};
  });
  rig.time("products/long rows apart from products", [&] {
    const Int n = rig.pick(4096, 1024);
    const auto a = rig.randn<BF16>({n, n}), b = rig.randn<BF16>({n, n}),
               c = rig.blank<BF16>({n, n}), normed = rig.blank<BF16>({n, n});
    return Contest{{"two kernels",
                    [=, &rig] {
                      kernels::rms_norm(rig.device, a, std::nullopt, normed);
                      gemm_named(rig.device, normed, b, c);
                    }},
                   rig.run("one", normed_product, a, b, c)};
  });
  rig.time("products/mask with -inf", [&] {
    const Dimensions shape{rig.pick(64, 2), rig.pick(4096, 2048), 128};
    const auto q = rig.randn<BF16>(shape), k = rig.randn<BF16>(shape), v = rig.randn<BF16>(shape),
               out = rig.blank<BF16>(shape);
    return Contest{rig.run("-inf", causal(-INFINITY), q, k, v, out),
                   rig.run("-1e30", causal(-1e30), q, k, v, out)};
  });
  rig.time("products/a fixed head size", [&] {
    const Dimensions shape{rig.pick(64, 2), rig.pick(2048, 1024), 128};
    const auto q = rig.randn<BF16>(shape), k = rig.randn<BF16>(shape), v = rig.randn<BF16>(shape),
               out = rig.blank<BF16>(shape);
    return Contest{rig.run("128", kernel("attend", attend<128>), q, k, v, out),
                   rig.run("Dim", kernel("attend", attend<K>), q, k, v, out)};
  });
}

}  // namespace advice
