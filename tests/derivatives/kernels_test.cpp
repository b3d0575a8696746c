// Derivatives of whole kernels: each way in which a gradient is written, and what is refused.
#include "tests/derivatives/checks.hpp"

namespace pto::test {
namespace {

template <class T>
using Layer = Kernel<In<T, N, V>, In<T, V, V>, Out<T, N, V>>;

struct Problem {
  Int rows, cols;
  Values x = normal(rows * cols, 1), w = normal(cols * cols, 2);
  Values dx = normal(rows * cols, 3), dw = normal(cols * cols, 4), g = normal(rows * cols, 5);

  template <class T>
  [[nodiscard]] Tensor<T> matrix(const Device& device, const Values& values) const {
    return tensor_of<T>(device, {&values == &w || &values == &dw ? cols : rows, cols}, values);
  }
};

/// The tangent against differences, and the gradients against the tangent: <g, J u> = <g J, u>.
void check_layer(const Device& device, const Layer<FP32>& layer, const Layer<FP64>& exact,
                 const Problem& p) {
  CAPTURE(layer.name(), p.rows, p.cols);
  const Device ref{"ref"};
  const auto given = [&](const Values& values) { return p.matrix<FP32>(device, values); };
  const auto slope = [&](const Values& dx, const Values& dw) {
    return differences([&](double step) {
      const auto y = filled<FP64>(ref, {p.rows, p.cols}, 0);
      exact(ref, tensor_of<FP64>(ref, {p.rows, p.cols}, moved(p.x, step, dx)),
            tensor_of<FP64>(ref, {p.cols, p.cols}, moved(p.w, step, dw)), y);
      return values_of(y);
    });
  };
  const Values by_x = slope(p.dx, Values(p.w.size())), by_w = slope(Values(p.x.size()), p.dw);
  const double size = 1e-4 * std::sqrt(1 + dot(by_x, by_x) + dot(by_w, by_w));

  const auto y = filled<FP32>(device, {p.rows, p.cols}, 0),
             dy = filled<FP32>(device, {p.rows, p.cols}, 0);
  ad::jvp(layer)(device, given(p.x), given(p.w), y, given(p.dx), given(p.dw), dy);
  if (p.rows > 0) CHECK(is_close(dy, moved(by_x, 1, by_w), size));
  ad::jvp(layer)(device, given(p.x), given(p.w), y, std::nullopt, given(p.dw), dy);
  if (p.rows > 0) CHECK(is_close(dy, by_w, size));

  const auto gx = filled<FP32>(device, {p.rows, p.cols}, kNaN),
             gw = filled<FP32>(device, {p.cols, p.cols}, kNaN);
  const auto backward = ad::vjp(layer);
  backward(device, given(p.x), given(p.w), given(p.g), gx, gw);
  CHECK(is_close({dot(values_of(gx), p.dx), dot(values_of(gw), p.dw)},
                 {dot(p.g, by_x), dot(p.g, by_w)}, size));
  const Values first = values_of(gw);
  gw.fill(kNaN);
  backward(device, given(p.x), given(p.w), given(p.g), std::nullopt, gw);
  CHECK(is_close(gw, first, size));
}

#define LAYER(name, ...)                                                                 \
  [] {                                                                                   \
    const auto make = []<class T>(T) -> Layer<T> {                                       \
      return kernel(name, [](In<T, N, V> x, In<T, V, V> w, Out<T, N, V> y) __VA_ARGS__); \
    };                                                                                   \
    return std::pair{make(FP32{}), make(FP64{})};                                        \
  }()

void check_layer(const Device& device, const std::pair<Layer<FP32>, Layer<FP64>>& layer) {
  for (const Problem& problem : {Problem{37, 21}, Problem{0, 5}})
    check_layer(device, layer.first, layer.second, problem);
}

const auto scaled_rows = LAYER("scaled_rows", {
  const auto weight = exp(load<1, V>(w, {1, 0}));
  for (Index i : grid(size(N))) {
    const auto row = load<1, V>(x, {i, 0});
    store(row_expand_mul(row, rsqrt(row_sum(row * row))) * weight * read(x, {i, i % 3}), {i, 0}, y);
  }
});

const auto product = LAYER("product", {
  for (auto [i, j] : grid(range(0, size(N), 16), range(0, size(V), 16))) {
    Tile<16, 16, T> sum = zeros<16, 16, T>();
    for (Index k : range(0, size(V), 16))
      sum = matmul_acc(sum, load<16, 16>(x, {i, k}), load<16, 16>(w, {k, j}));
    store(tanh(sum), {i, j}, y);
  }
});

DEVICE_TEST("a kernel's gradients are stored, or summed over its grid", "[derivatives]") {
  check_layer(device, scaled_rows);
  check_layer(device, product);
  check_layer(
      device, LAYER("tiles", {
        for (auto [i, j] : grid(range(0, size(N), 8), range(0, size(V), 8)))
          store(sin(col_expand_mul(load<8, 8>(x, {i, j}), load<1, 8>(w, {0, j}))) * read(w, {1, 1}),
                {i, j}, y);
      }));
  check_layer(device, LAYER("no_grid", {
                store(sin(col_expand_mul(load<N, V>(x, {0, 0}), col_sum(load<V, V>(w, {0, 0})))),
                      {0, 0}, y);
              }));
}

DEVICE_TEST("a kernel's gradients are zero where it reads nothing", "[derivatives]") {
  check_layer(device, LAYER("some_rows", {
                for (Index i : grid(size(N)))
                  when(
                      i % 3 != 0, [&] { store(sin(load<1, V>(x, {i, 0})), {i, 0}, y); },
                      [&] { store(zeros<1, V, T>(), {i, 0}, y); });
                std::ignore = w;
              }));
  check_layer(device, LAYER("pairs", {
                for (Index i : grid(size(N)))
                  for (const int lane : {0, 1})
                    store(load<1, 8>(x, {i, 1 - lane}, {.col_step = 2}) * read(w, {0, lane}),
                          {i, lane}, y, {.col_step = 2});
              }));
  check_layer(device, LAYER("gaps", {
                for (auto [i, j] : grid(size(N), range(0, size(V), 10)))
                  store(load<1, 4>(x, {i, j}) * read(w, {0, 0}), {i, j}, y);
              }));
  check_layer(device, LAYER("some_columns", {
                for (Index i : grid(range(1, size(N), 2)))
                  store(load<1, 8>(x, {i, 2}, {.valid_cols = 3}) *
                            load<1, 8>(w, {2, 4}, {.valid_cols = 3, .col_step = -1}),
                        {i, 1}, y);
              }));
}

DEVICE_TEST("a kernel's gradients add up where its loads overlap", "[derivatives]") {
  check_layer(device, LAYER("stencil", {
                for (auto [i, j] : grid(size(N), range(0, size(V), 8))) {
                  const auto near = [&](int offset) {
                    return load<1, 8>(x, {i, j + offset}, {.fill = read(w, {0, 0})});
                  };
                  store(near(-1) * near(0) * sin(near(1)) * read(x, {i - 1, j}, 1), {i, j}, y);
                }
              }));
  check_layer(device, LAYER("skewed", {
                for (Index i : grid(min(size(N), 4)))
                  for (Index j : range(i, 12, 4))
                    store(load<1, 1>(x, {0, i + j}) * read(w, {0, 0}), {i, j}, y);
              }));
  check_layer(device, LAYER("embedding", {
                for (Index i : grid(range(0, size(N), 4))) {
                  const auto rows = (row_index<4, 1>() + cast<INT32>(i)) % 3;
                  scatter_rows(fillpad(load<4, V>(x, {i, 0})) * gather_rows<V>(w, rows),
                               (row_index<4, 1>() % 3) + cast<INT32>(i), y, OutOfRange::skip);
                }
              }));
}

DEVICE_TEST("a weight's gradient has the same bits on every run", "[derivatives]") {
  const Problem p{600, 40};
  for (const Layer<FP32>& layer : {scaled_rows.first, product.first}) {
    const auto backward = ad::vjp(layer);
    const auto run = [&] {
      const Tensor<FP32> gw{device, {p.cols, p.cols}};
      backward(device, p.matrix<FP32>(device, p.x), p.matrix<FP32>(device, p.w),
               p.matrix<FP32>(device, p.g), std::nullopt, gw);
      return values_of(gw);
    };
    const Values first = run();
    for (int again = 0; again < 2; ++again) CHECK(is_identical(run(), first));
  }
}

DEVICE_TEST("a derived kernel can be derived again, and can work in place", "[derivatives]") {
  const Problem p{9, 20};
  const auto given = [&](const Values& values) { return p.matrix<FP32>(device, values); };
  for (const Layer<FP32>& layer : {scaled_rows.first, product.first}) {
    const auto backward = ad::vjp(layer);
    const auto gx = given(p.x), gw = given(p.w), hx = given(p.x), hw = given(p.w), rx = given(p.x),
               rw = given(p.w);
    ad::jvp(backward)(device, given(p.x), given(p.w), given(p.g), gx, gw, given(p.dx), given(p.dw),
                      std::nullopt, hx, hw);
    // The Hessian is symmetric, so reverse mode over reverse mode gives the same.
    ad::vjp(backward)(device, given(p.x), given(p.w), given(p.g), given(p.dx), given(p.dw), rx, rw,
                      std::nullopt);
    CHECK(dot(values_of(hw), values_of(hw)) > 0);
    CHECK(is_close(rx, hx, 1e-3));
    CHECK(is_close(rw, hw, 1e-3));

    const auto both = given(p.g);
    backward(device, given(p.x), given(p.w), both, both, std::nullopt);
    CHECK(is_close(both, gx, 1e-4));
  }
}

DEVICE_TEST("an absent tangent is zero, whatever it would be multiplied by", "[derivatives]") {
  const auto k = ad::jvp(
      kernel("roots", [](In<FP32, V> a, In<FP32, V> b, InOut<FP32, V> y, Out<FP32, 1> total) {
        for (Index j : grid(size(V))) {
          const Scalar<FP32> sum = sqrt(read(a, {j})) + (read(b, {j}) * read(y, {j}));
          write(sum, {j}, y);
          grid_sum(sum, {0}, total);
        }
      }));
  const auto vector = [&](const Values& values) {
    return tensor_of<FP32>(device, {std::ssize(values)}, values);
  };
  const auto y = vector({2, 3}), dy = vector({1, 1}), total = vector({0}), slope = vector({0});
  k(device, vector({0, 4}), vector({5, 7}), y, total, std::nullopt, vector({10, 100}), dy, slope);
  CHECK(is_equal(y, {10, 23}));
  CHECK(is_equal(dy, {25, 307}));
  CHECK(is_equal(slope, 332));
}

DEVICE_TEST("an extreme over the grid has the mean tangent of those that reach it",
            "[derivatives]") {
  const auto k =
      ad::jvp(kernel("extremes", [](In<FP32, N, V> x, InOut<FP32, V> peaks, Out<FP32, V> least) {
        for (Index i : grid(size(N))) {
          atomic_max(load<1, V>(x, {i, 0}), {0}, peaks);
          grid_min(2 * load<1, 2>(x, {i, 0}), {0}, least);
        }
      }));
  const auto vector = [&](const Values& values) { return tensor_of<FP32>(device, {3}, values); };
  const auto peaks = vector({0, 9, 6}), d_peaks = vector({100, 200, 300}),
             least = vector({7, 7, 7}), d_least = vector({7, 7, 7});
  k(device, tensor_of<FP32>(device, {2, 3}, {1, 2, 6, 4, 2, 3}), peaks, least,
    tensor_of<FP32>(device, {2, 3}, {10, 20, 30, 40, 50, 60}), d_peaks, d_least);
  CHECK(is_equal(peaks, {4, 9, 6}));
  CHECK(is_equal(d_peaks, {40, 200, 165}));
  CHECK(is_equal(least, {2, 4, 7}));
  CHECK(is_equal(d_least, {20, 70, 7}));
}

DEVICE_TEST("an extreme has its tangent however the kernel's stores change its rounding",
            "[derivatives]") {
  // A quotient that is not stored may become a product, and a sum be taken in another order.
  const auto k = ad::jvp(kernel(
      "peaks", [](In<FP32, M, N, V> x, Scalar<FP32> t, Out<FP32, M, N, V> y, Out<FP32, M> peaks) {
        for (const auto [m, i] : grid(size(M), size(N))) {
          const Tile q = load<1, V>(x, {m, i, 0}) / t;
          store(q, {m, i, 0}, y);
          grid_max(row_sum(tanh(q)), {m}, peaks);
        }
      }));
  constexpr Int kPeaks = 48, kRows = 3;
  constexpr float kDivisor = 0.7F;
  for (const Int width : {16, 1000}) {
    CAPTURE(width);
    const Dimensions shape{kPeaks, kRows, width};
    const Values x = normal(kPeaks * kRows * width, 1);
    Values want(kPeaks), best(kPeaks, -kInf);
    for (Int row = 0; row < kPeaks * kRows; ++row) {
      double sum = 0, slope = 0;
      for (Int j = 0; j < width; ++j) {
        const double term = std::tanh(x[(row * width) + j] / kDivisor);
        sum += term;
        slope += (1 - (term * term)) / kDivisor;
      }
      if (sum < best[row / kRows]) continue;
      best[row / kRows] = sum;
      want[row / kRows] = slope;
    }
    const Tensor<FP32> d_peaks{device, {kPeaks}};
    k(device, tensor_of<FP32>(device, shape, x), kDivisor, Tensor<FP32>{device, shape},
      Tensor<FP32>{device, {kPeaks}}, filled<FP32>(device, shape, 1), Tensor<FP32>{device, shape},
      d_peaks);
    CHECK(is_close(d_peaks, want, 0, 1e-5));
  }
}

DEVICE_TEST("forward mode goes through any loop", "[derivatives]") {
  const auto powers = ad::jvp(kernel("powers", [](In<BF16, V> x, Out<BF16, V> y, Index count) {
    Tile<1, V, BF16> power = full<1, V, BF16>(1);
    for ([[maybe_unused]] Index k : range(count)) power *= load<1, V>(x, {0});
    store(power, {0}, y);
  }));
  const auto y = filled<BF16>(device, {2}, 0), dy = filled<BF16>(device, {2}, 0);
  powers(device, tensor_of<BF16>(device, {2}, {2, 3}), y, 4, filled<BF16>(device, {2}, 1), dy);
  CHECK(is_equal(dy, {32, 108}));
}

}  // namespace
}  // namespace pto::test
