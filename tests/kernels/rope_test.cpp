#include "tests/kernels/layers.hpp"

namespace pto::test {
namespace {

constexpr Int kBatch = 2, kTokens = 3, kHeads = 5, kTableRows = 4;

/// The kernel does not need its tables to hold true cosines and sines.
struct Rotation {
  Int depth;
  bool interleaved;
  std::vector<Int> positions;  ///< Of every token of the batch.
  Values cos = coarse_normal(kTableRows * depth / 2, 1);
  Values sin = coarse_normal(kTableRows * depth / 2, 2);

  Values operator()(const Arrays& inputs) const {
    const Int half = depth / 2;
    return tabulate(std::ssize(positions) * kHeads, depth, [&](Int head, Int k) {
      const bool is_first = interleaved ? k % 2 == 0 : k < half;
      const Int partner = k + ((is_first ? 1 : -1) * (interleaved ? 1 : half));
      const Int angle = (positions[head / kHeads] * half) + (interleaved ? k / 2 : k % half);
      const double* x = &inputs[0][head * depth];
      return (x[k] * cos[angle]) + ((is_first ? -1 : 1) * x[partner] * sin[angle]);
    });
  }

  template <class T>
  [[nodiscard]] Tensor<accum_t<T>> table(const Device& device, const Values& values) const {
    return tensor_of<accum_t<T>>(device, {kTableRows, depth / 2}, values);
  }
};

template <class T>
void check_rotation(const Device& device, const Rotation& rotation, bool names_positions) {
  CAPTURE(rotation.depth, rotation.interleaved, names_positions);
  const Dimensions shape{kBatch, kTokens, kHeads, rotation.depth};
  const Int count = detail::element_count(shape);
  const Layer layer{rotation, {coarse_normal(count, 3)}, coarse_normal(count, 4)};
  layer.check(T{}, device, [&]<class U>(U, const Device& on) -> std::vector<Rounded> {
    const auto cos = rotation.table<U>(on, rotation.cos), sin = rotation.table<U>(on, rotation.sin);
    const Tensor<INT64> positions{on, {kBatch, kTokens}, rotation.positions};
    kernels::RopeOptions options{.interleaved = rotation.interleaved};
    if (names_positions) options.positions = positions;
    const auto heads_first = unwritten<U>(on, {kBatch, kHeads, kTokens, rotation.depth});
    const auto out = heads_first.permute({0, 2, 1, 3});
    kernels::rope(on, tensor_of<U>(on, shape, layer.inputs[0]), cos, sin, out, options);
    const auto gradient = tensor_of<U>(on, shape, layer.upstream);
    kernels::rope_backward(on, gradient, cos, sin, gradient, options);
    return {out, gradient};
  });
}

DEVICE_TEST("interleaved FP16 pairs keep subnormals, infinities and NaN", "[kernels]") {
  const Values x = {0x1p-24, -0x1p-15, 65504, -65504, kInf, 1, -1, -kInf, kNaN, 2};
  const auto out = unwritten<FP16>(device, {1, 1, 10});
  kernels::rope(device, tensor_of<FP16>(device, {1, 1, 10}, x), filled<FP32>(device, {1, 5}, 1),
                filled<FP32>(device, {1, 5}, 0), out, {.interleaved = true});
  CHECK(is_equal(out, {0x1p-24, -0x1p-15, 65504, -65504, kInf, kNaN, kNaN, -kInf, kNaN, kNaN}));
}

DEVICE_TEST("rope and its gradient match FP64", "[kernels]") {
  check_rotation<BF16>(device, {128, false, {0, 1, 2, 0, 1, 2}}, false);
  check_rotation<FP32>(device, {10, true, {3, 0, 0, 2, 3, 1}}, true);
  if (is_stand_in(device)) return;
  for_float_types(device, [&]<class T>(T) {
    check_rotation<T>(device, {6, false, {3, 0, 0, 2, 3, 1}}, true);
    check_rotation<T>(device, {80, true, {0, 1, 2, 0, 1, 2}}, false);
  });
}

DEVICE_TEST("one list of positions serves a whole batch, or a lone sequence", "[kernels]") {
  const Rotation rotation{10, true, {3, 1, 2, 3, 1, 2}};
  const auto cos = rotation.table<FP32>(device, rotation.cos);
  const auto sin = rotation.table<FP32>(device, rotation.sin);
  const Tensor<INT64> positions{device, {kTokens}, {3, 1, 2}};
  const kernels::RopeOptions options{.interleaved = true, .positions = positions};
  const Values x = coarse_normal(300, 3);
  const auto batch = tensor_of<FP32>(device, {kBatch, kTokens, kHeads, 10}, x);
  const Tensor<FP32> first{device, {kTokens, kHeads, 10}};
  kernels::rope<FP32>(device, {device, batch.data(), first.shape()}, cos, sin, first, options);
  kernels::rope(device, batch, cos, sin, batch, options);
  CHECK(is_equal(batch, rotation({x})));
  CHECK(is_equal(first, batch.slice(0, 0, 1)));

  // These pairs are not aligned words.
  const Tensor<FP32> padded{device, {kBatch, kTokens, kHeads, 11}};
  const auto odd = padded.slice(3, 1, 11);
  odd.assign(x);
  kernels::rope(device, odd, cos, sin, odd, options);
  CHECK(is_equal(odd, batch));

  for (const Int bad : {kTableRows, Int{-1}}) {
    positions.slice(0, 2, 3).fill(bad);
    CHECK(faults(device, [&] { kernels::rope(device, first, cos, sin, first, options); },
                 {"rope", "token 2", "position " + std::to_string(bad), "4 rows"}));
  }
}

DEVICE_TEST("rope works in place on many tokens, with either pairing", "[kernels]") {
  const Int tokens = device.name() == "cpu" ? 70000 : 3;
  const auto x = filled<FP16>(device, {tokens, 2, 4}, 1);
  const auto cos = filled<FP32>(device, {tokens, 2}, 0), sin = filled<FP32>(device, {tokens, 2}, 1);
  kernels::rope(device, x, cos, sin, x);
  kernels::rope(device, x, cos, sin, x, {.interleaved = true});
  CHECK(is_equal(x, tabulate(2 * tokens, 4, [](Int, Int k) { return k == 0 || k == 3 ? 1 : -1; })));
}

DEVICE_TEST("rope refuses arguments that do not fit and writes nothing", "[kernels]") {
  const auto x = filled<FP32>(device, {3, 2, 8}, 5);
  const Tensor<FP32> table{device, {3, 4}};
  const auto refuses = [&](const TensorView<FP32>& heads, const TensorView<FP32>& cos,
                           const kernels::RopeOptions& options, const Words& words) {
    return throws([&] { kernels::rope(device, heads, cos, cos, heads, options); }, words);
  };
  CHECK(refuses(x.slice(2, 0, 7), table, {}, {"rope", "even D", "[3, 2, 7]"}));
  CHECK(refuses(x, table.slice(1, 0, 2), {}, {"cos", "[3, 4]", "[3, 2]"}));
  CHECK(refuses(x, table.slice(0, 0, 2), {}, {"too few rows for 3 tokens"}));
  CHECK(refuses(x, table, {.positions = Tensor<INT64>{device, {2}}}, {"positions", "[3]", "[2]"}));
  CHECK(is_equal(x, 5));
}

}  // namespace
}  // namespace pto::test
