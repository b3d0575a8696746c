// Ways to write one kernel that has no matrix product. What the manual advises comes first.
#include <bit>

#include <pto/ad.hpp>
#include <pto/testing.hpp>

#include "bench/advice/first_attempts.hpp"
#include "bench/advice/rig.hpp"

namespace advice {
namespace {

template <class X>
auto softmax_of(const X& x) {
  const auto e = row_expand_expdif(x, row_max(x));
  return row_expand_div(e, row_sum(e));
}

const auto softmax_named = kernel("softmax_named", [](In<FP32, M, N> in, Out<FP32, M, N> out) {
  for (Index i : grid(size(M))) store(softmax_of(load<1, N>(in, {i, 0})), {i, 0}, out);
});

auto softmax_fixed(Int rows, Int cols) {
  return kernel("softmax_fixed", [=](In<FP32, M, N> in, Out<FP32, M, N> out) {
    fix_size(kRows, rows), fix_size(kCols, cols);
    for (Index i : grid(range(0, size(M), rows)))
      store(softmax_of(load<kRows, kCols>(in, {i, 0})), {i, 0}, out);
  });
}

const auto softmax_serial = kernel("softmax_serial", [](In<FP32, M, N> in, Out<FP32, M, N> out) {
  for (Index i : range(size(M))) store(softmax_of(load<1, N>(in, {i, 0})), {i, 0}, out);
});

auto stencil(bool slices) {
  return kernel("stencil", [=](In<FP32, N> in, Out<FP32, N> out) {
    for (Index i : grid(range(0, size(N), 1024))) {
      Tile<1, 1024, FP32> sum = zeros<1, 1024, FP32>();
      const auto wide = load<1, 1028>(in, {i - 2}, {.fill = 0});
      for (int k = 0; k < 5; ++k) {
        if (slices)
          sum += (k + 1) * slice<1, 1024>(wide, {0, k});
        else
          sum += (k + 1) * load<1, 1024>(in, {i + k - 2}, {.fill = 0});
      }
      store(sum, {i}, out);
    }
  });
}

auto halves(bool slices) {
  return kernel("halves", [=](In<FP32, M, 128> in, Out<FP32, M, 64> out) {
    for (Index i : grid(range(0, size(M), 32))) {
      const auto x = load<32, 128>(in, {i, 0});
      if (slices)
        store(slice<32, 64>(x, {0, 0}) * slice<32, 64>(x, {0, 64}), {i, 0}, out);
      else
        store(load<32, 64>(in, {i, 0}) * load<32, 64>(in, {i, 64}), {i, 0}, out);
    }
  });
}

enum class Summing { tile_totals, tile_atomics, columns, row_atomics, row_totals };

auto column_sums(Summing how) {
  return kernel("column_sums", [=](In<FP32, M, N> in, InOut<FP32, N> out) {
    if (how == Summing::columns) {
      for (Index j : grid(size(N))) store(col_sum(load<M, 1>(in, {0, j})), {j}, out);
    } else if (how == Summing::row_atomics) {
      for (Index i : grid(size(M))) atomic_add(load<1, N>(in, {i, 0}), {0}, out);
    } else if (how == Summing::row_totals) {
      for (Index i : grid(size(M))) grid_sum(load<1, N>(in, {i, 0}), {0}, out);
    } else {
      for (auto [i, j] : grid(range(0, size(M), 64), range(0, size(N), 128))) {
        const auto sums = col_sum(load<64, 128>(in, {i, j}));
        if (how == Summing::tile_totals)
          grid_sum(sums, {j}, out);
        else
          atomic_add(sums, {j}, out);
      }
    }
  });
}

const auto running_sum = kernel("running_sum", [](In<FP32, M, N> in, Out<FP32, M, N> out) {
  for (Index i : grid(size(M))) store(row_cumsum(load<1, N>(in, {i, 0})), {i, 0}, out);
});

auto flip(bool backwards) {
  return kernel("flip", [=](In<FP32, M, N> in, Out<FP32, M, N> out) {
    for (Index i : grid(size(M))) {
      if (backwards)
        store(load<1, N>(in, {i, size(N) - 1}, {.col_step = -1}), {i, 0}, out);
      else
        store(load<1, N>(in, {i, 0}), {i, 0}, out);
    }
  });
}

auto entropy_hvp(double guard) {
  return kernel("entropy_hvp", [=](In<FP32, M, V> x, In<FP32, M, V> u, Out<FP32, M, V> out) {
    const auto loss = [&](const Tile<1, V, FP32>& logits) {
      const auto top = row_max(logits);
      Tile<1, 1, FP32> sum = row_sum(row_expand_expdif(logits, top));
      if (guard != 0) sum += guard;
      return top + log(sum);
    };
    for (Index i : grid(size(M)))
      store(ad::hvp(loss, load<1, V>(x, {i, 0}), load<1, V>(u, {i, 0})), {i, 0}, out);
  });
}

auto best_eight(bool sorts) {
  return kernel("best_eight", [=](In<FP32, M, N> in, Out<FP32, M, 8> out) {
    for (Index i : grid(size(M))) {
      const auto x = load<1, N>(in, {i, 0});
      if (sorts)
        store(slice<1, 8>(row_sort(x).values, {0, 0}), {i, 0}, out);
      else
        store(row_topk<8>(x).values, {i, 0}, out);
    }
  });
}

auto column_softmax(Int cols) {
  return kernel("column_softmax", [=](In<FP32, M, N> in, Out<FP32, M, N> out) {
    fix_size(kCols, cols);
    for (Index j : grid(range(0, size(N), cols))) {
      const auto x = load<M, kCols>(in, {0, j});
      const auto e = col_expand_expdif(x, col_max(x));
      store(col_expand_div(e, col_sum(e)), {0, j}, out);
    }
  });
}

auto lookup(bool by_rows) {
  return kernel("lookup", [=](In<FP32, M, N> table, In<INT32, T> ids, Out<FP32, T, N> out) {
    for (Index t : grid(size(T))) {
      const auto id = load<1, 1>(ids, {t});
      if (by_rows)
        store(gather_rows<N>(table, id), {t, 0}, out);
      else
        store(mgather(table, col_index<1, N>() + item(id) * size(N)), {t, 0}, out);
    }
  });
}

const auto scatter_some =
    kernel("scatter_some", [](In<FP32, N> in, In<INT32, N> places, Out<FP32, N> out) {
      for (Index i : grid(range(0, size(N), 256)))
        mscatter(load<1, 256>(in, {i}), load<1, 256>(places, {i}), out);
    });

auto narrow_gradient(bool casts) {
  return kernel("narrow_gradient", [=](In<BF16, M, V> in, Out<BF16, M, V> out) {
    const auto loss = [](const auto& x) {
      const auto top = row_max(x);
      return cast<FP32>(top) + log(row_sum(row_expand_expdif(x, top)));
    };
    for (Index i : grid(size(M))) {
      if (casts)
        store(cast<BF16>(ad::grad(loss, cast<FP32>(load<1, V>(in, {i, 0})))), {i, 0}, out);
      else
        store(ad::grad(loss, load<1, V>(in, {i, 0})), {i, 0}, out);
    }
  });
}

void time_softmaxes(const Rig& rig) {
  for (const Int n : {10, 3000, 50257})
    rig.time("rows/a Dim for rows of " + std::to_string(n), [&] {
      const Int m = rig.pick(1 << 26, 1 << 24) / n;
      const auto x = rig.randn<FP32>({m, n}), y = rig.blank<FP32>({m, n});
      const auto fixed = static_cast<Int>(std::bit_ceil(static_cast<std::uint64_t>(n)));
      Contest contest{rig.run("Dim", softmax_named, x, y),
                      rig.run("next power of two", softmax_fixed(1, fixed), x, y)};
      if (n == 10) contest.push_back(rig.run("fixed 64 x 10", softmax_fixed(64, 10), x, y));
      return contest;
    });
  rig.time("rows/a grid, not a range", [&] {
    const auto x = rig.randn<FP32>({2048, 4096}), y = rig.blank<FP32>({2048, 4096});
    return Contest{rig.run("grid", softmax_named, x, y), rig.run("range", softmax_serial, x, y)};
  });
  rig.time("rows/contiguous rows", [&] {
    const Int n = rig.pick(8192, 4096);
    const auto x = rig.randn<FP32>({n, n}), y = rig.blank<FP32>({n, n});
    return Contest{rig.run("contiguous", softmax_named, x, y),
                   rig.run("transposed input", softmax_named, x.permute({1, 0}), y),
                   rig.run("transposed output", softmax_named, x, y.permute({1, 0}))};
  });
  for (Int n : {12, 128, 4096})
    rig.time("rows/16-byte rows of " + std::to_string(n), [&] {
      const Int m = rig.pick(1 << 26, 1 << 24) / n;
      return Contest{
          rig.run("aligned", softmax_named, rig.randn<FP32>({m, n}), rig.blank<FP32>({m, n})),
          rig.run("one fewer", softmax_named, rig.randn<FP32>({m, n - 1}),
                  rig.blank<FP32>({m, n - 1}))};
    });
  rig.time("rows/softmax down columns", [&] {
    const auto x = rig.randn<FP32>({256, rig.pick(1 << 18, 1 << 16)}),
               y = rig.blank<FP32>(x.shape());
    return Contest{rig.run("64 columns", column_softmax(64), x, y),
                   rig.run("1 column", column_softmax(1), x, y)};
  });
}

void time_accesses(const Rig& rig) {
  rig.time("rows/load or slice, stencil", [&] {
    const auto x = rig.randn<FP32>({rig.pick(1 << 26, 1 << 24)}), y = rig.blank<FP32>(x.shape());
    return Contest{rig.run("loads", stencil(false), x, y), rig.run("slices", stencil(true), x, y)};
  });
  rig.time("rows/load or slice, halves", [&] {
    const Int m = rig.pick(1 << 19, 1 << 17);
    const auto x = rig.randn<FP32>({m, 128}), y = rig.blank<FP32>({m, 64});
    return Contest{rig.run("loads", halves(false), x, y), rig.run("slices", halves(true), x, y)};
  });
  rig.time("rows/negative step", [&] {
    const auto x = rig.randn<FP32>({rig.pick(16384, 4096), 4096}), y = rig.blank<FP32>(x.shape());
    return Contest{rig.run("forwards", flip(false), x, y), rig.run("backwards", flip(true), x, y)};
  });
  rig.time("rows/gather whole rows", [&] {
    const Int t = rig.pick(16384, 4096);
    const auto table = rig.randn<FP32>({t, 4096}), out = rig.blank<FP32>({t, 4096});
    const auto ids = testing::randint<INT32>(rig.device, {t}, 0, t).view();
    return Contest{rig.run("gather_rows", lookup(true), table, ids, out),
                   rig.run("mgather", lookup(false), table, ids, out)};
  });
  rig.time("rows/scatter without repeats", [&] {
    const int n = 1 << 22;
    std::vector<int> distinct(n), repeated(n);
    for (int k = 0; k < n; ++k) distinct[k] = k ^ 5, repeated[k] = k & ~1;
    const auto x = rig.randn<FP32>({n}), y = rig.blank<FP32>({n});
    return Contest{
        rig.run("distinct", scatter_some, x, Tensor<INT32>{rig.device, {n}, distinct}.view(), y),
        rig.run("repeated", scatter_some, x, Tensor<INT32>{rig.device, {n}, repeated}.view(), y)};
  });
  rig.time("rows/column sums", [&] {
    const auto x = rig.randn<FP32>({rig.pick(16384, 4096), 4096}), y = rig.blank<FP32>({4096});
    return Contest{rig.run("grid_sum of tiles", column_sums(Summing::tile_totals), x, y),
                   rig.run("atomic_add of tiles", column_sums(Summing::tile_atomics), x, y),
                   rig.run("a column each", column_sums(Summing::columns), x, y),
                   rig.run("atomic_add of rows", column_sums(Summing::row_atomics), x, y),
                   rig.run("grid_sum of rows", column_sums(Summing::row_totals), x, y)};
  });
}

void time_arithmetic(const Rig& rig) {
  rig.time("rows/scans need rows", [&] {
    const auto x = rig.randn<FP32>({4096, 4096}), y = rig.blank<FP32>({4096, 4096});
    return Contest{rig.run("4096 rows", running_sum, x, y),
                   rig.run("4 rows", running_sum, x.reshape({4, -1}), y.reshape({4, -1}))};
  });
  rig.time("rows/top-k, not a sort", [&] {
    const auto x = rig.randn<FP32>({rig.pick(512, 64), 32768}),
               y = rig.blank<FP32>({rig.pick(512, 64), 8});
    return Contest{rig.run("row_topk", best_eight(false), x, y),
                   rig.run("row_sort", best_eight(true), x, y)};
  });
  rig.time("rows/no epsilon in a softmax's sum", [&] {
    const Dimensions shape{rig.pick(2048, 256), 50304};
    const auto x = rig.randn<FP32>(shape), u = rig.randn<FP32>(shape), y = rig.blank<FP32>(shape);
    return Contest{rig.run("sum", entropy_hvp(0), x, u, y),
                   rig.run("sum + 1e-9", entropy_hvp(1e-9), x, u, y)};
  });
  rig.time("rows/cast before differentiating", [&] {
    const auto x = rig.randn<BF16>({rig.pick(4096, 256), 50304}), y = rig.blank<BF16>(x.shape());
    return Contest{rig.run("FP32", narrow_gradient(true), x, y),
                   rig.run("BF16", narrow_gradient(false), x, y)};
  });
  rig.time("rows/approximate functions", [&] {
    const Int m = rig.pick(2048, 64), v = 128256;
    const auto s = rig.randn<BF16>({m, v}), t = rig.randn<BF16>({m, v}),
               g = rig.blank<BF16>({m, v});
    const auto loss = rig.blank<FP32>({m});
    return Contest{rig.run("approximate jsd", jsd.with_options({.approximate_functions = true}), s,
                           t, loss, g),
                   rig.run("exact", jsd, s, t, loss, g)};
  });
}

}  // namespace

void time_row_advice(const Rig& rig) {
  time_softmaxes(rig);
  time_accesses(rig);
  time_arithmetic(rig);
}

}  // namespace advice
