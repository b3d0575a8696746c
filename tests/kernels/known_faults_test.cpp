// Inputs that tile compilers and kernel libraries have got wrong, with results worked out on paper.
#include <numeric>
#include <tuple>

#include <pto/sim.hpp>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

// A plain `true` would not say which of the two causal masks is meant.
static_assert(!std::is_convertible_v<bool, kernels::Causal>);

DEVICE_TEST("the padding of a tile is not in a softmax's denominator", "[kernels]") {
  const auto softmax = kernel("softmax", [](InOut<FP32, 1, V> row) {
    const auto x = load<1, 8>(row, {0, 0});
    const auto e = row_expand_expdif(x, row_max(x));
    store(row_expand_div(e, row_sum(e)), {0, 0}, row);
  });
  const auto row = filled<FP32>(device, {1, 5}, -20);
  softmax(device, row);
  CHECK(is_close(row, 0.2, 1e-6));
}

DEVICE_TEST("two zeros after a long stretch of -inf share a softmax", "[kernels]") {
  const auto x = filled<FP32>(device, {1, 4096}, -kInf);
  x.slice(1, 4094, 4096).fill(0);
  kernels::softmax(device, x, x);
  CHECK(is_equal(x.slice(1, 0, 4094), 0));
  CHECK(is_close(x.slice(1, 4094, 4096), 0.5, 1e-6));
}

template <class T>
Values sums_of_softmax(const TensorView<T>& x) {
  kernels::softmax(x.device(), x, x);
  return tabulate(x.shape()[0], 1, [&](Int row, Int) {
    const Values p = values_of(x.slice(0, row, row + 1));
    return std::accumulate(p.begin(), p.end(), 0.0);
  });
}

DEVICE_TEST("every row of a softmax sums to one, at odd widths and any alignment", "[kernels]") {
  for (const int start : {0, 1}) {
    CAPTURE(start);
    const Tensor<BF16> storage{device, {(3 * 50257) + 1}};
    const TensorView<BF16> x{device, storage.data() + start, {3, 50257}};
    // BF16 rounds 1 / 50257 up by 0.05%, and its neighbours are 0.6% away.
    CHECK(is_close(sums_of_softmax(x), 1, 1e-3));
  }
  CHECK(is_close(sums_of_softmax(Tensor<FP32>{device, {2, 781}}), 1, 1e-6));
}

DEVICE_TEST("an RMS norm's gradients have the same bits on every run", "[kernels]") {
  require_compiler(device);
  const Dimensions shape{8, 257, 64};
  const auto x = testing::randn<FP32>(device, shape, 1);
  const auto weight = testing::randn<FP32>(device, {64}, 2);
  const auto upstream = testing::randn<FP32>(device, shape, 3);
  const auto gradients = [&] {
    const Tensor<FP32> grad_x{device, shape}, grad_weight{device, {64}};
    kernels::rms_norm_backward(device, x, weight, upstream, grad_x, grad_weight);
    return std::pair{values_of(grad_x), values_of(grad_weight)};
  };
  const auto first = gradients();
  for (int run = 0; run < 30; ++run) {
    const auto again = gradients();
    REQUIRE(is_identical(again.first, first.first));
    REQUIRE(is_identical(again.second, first.second));
  }
}

DEVICE_TEST("a tile kept from a loop's body cannot be stored after the loop", "[kernels]") {
  const auto keep = kernel("keep", [](InOut<FP32, 4, 8> x) {
    std::vector<Tile<1, 8, FP32>> kept;
    for (const Index k : range(4)) kept.push_back(load<1, 8>(x, {k, 0}) + 1);
    store(kept[0], {0, 0}, x);
  });
  const auto x = filled<FP32>(device, {4, 8}, 5);
  CHECK(throws([&] { keep(device, x); }, {"'keep'", "escaped", line(-4), line(-3)}));
  CHECK(is_equal(x, 5));
}

DEVICE_TEST("a row maximum needs no scratch, and is the same with one", "[kernels]") {
  const auto maxima = kernel("maxima", [](In<FP32, 8, 64> in, Out<FP32, 8, 2> out) {
    const auto x = load<8, 64>(in, {0, 0});
    store(row_max(x), {0, 0}, out);
    store(row_max(x, create_tile<8, 64, FP32>(MemorySpace::Vec)), {0, 1}, out);
  });
  const Values rows = tabulate(8, 64, [](Int, Int col) { return static_cast<double>(col + 1); });
  const Tensor<FP32> out{device, {8, 2}};
  maxima(device, tensor_of<FP32>(device, {8, 64}, rows), out);
  CHECK(is_equal(out, 64));
}

DEVICE_TEST("a load into one row of a tile leaves the rest of the tile alone", "[kernels]") {
  const auto stack =
      kernel("stack", [](In<FP32, V> ones, In<FP32, V> twos, Index first, Out<FP32, 2, 64> out) {
        Tile<2, 64, FP32> both = full<2, 64, FP32>(9);
        both = gather_row<1, 64>(both, ones, {first, 0}, {0});
        both = gather_row<1, 64>(both, twos, {1 - first, 0}, {0});
        store(both, {0, 0}, out);
      });
  // A load that is only partly valid is the one that has something to clear.
  for (const Int width : {64, 40}) {
    for (const Int first : {0, 1}) {
      CAPTURE(width, first);
      const Tensor<FP32> out{device, {2, 64}};
      stack(device, filled<FP32>(device, {width}, 1), filled<FP32>(device, {width}, 2), first, out);
      CHECK(is_equal(out, tabulate(2, 64, [&](Int row, Int col) {
                       if (col >= width) return 9;
                       return row == first ? 1 : 2;
                     })));
    }
  }
}

