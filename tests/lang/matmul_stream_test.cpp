// Products whose rows or columns are a Dim. `ref` computes them whole, as they are written.
#include "tests/lang/matmul_stream.hpp"

#include <filesystem>

#include <pto/ad.hpp>

#include "tests/support/offline_cuda.hpp"

namespace pto::test::streaming {
namespace {

Values attend(const Device& device, const Attention& attention, const Problem& problem) {
  const Tensors t{device, problem};
  attention(device, t.q, t.k, t.v, t.bias, problem.scale, problem.reach, t.out);
  return values_of(t.out);
}

Verdict attends_as_written(const Device& device, const Attention& attention, const Problem& problem,
                           double tolerance = 2e-4) {
  return is_as_on_ref(
      device, [&](const Device& on) { return attend(on, attention, problem); }, tolerance);
}

/// Each row has a corner of its own.
double with_corners(Int query, Int key) {
  switch (query % 8) {
    case 1: return -kInf;
    case 2: return key < 400 ? -kInf : -200;
    case 3: return key > 2 ? -kInf : 0;
    case 4: return key == query - 1 ? kNaN : 0;
    case 5: return key == query - 1 ? kInf : 0;
    case 6: return static_cast<double>(key) / 4;
    default: return 0;
  }
}

DEVICE_TEST("attention may be written over whole rows of scores", "[matrix]") {
  const Problem problem{.queries = 40, .keys = 300};
  const auto matrix = [](Int rows, unsigned seed) {
    return normal_matrix(rows, kHead, seed, DType::FP32);
  };
  const Matrix e =
      (matrix(40, 1) * matrix(300, 2).transposed()).map([](double s) { return std::exp(s / 4); });
  const Matrix sums = e * matrix(300, 3);
  const Values totals = e.row_sums();
  CHECK(is_close(attend(device, attention_of(variants()[0].mix), problem),
                 Matrix{40, kHead, [&](Int i, Int d) { return sums(i, d) / totals[i]; }}, 1e-5));
}

DEVICE_TEST("streamed variants of attention give what is written", "[matrix]") {
  skip_the_oracle(device);
  const Problem problems[] = {{},
                              {.queries = 330, .keys = 259, .scale = -0.125, .reach = 3},
                              {.queries = 3, .keys = 1},
                              {.queries = 3, .keys = 0},
                              {.bias = with_corners}};
  for (const Variant& variant : variants_for(device, 3)) {
    const Attention attention = attention_of(variant.mix);
    for (const Problem& problem : problems) {
      if (is_stand_in(device) && problem.keys != problems[0].keys) continue;
      INFO(variant.name << ", problem " << &problem - problems);
      CHECK(attends_as_written(device, attention, problem, variant.tolerance));
    }
  }
}

TEST_CASE("explain says how a product is streamed", "[matrix]") {
  const Device device{"sim"};
  const Tensors t{device, {}};
  for (const Variant& variant : variants()) {
    INFO(variant.name);
    const Attention attention = attention_of(variant.mix);
    const std::string text = attention.explain(device, t.q, t.k, t.v, t.bias, 1, 1, t.out);
    const std::string of_tangent =
        ad::jvp(attention).explain(device, t.q, t.k, t.v, t.bias, 1, 1, t.out, t.q, t.k, t.v,
                                   std::nullopt, Tensors{device, {}}.out);
    const auto check = [&](const std::string& said, int loops) {
      INFO(said);
      CHECK(contains(said, {"streamed along N in " + std::to_string(loops) + " loop"}));
      CHECK(static_cast<bool>(contains(said, {"hides are skipped"})) == variant.skips);
      CHECK_FALSE(contains(said, {"computed whole"}));
    };
    check(text, variant.loops);
    check(of_tangent, variant.loops + variant.more_loops_for_tangent);
  }
}

DEVICE_TEST("keys that a mask hides from a whole tile are not read", "[matrix]") {
  skip_the_oracle(device);
  const Attention attention = attention_of(
      [](const Block& b) { return softmax_mix(where(in_window(b), b.s, -INFINITY), b); });
  const Problem clean{.queries = 600, .keys = 1100};
  Problem spoilt = clean;
  spoilt.value = [](Int key, double usual) { return key < 4 || key >= 768 ? kNaN : usual; };
  const auto last_rows = [](const Values& all) {
    return Values(all.begin() + (320 * kHead), all.end());
  };
  CHECK(is_close(last_rows(attend(device, attention, spoilt)),
                 last_rows(attend(Device{"ref"}, attention, clean)), 1e-4));
}

DEVICE_TEST("the bounds that a mask gives leave out nothing that it shows", "[matrix]") {
  skip_the_oracle(device);
  using Mask = std::function<Tile<kRows, N, Bool>(const Block&)>;
  const Mask masks[] = {
      [](const Block& b) { return b.behind + b.reach > 0; },
      [](const Block& b) { return !(b.behind >= b.reach); },
      [](const Block& b) { return b.behind == b.reach; },
      [](const Block& b) { return (-b.behind > b.reach) | (col_index<kRows, N>() <= 1); },
      [](const Block& b) { return abs(cast<INT64>(b.behind) + b.reach) <= 1; },
      [](const Block& b) { return col_index<kRows, N>() <= 8 * row_index<kRows, N>() + b.reach; },
      [](const Block& b) { return cast<INT8>(b.behind) > b.reach; },
  };
  constexpr Int kMost = std::numeric_limits<std::int32_t>::max();
  for (const Mask& mask : masks) {
    const Attention attention =
        attention_of([&](const Block& b) { return matmul(where(mask(b), b.s, 0), b.v); });
    for (const Int reach : {Int{0}, Int{-224}, Int{-225}, Int{225}, Int{-256}, Int{8}, kMost,
                            -kMost, kMost + 9, std::numeric_limits<Int>::min()}) {
      INFO("mask " << &mask - masks << ", reach " << reach);
      CHECK(attends_as_written(device, attention, {.queries = 34, .keys = 290, .reach = reach},
                               1e-3));
    }
  }
  // As a number, a mask hides nothing from a maximum.
  const auto highest = [](const Block& b) {
    return spread(row_max(b.s + cast<FP32>(b.behind < 0)));
  };
  CHECK(attends_as_written(device, attention_of(highest), {}));
}

/// Runs a kernel of two matrices, which writes an [M, N] result, on `device` and on `ref`.
template <class T = FP32, class R = FP32>
Verdict is_as_written(const Device& device, const auto& product, Int rows = 40, Int cols = 300,
                      Int depth = 16) {
  return is_as_on_ref(device, [&](const Device& on) {
    const Tensor<R> out = filled<R>(on, {rows, cols}, 7);
    product(on, tensor_of<T>(on, exact_matrix(rows, depth, 1)),
            tensor_of<T>(on, exact_matrix(cols, depth, 2)), out);
    return values_of(out);
  });
}

/// A kernel that gives `body` each block of rows of `a` times the transpose of `b`.
template <class Result = Out<FP32, M, N>>
auto with_product(const auto& body) {
  return kernel("product", [body](In<FP32, M, D> a, In<FP32, N, D> b, Result out) {
    for (const Index i : grid(range(0, size(M), kRows)))
      body(matmul(load<kRows, D>(a, {i, 0}), transpose(load<N, D>(b, {0, 0}))) / 64, i, out);
  });
}

DEVICE_TEST("a streamed product may be stored", "[matrix]") {
  skip_the_oracle(device);
  for_types<INT8, FP64, FP16>(device, [&]<class T>(T) {
    const auto multiply = kernel("wide", [](In<T, M, D> a, In<T, N, D> b, Out<accum_t<T>, M, N> c) {
      for (const Index i : grid(range(0, size(M), kRows)))
        store(matmul(load<kRows, D>(a, {i, 0}), transpose(load<N, D>(b, {0, 0}))), {i, 0}, c);
    });
    CHECK(is_as_written<T, accum_t<T>>(device, multiply, 40, 300, 70));
  });
  CHECK(is_as_written(device,
                      kernel("tall",
                             [](In<FP32, M, D> a, In<FP32, N, D> b, Out<FP32, M, N> c) {
                               for (const Index j : grid(range(0, size(N), 32))) {
                                 const auto s = matmul(load<M, D>(a, {0, 0}),
                                                       transpose(load<32, D>(b, {j, 0}))) /
                                                64;
                                 const auto e = col_expand_expdif(s, col_max(s));
                                 store(col_expand_div(e, col_sum(e)), {0, j}, c);
                               }
                             }),
                      300, 40));
  CHECK(is_as_written(device, with_product([](const Scores& s, Index i, auto out) {
                        store(s, {i, 0}, out);
                        store(softmax_of(s), {i, 150}, out);
                        store(col_sum(s), {i, 0}, out, {.valid_cols = 200});
                      })));
  CHECK(
      is_as_written(device, with_product<InOut<FP32, M, N>>([](const Scores& s, Index i, auto out) {
                      store(s + load<kRows, N>(out, {i, 0}), {i, 0}, out);
                      store(row_sum(s * load<kRows, N>(out, {i, 0})), {i, 3}, out);
                    })));
  CHECK(is_as_written(device, with_product<InOut<FP32, M, N>>([](const Scores& s, Index, auto out) {
                        atomic_add(softmax_of(s), {0, 0}, out);
                      })));
}

DEVICE_TEST("a streamed product may be searched and picked from", "[matrix]") {
  skip_the_oracle(device);
  const auto search = with_product([](const Scores& s, Index i, auto out) {
    const Tile<kRows, 1, INT32> label = (row_index<kRows, 1>() + i) * 7;
    store(cast<FP32>(row_argmax(s)), {i, 0}, out);
    store(row_gather(s, label), {i, 1}, out);
    store(row_gather(log(softmax_of(s)), label), {i, 2}, out);
    store(row_min(s), {i, 3}, out);
    store(cast<FP32>(row_sum(cast<INT32>(s > 0))), {i, 4}, out);
    store(cast<FP32>(row_sum(cast<BF16>(s > 0))), {i, 5}, out);
  });
  CHECK(is_as_written(device, search));
  CHECK(faults(device, [&] { is_as_written(device, search, 50); },
               {"row_gather", "is outside the tile's 300 valid columns"}));
  if (!is_stand_in(device))
    CHECK(contains(search.explain(device, Tensor<FP32>{device, {40, 16}},
                                  Tensor<FP32>{device, {300, 16}}, Tensor<FP32>{device, {40, 300}}),
                   {"in 1 loop"}));
}

DEVICE_TEST("every loop finds the same elements in a streamed product", "[matrix]") {
  const auto count_maxima = [&](bool is_whole) {
    const auto count = with_product([=](const Scores& s, Index i, auto out) {
      const Scores is_top = cast<FP32>(s == row_expand<N>(row_max(s)));
      const auto ones = full<N, 64, FP32>(1);
      store(row_max(is_whole ? row_cumsum(is_top) : is_top) * row_max(matmul(is_top, ones)), {i, 0},
            out);
    });
    const Tensor<FP32> out{device, {40, 300}};
    count(device, tensor_of<FP32>(device, normal_matrix(40, 700, 1, DType::FP32)),
          tensor_of<FP32>(device, normal_matrix(300, 700, 2, DType::FP32)), out);
    return values_of(out.slice(1, 0, 1));
  };
  for (const bool is_whole : {false, true}) CHECK(is_equal(count_maxima(is_whole), 1));
}

DEVICE_TEST("a streamed product may be used in loops and branches", "[matrix]") {
  skip_the_oracle(device);
  CHECK(is_as_written(device, with_product([](const Scores& s, Index i, auto out) {
                        const Column top = row_max(s);
                        for (const Index k : range(1, 3))
                          when(i + k > 1, [&] {
                            store(row_sum(exp(row_expand_sub(s, top) * cast<FP32>(k))), {i, k},
                                  out);
                          });
                      })));
}

DEVICE_TEST("what cannot be streamed is computed whole", "[matrix]") {
  skip_the_oracle(device);
  const std::string where_scanned = std::filesystem::path{line(2)}.filename();
  const auto scanned = with_product(
      [](const Scores& s, Index i, auto out) { store(row_cumsum(softmax_of(s)), {i, 0}, out); });
  CHECK(is_as_written(device, scanned));
  CHECK(is_as_written(device, with_product([](const Scores& s, Index, auto out) {
                        grid_sum(col_sum(softmax_of(s)), {0, 0}, out);
                      })));
  CHECK(is_as_written(device, with_product([](Scores s, Index i, auto out) {
                        for ([[maybe_unused]] const Index k : range(2)) s = softmax_of(s) * 9;
                        store(s, {i, 0}, out);
                      })));
  if (!is_stand_in(device))
    CHECK(
        contains(scanned.explain(device, Tensor<FP32>{device, {40, 16}},
                                 Tensor<FP32>{device, {300, 16}}, Tensor<FP32>{device, {40, 300}}),
                 {where_scanned, "Slow: row_cumsum needs a product along all of N"}));
}

DEVICE_TEST("a streamed product keeps its valid region, and its checks", "[matrix]") {
  const auto cut = kernel("cut", [](In<FP32, M, kHead> q, In<FP32, N, kHead> k, Index keys,
                                    Index others, Out<FP32, M, kHead> out) {
    const auto rows = load<N, kHead>(k, {0, 0}, {.valid_rows = keys});
    const Scores s = matmul(load<kRows, kHead>(q, {0, 0}, {.valid_rows = 5}), transpose(rows)) +
                     col_expand<kRows>(transpose(load<N, 1>(k, {0, 0}, {.valid_rows = others})));
    store(matmul(softmax_of(s), load<N, kHead>(k, {0, 0})), {0, 0}, out);
  });
  const auto run = [&](const Device& on, Int keys, Int others) {
    const Tensors t{on, {}};
    cut(on, t.q, t.k, keys, others, t.out);
    return values_of(t.out);
  };
  for (const Int keys : {0, 3, 520})
    CHECK(is_as_on_ref(device, [&](const Device& on) { return run(on, keys, keys); }));
  CHECK(faults(device, [&] { run(device, 520, 521); }, {"[5, 520] and [32, 521] differ"}));
}

template <int Rows>
void attend_at_any_head(In<FP32, M, D> q, In<FP32, N, D> k, In<FP32, N, D> v,
                        Optional<In<FP32, M, N>> bias, Out<FP32, M, D> out) {
  for (const Index i : grid(range(0, size(M), Rows))) {
    Tile<Rows, N, FP32> s = matmul(load<Rows, D>(q, {i, 0}), transpose(load<N, D>(k, {0, 0}))) / 4;
    when(present(bias), [&] { s += load<Rows, N>(bias, {i, 0}); });
    const Tile<Rows, N, FP32> e = row_expand_expdif(s, row_max(s));
    store(row_expand_div(matmul(e, load<N, D>(v, {0, 0})), row_sum(e)), {i, 0}, out);
  }
}

DEVICE_TEST("streamed attention may have one query, a Dim for its head, and an optional bias",
            "[matrix]") {
  skip_the_oracle(device);
  for (const auto& attention :
       {kernel("one", attend_at_any_head<1>), kernel("many", attend_at_any_head<kRows>)}) {
    const Problem problem{.queries = 9, .keys = 300, .bias = with_corners};
    CHECK(is_as_on_ref(device, [&](const Device& on) {
      const Tensors t{on, problem};
      attention(on, t.q, t.k, t.v, t.bias, t.out);
      return values_of(t.out);
    }));
    const Tensors t{device, problem};
    if (!is_stand_in(device))
      CHECK_FALSE(
          contains(attention.explain(device, t.q, t.k, t.v, t.bias, t.out), {"computed whole"}));
  }
}

}  // namespace
}  // namespace pto::test::streaming
