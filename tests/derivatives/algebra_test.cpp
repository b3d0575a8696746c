// However a loss is spelled, it and its derivatives take few passes over a long row, and stay
// right.
#include "examples/losses/losses.hpp"
#include "tests/derivatives/checks.hpp"
#include "tests/support/offline_cuda.hpp"

namespace pto::test {
namespace {

using Row = Tile<1, V, FP32>;
using One = Tile<1, 1, FP32>;
using Formula = std::function<Row(const Row& x, const Row& u, const Scalar<FP32>& k)>;

constexpr Int kWidth = 300000;

/// Against `ref`, which rewrites nothing. The first third of one row is masked.
void check_passes(const Device& device, const char* name, int passes, const Formula& formula) {
  INFO(name);
  const auto k = kernel(
      "spelling", [&](In<FP32, N, V> x, In<FP32, N, V> u, Scalar<FP32> scale, Out<FP32, N, V> out) {
        for (Index i : grid(size(N)))
          store(formula(load<1, V>(x, {i, 0}), load<1, V>(u, {i, 0}), scale), {i, 0}, out);
      });
  const Int width = device.name() == "cpu" || device.name() == "cuda" ? kWidth : 3000;
  Values x = normal(2 * width, 1, 3);
  std::fill_n(x.begin(), width / 3, -60);
  const auto run = [&](const Device& on) {
    const Tensor<FP32> out{on, {2, width}};
    k(on, tensor_of<FP32>(on, {2, width}, x), tensor_of<FP32>(on, {2, width}, normal(2 * width, 2)),
      0.75, out);
    return values_of(out);
  };
  CHECK(is_close_in_norm(run(device), run(Device{"ref"}), width, 1e-4));
  if (device.name() != "ref" || is_stand_in(device) || !has_nvrtc()) return;
  const Tensor<FP32> rows{device, {2, 50304}}, out{device, {2, 50304}};
  CHECK(contains(k.explain("sm_90", device, rows, rows, 1, out),
                 {"fused into " + std::to_string(passes) + " passes"}));
}

Row softmax_of(const Row& e) { return row_expand_div(e, row_sum(e)); }
Row centred_by(const Row& p, const Row& u) { return p * row_expand_sub(u, row_sum(p * u)); }
One guarded_max(const Row& x) { return where(row_max(x) == -kInf, 0, row_max(x)); }

#define CHECK_PASSES(count, ...)                                                \
  check_passes(device, #__VA_ARGS__, count,                                     \
               []([[maybe_unused]] const Row& x, [[maybe_unused]] const Row& u, \
                  [[maybe_unused]] const Scalar<FP32>& k) -> Row { return __VA_ARGS__; })

DEVICE_TEST("a maximum merges with its sums in any spelling", "[derivatives]") {
  CHECK_PASSES(2, centred_by(softmax_of(exp(row_expand_sub(x * k, row_max(x) * k))), u));
  CHECK_PASSES(2, centred_by(softmax_of(row_expand_expdif(x, guarded_max(x))), u));
  CHECK_PASSES(2, centred_by(softmax_of(row_expand_expdif(x, maximum(row_max(x), -1e30))), u));
  CHECK_PASSES(2,
               centred_by(softmax_of(row_expand_expdif(x, cast<FP32>(cast<BF16>(row_max(x))))), u));
  CHECK_PASSES(2, centred_by(softmax_of(row_expand_expdif(cast<FP32>(cast<BF16>(x)),
                                                          cast<FP32>(row_max(cast<BF16>(x))))),
                             u));
  CHECK_PASSES(2, row_expand_mul(u, row_sum((row_expand_expdif(x, row_max(x)) * u) +
                                            (row_expand_expdif(x, row_max(x)) * x))));
  CHECK_PASSES(2, centred_by(exp(losses::log_softmax(x)), u));
  CHECK_PASSES(2, centred_by(row_expand_expdif(x, losses::log_sum_exp(x)), u));
  CHECK_PASSES(2, centred_by(softmax_of(exp(row_expand(x, row_min(x)) - x)), u));
  CHECK_PASSES(2, centred_by(softmax_of(exp(row_expand_add(x, -row_max(x)))), u));
}

template <class F>
Row hvp_of(const Row& x, const Row& u, const F& loss) {
  return ad::hvp(
      [&](const Row& at) {
        return loss(at, losses::Target<FP32>{full<1, 1, INT64>(2999), sin(u)});
      },
      x, u);
}

DEVICE_TEST("the HVP of a loss takes the passes that an expert's would", "[derivatives]") {
  CHECK_PASSES(2, hvp_of(x, u, losses::cross_entropy<FP32>));
  CHECK_PASSES(2, hvp_of(x, u, losses::soft_capped<FP32>));
  CHECK_PASSES(2, hvp_of(x, u, losses::z_loss<FP32>));
  CHECK_PASSES(2, hvp_of(x, u, losses::focal<FP32>));
  CHECK_PASSES(3, hvp_of(x, u, losses::entropy<FP32>));
  CHECK_PASSES(3, hvp_of(x, u, losses::reverse_kl<FP32>));
  CHECK_PASSES(3, hvp_of(x, u, losses::brier<FP32>));
  CHECK_PASSES(2, ad::hvp(
                      [](const Row& at) {
                        return row_sum(where(col_index<1, V>() == 7, -losses::log_softmax(at), 0));
                      },
                      x, u));
  CHECK_PASSES(
      2, ad::hvp(
             [](const Row& at) {
               return -log(read(softmax_of(row_expand_expdif(at, guarded_max(at))), {0, 2999}));
             },
             x, u));
  CHECK_PASSES(2, ad::hvp(
                      [&](const Row& at) {
                        return row_max(at) +
                               (log(row_sum(exp(row_expand_sub(at * k, row_max(at) * k)))) / k);
                      },
                      x, u));
  CHECK_PASSES(
      2, ad::hvp([&](const Row& at) { return -row_sum(sin(u) * losses::log_softmax(at)); }, x, u));
}

/// `x` is all `usual` but for its first elements.
void check_like_ref(const Device& device, Values first, double usual,
                    const std::function<One(const Row& x)>& formula) {
  const auto k = kernel("edge", [&](In<FP32, V> x, Out<FP32, 1> out) {
    store(formula(load<1, V>(x, {0})), {0}, out);
  });
  first.resize(device.name() == "cpu" ? 1 << 20 : 3000, usual);
  const auto run = [&](const Device& on) {
    const Tensor<FP32> out{on, {1}};
    k(on, tensor_of<FP32>(on, {std::ssize(first)}, first), out);
    return values_of(out);
  };
  CHECK(is_close(run(device), run(Device{"ref"}), 0, 1e-4));
}

DEVICE_TEST("a `where` in a sum of exponentials keeps its meaning", "[derivatives]") {
  static const auto softmax = [](const Row& x) {
    return softmax_of(row_expand_expdif(x, row_max(x)));
  };
  check_like_ref(device, {-102}, 0, [](const Row& x) {
    return row_sum(where(softmax(x) != 0, softmax(x) * log(softmax(x)), 0));
  });
  check_like_ref(device, {kInf}, 1,
                 [](const Row& x) { return row_sum(where(col_index<1, V>() > 0, softmax(x), 0)); });
  check_like_ref(device, {}, -kInf,
                 [](const Row& x) { return row_sum(where(x > 0, softmax(x), 0)); });
  check_like_ref(device, {88}, 0, [](const Row& x) {
    const auto keeps = col_index<1, V>() > 0;
    return row_sum(where(keeps, row_expand_expdif(x, row_max(where(keeps, x, -kInf))) * 1e-9, 0));
  });
}

DEVICE_TEST("a scalar that is added to a whole tile has a gradient from each element",
            "[derivatives]") {
  const auto k = kernel("bias", [](In<FP32, kRows, kCols> x, Out<FP32, 1> out, Scalar<FP32> scale) {
    write(ad::grad(
              [&](const Scalar<FP32>& bias) {
                return (load<kRows, kCols>(x, {0, 0}) + bias) * scale;
              },
              scale),
          {0}, out);
  });
  const Tensor<FP32> out{device, {1}};
  k(device, Tensor<FP32>{device, {kRows, kCols}}, out, 3);
  CHECK(is_equal(out, 3 * kRows * kCols));
}

TEST_CASE("a maximum keeps its derivative unless it truly cancels") {
  const auto slope_along_ones = [](const std::function<One(const Row&)>& f) {
    const Device ref{"ref"};
    const Tensor<FP32> out{ref, {1}};
    kernel("slope", [&](In<FP32, V> x, Out<FP32, 1> y) {
      store(std::get<1>(ad::jvp(f, load<1, V>(x, {0}), full<1, V, FP32>(1))), {0}, y);
    })(ref, tensor_of<FP32>(ref, {3}, {1, 2, 3}), out);
    return values_of(out);
  };
  const auto horner = [](const Row& x) {
    const One sum = row_sum(row_expand_expdif(x, row_max(x)));
    One h = zeros<1, 1, FP32>();
    for ([[maybe_unused]] Index k : range(3)) h = (h * sum) + 1;
    return h;
  };
  CHECK(is_close(slope_along_ones(horner), 0, 1e-5));
  const auto guarded_backwards = [](const Row& x) {
    const One top = row_max(x);
    return top + log(row_sum(row_expand_expdif(x, where(top > -kInf, 0, top))));
  };
  CHECK(is_close(slope_along_ones(guarded_backwards), 2, 1e-5));
  const auto filled_with_one = [](const Row& x) {
    return row_max(x) +
           log(row_sum(fillpad(set_validshape(row_expand_expdif(x, row_max(x)), 1, 2), 1)));
  };
  CHECK(is_close(slope_along_ones(filled_with_one), 1, 1e-5));
}

template <class T>
Block<T> online_softmax(const Block<T>& x, double leak) {
  Tile<kRows, 1, T> top = full<kRows, 1, T>(-kInf), sum = zeros<kRows, 1, T>();
  for (Index first : range(0, valid_cols(x), 2)) {
    const auto part = slice<kRows, 2>(x, {0, first});
    const Tile<kRows, 1, T> higher = maximum(top, row_max(part));
    sum = (sum * exp(top - higher)) + row_sum(row_expand_expdif(part, higher));
    if (leak != 0) sum += leak;
    top = higher;
  }
  return row_expand_div(row_expand_expdif(x, top), sum);
}

TEST_CASE("a running maximum has a derivative only if the result depends on it") {
  const Device ref{"ref"};
  for (const double leak : {0.0, 0.5}) {
    const auto k = kernel("online", [&](In<FP64, kRows, kCols> x, Out<FP64, kRows, kCols> y) {
      store(online_softmax(load<kRows, kCols>(x, {0, 0}), leak), {0, 0}, y);
    });
    const Values x = normal(kRows * kCols, 1), u = normal(kRows * kCols, 2);
    const auto block = [&](const Values& values) {
      return tensor_of<FP64>(ref, {kRows, kCols}, values);
    };
    const auto y = block(x), dy = block(x);
    ad::jvp(k)(ref, block(x), y, block(u), dy);
    CHECK(is_close(dy, differences([&](double step) {
                     return k(ref, block(moved(x, step, u)), y), values_of(y);
                   }),
                   1e-7));
    // Only the derivative of a maximum compares floats.
    CHECK((ad::jvp(k).ir().find("Bool[4, 2] = lt") != std::string::npos) == (leak != 0));
  }
}

}  // namespace
}  // namespace pto::test