/// So many rows of 256 fill the simulated vector buffer to its last byte.
constexpr int kFullRows = 184;

/// The valid rows are known only at launch, so that the padding cannot be compiled away.
void negate_and_pad(In<FP32, N, 256> in, Out<FP32, M, 256> out) {
  store(fillpad(-load<kFullRows, 256>(in, {0, 0}), 7), {0, 0}, out);
}

DEVICE_TEST("padding touches only what is not valid, which may be nothing", "[kernels]") {
  const auto pad = kernel("pad", negate_and_pad);
  for (const Int valid : {kFullRows, kFullRows - 1}) {
    CAPTURE(valid);
    const auto out = filled<FP32>(device, {kFullRows + 1, 256}, 5);
    pad(device, filled<FP32>(device, {valid, 256}, 1), out);
    CHECK(is_equal(out, tabulate(kFullRows + 1, 256, [&](Int row, Int) {
                     if (row < valid) return -1;
                     return row < kFullRows ? 7 : 5;
                   })));
  }
}

TEST_CASE("sim pads a fully valid tile that ends where the vector buffer does") {
  const Device device{"sim"};
  const auto pad = kernel("pad", negate_and_pad);
  const auto in = filled<FP32>(device, {kFullRows, 256}, 1);
  const Tensor<FP32> out{device, in.shape()};
  CHECK(contains(pad.source(device, in, out), {"fillpad"}));
  const sim::Profile profile = sim::profile([&] { pad(device, in, out); });
  REQUIRE(profile.buffers.size() == 1);
  CHECK(profile.buffers[0].peak_bytes == profile.buffers[0].capacity);
  CHECK(is_equal(out, -1));
}

TEST_CASE("sim refuses a tile larger than the core when it compiles, and gives both sizes") {
  const TemporaryFolder folder;
  write_file(folder / "core.json", R"({"format": 1, "extends": "a2a3", "name": "core",
    "buffers": {"Vec": {"bytes": 196608}}})");
  const Device device{"sim:" + folder / "core.json"};
  const auto body = [](InOut<FP32, 512, 512> x) { store(-load<512, 512>(x, {0, 0}), {0, 0}, x); };
  const Words words = {"[512, 512]", "1048576 bytes are needed", "core has 196608", line(-1)};
  const auto negate = kernel("negate", body);
  const auto x = filled<FP32>(device, {512, 512}, 1);
  CHECK(throws([&] { std::ignore = negate.source(device, x); }, words));
  CHECK(throws([&] { negate(device, x); }, words));
  CHECK(is_equal(x, 1));
}

DEVICE_TEST("a row that hardly varies is centred exactly, forward and backward", "[kernels]") {
  const kernels::NormOptions tiny{.epsilon = 1e-12};
  const auto x = tensor_of<FP32>(device, {4, 768}, tabulate(4, 768, [](Int row, Int col) {
                                   return std::array{1000.1, 0.7, 3e30,
                                                     4096 + (col % 2 == 0 ? 0x1p-11 : 0)}[row];
                                 }));
  const Tensor<FP32> out{device, x.shape()};
  kernels::layer_norm(device, x, std::nullopt, std::nullopt, out, tiny);
  CHECK(is_equal(out.slice(0, 0, 3), 0));
  CHECK(is_close(out.slice(0, 3, 4),
                 tabulate(1, 768, [](Int, Int col) { return col % 2 == 0 ? 1 : -1; }), 1e-4));

  const Tensor<FP32> grad_weight{device, {768}};
  const auto level = x.slice(0, 0, 2);
  kernels::layer_norm_backward(device, level, filled<FP32>(device, {768}, 1),
                               filled<FP32>(device, level.shape(), 0.7), out.slice(0, 0, 2),
                               grad_weight, std::nullopt, tiny);
  CHECK(is_equal(out.slice(0, 0, 2), 0));
  CHECK(is_equal(grad_weight, 0));

  kernels::layer_norm(device, level, std::nullopt, std::nullopt, level, {.epsilon = 1e-50});
  CHECK(is_equal(level, 0));
}

DEVICE_TEST("GELU keeps its relative accuracy in the lower tail", "[kernels]") {
  const Values gates = {-1e30, -12, -9, -6, -5.5, -3, 0.5, 30};
  const auto tail = [&](Int, Int k) { return std::erfc(-gates[k] / std::sqrt(2.0)) / 2; };
  const Values gelu = tabulate(1, 8, [&](Int, Int k) { return gates[k] * tail(0, k); });
  const Values slope = tabulate(1, 8, [&](Int, Int k) {
    return tail(0, k) +
           (gates[k] * std::exp(-gates[k] * gates[k] / 2) / std::sqrt(4 * std::acos(0.0)));
  });
  for_types<FP32, BF16>(device, [&]<class T>(T) {
    const double tolerance = std::same_as<T, FP32> ? 2e-5 : 5e-3;
    const auto gate = tensor_of<T>(device, {1, 8}, gates);
    const auto ones = filled<T>(device, {1, 8}, 1);
    const Tensor<T> out{device, {1, 8}};
    kernels::geglu(device, gate, ones, out);
    CHECK(is_close(out, gelu, 0, tolerance));
    kernels::geglu_backward(device, gate, ones, ones, out, Tensor<T>{device, {1, 8}});
    CHECK(is_close(out, slope, 0, tolerance));
    kernels::matmul(device, ones.slice(1, 0, 1), gate, out,
                    {.activation = kernels::Activation::gelu});
    CHECK(is_close(out, gelu, 0, tolerance));
  });
}

}  // namespace
}  // namespace pto::test
