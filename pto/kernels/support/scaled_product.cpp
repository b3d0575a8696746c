#include <pto/kernels/support/scaled_product.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::detail::tiled {
namespace {

/// For the tile at row `i` and column `j`, in block `k` of the depth.
Tile<Rows, Cols, FP32> scales_of(const Scaling& scaling, const In<FP32, SA, SK>& a,
                                 const In<FP32, SK, SB>& b, const Index& i, const Index& j,
                                 const Index& k) {
  const Tile<Rows, 1, FP32> of_rows = scaling.by_rows
                                          ? load<Rows, 1>(a, {i, k}, {.fill = 0})
                                          : full<Rows, 1, FP32>(read(a, {i / kBlock, k}));
  if (!scaling.by_cols) return row_expand<Cols>(of_rows * read(b, {k, j / kBlock}));
  return col_expand_mul(row_expand<Cols>(of_rows), load<1, Cols>(b, {k, j}, {.fill = 0}));
}

template <class TA, class TB>
Tile<Rows, Cols, FP32> scaled_sum(const Scaling& scaling, const In<TA, M, K>& a,
                                  const In<TB, K, N>& b, const In<FP32, SA, SK>& a_scales,
                                  const In<FP32, SK, SB>& b_scales, const Index& i,
                                  const Index& j) {
  if (!scaling.by_depth)
    return matmul(load<Rows, K>(a, {i, 0}, {.fill = 0}), load<K, Cols>(b, {0, j}, {.fill = 0})) *
           scales_of(scaling, a_scales, b_scales, i, j, 0);
  Tile<Rows, Cols, FP32> sum = zeros<Rows, Cols, FP32>();
  for (Index k : range(0, size(K), kBlock))
    sum = fma(matmul(load<Rows, kBlock>(a, {i, k}, {.fill = 0}),
                     load<kBlock, Cols>(b, {k, j}, {.fill = 0})),
              scales_of(scaling, a_scales, b_scales, i, j, k / kBlock), sum);
  return sum;
}

}  // namespace

template <class TA, class TB, class Result>
ScaledProduct<TA, TB, Result> make_scaled_kernel(const Scaling& scaling) {
  const auto body = [scaling](In<TA, M, K> a, In<TB, K, N> b, In<FP32, SA, SK> a_scales,
                              In<FP32, SK, SB> b_scales, In<Result, N> bias,
                              InOut<Result, 1, M, N> out) {
    fix_size(Rows, scaling.tiling.rows);
    fix_size(Cols, scaling.tiling.cols);
    for (auto [i, j] : grid(range(0, size(M), size(Rows)), range(0, size(N), size(Cols))))
      finish(scaling.epilogue, scaled_sum(scaling, a, b, a_scales, b_scales, i, j), bias, out, 0, i,
             j);
  };
  return named(kernel("scaled_matmul", body, {.approximate_functions = is_half(Result::dtype)}),
               {"a", "b", "a_scales", "b_scales", "bias", "out"});
}

PTO_FOR_SCALED_TYPES(make_scaled_kernel);

}  // namespace pto::detail::tiled
