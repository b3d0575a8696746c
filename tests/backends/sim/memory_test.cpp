// What fits the simulated core's buffers, and how data moves between them.
#include "tests/backends/sim/kernels.hpp"
#include "tests/support/headline.hpp"

namespace pto::test {
namespace {

constexpr Int kVecBytes = 188416;

enum class Scratch : std::uint8_t { Supplied, Shared, Separate };

template <int Side, Scratch Which>
void softmax(InOut<FP32, Side, Side> x) {
  const auto first = create_tile<Side, Side, FP32>(MemorySpace::Vec);
  const auto second = create_tile<Side, Side, FP32>(MemorySpace::Vec);
  const auto tile = load<Side, Side>(x, {0, 0});
  const Tile e =
      row_expand_expdif(tile, Which == Scratch::Supplied ? row_max(tile) : row_max(tile, first));
  const auto total = Which == Scratch::Supplied
                         ? row_sum(e)
                         : row_sum(e, Which == Scratch::Shared ? first : second);
  store(row_expand_div(e, total), {0, 0}, x);
}

template <int Side, class Function>
Int vector_bytes(Function function) {
  const Device device{"sim"};
  return sim::profile(
             [&] { kernel("square", function)(device, Tensor<FP32>{device, {Side, Side}}); })
      .peak_bytes(MemorySpace::Vec);
}

TEST_CASE("a row reduction costs twice its tile, and a shared scratch no more than two") {
  constexpr Int kTile = Int{64} * 64 * 4;
  constexpr Int kColumn = Int{64} * 4;
  CHECK(vector_bytes<64>([](InOut<FP32, 64, 64> x) {
          store(exp(load<64, 64>(x, {0, 0})) * 2, {0, 0}, x);
        }) == kTile);
  CHECK(vector_bytes<64>(softmax<64, Scratch::Supplied>) == (2 * kTile) + kColumn);
  CHECK(vector_bytes<64>(softmax<64, Scratch::Shared>) == (2 * kTile) + kColumn);
  CHECK(vector_bytes<64>(softmax<64, Scratch::Separate>) == (3 * kTile) + kColumn);
  // Two that are made only when needed follow one another in the same bytes.
  CHECK(vector_bytes<64>([](InOut<FP32, 64, 64> x) {
          const auto tile = load<64, 64>(x, {0, 0});
          const Tile e = row_expand_expdif(tile, row_max(tile, create_tile<64, 64, FP32>()));
          store(row_expand_div(e, row_sum(e, create_tile<64, 64, FP32>())), {0, 0}, x);
        }) == (2 * kTile) + kColumn);
}

TEST_CASE("a tile too large for the vector buffer is refused, with what is live and what helps") {
  const auto copy = [](InOut<FP32, 256, 256> x) { store(load<256, 256>(x, {0, 0}), {0, 0}, x); };
  const std::string live = "262144 bytes  load FP32 [256, 256]  " + line(-1);
  CHECK(
      throws([&] { vector_bytes<256>(copy); }, {"Vector buffer exceeded", "262144 bytes are needed",
                                                "188416", live, "smaller tile", "named Dim"}));

  CHECK(throws([] { vector_bytes<128>(softmax<128, Scratch::Separate>); },
               {"197120 bytes are needed", "65536 bytes  scratch", "by one shared scratch"}));
  CHECK(vector_bytes<128>(softmax<128, Scratch::Shared>) <= kVecBytes);
}

TEST_CASE("the cube's buffers have limits too") {
  const auto multiply = kernel("multiply", product_in_steps<256>);
  const auto on = [&](const Device& device) {
    multiply(device, Tensor<FP32>{device, {256, 64}}, Tensor<FP32>{device, {64, 256}},
             Tensor<FP32>{device, {256, 256}});
  };
  CHECK(throws([&] { on(Device{"sim"}); }, {"Acc buffer exceeded", "262144", "131072"}));
  CHECK_NOTHROW(on(Device{"sim:a5"}));
}

TEST_CASE("the CE HVP streams a row of 130000 through the vector buffer") {
  constexpr Int kWidth = 130000;
  const auto ce_hvp = kernel("ce_hvp", headline_ce_hvp);
  const Device device{"sim"};
  const auto logits = tensor_of<FP32>(device, {2, kWidth}, normal(2 * kWidth, 1, 3));
  const auto tangent = tensor_of<FP32>(device, {2, kWidth}, normal(2 * kWidth, 2));
  const Tensor<FP32> got{device, logits.shape()};
  const Tensor<FP32> want{device, logits.shape()};
  const sim::Profile profile = sim::profile([&] { ce_hvp(device, logits, tangent, 0.5, got); });
  ce_hvp(Device{"ref"}, logits, tangent, 0.5, want);

  CHECK(is_close_in_norm(got, values_of(want), kWidth, 1e-5));
  CHECK(profile.peak_bytes(MemorySpace::Vec) <= kVecBytes);
  // The logits and the tangent twice each, and nothing is spilled.
  CHECK(profile.bytes_moved("DDR", "Vec") == 4 * kWidth * 2 * 4);
  CHECK(profile.bytes_moved("Vec", "DDR") == kWidth * 2 * 4);
  CHECK(profile.timeline.empty());
}

TEST_CASE("cube and vector work meet in DDR on a2a3, and directly on a5") {
  constexpr Int kTile = Int{32} * 32 * 4;
  const auto mixed = kernel("mixed", mixed_products);
  const auto in = tensor_of<FP32>(Device{"ref"}, {32, 32}, small_integers(1024, 1));
  const Tensor<FP32> want{Device{"ref"}, {32, 32}};
  mixed(Device{"ref"}, in, want);
  for (const bool is_direct : {false, true}) {
    const Device device{is_direct ? "sim:a5" : "sim:a2a3"};
    const Tensor<FP32> got{device, {32, 32}};
    const sim::Profile profile = sim::profile([&] { mixed(device, in, got); });
    CHECK(is_equal(got, want));
    CHECK(profile.bytes_moved("Acc", "Vec") == (is_direct ? kTile : 0));
    CHECK(profile.bytes_moved("Vec", "Mat") == (is_direct ? kTile : 0));
    CHECK(profile.bytes_moved("Vec", "DDR") == (is_direct ? 0 : kTile));
    CHECK(profile.bytes_moved("Acc", "DDR") == (is_direct ? kTile : 2 * kTile));
  }
}

TEST_CASE("a bias and a narrowing store keep a product off the vector core") {
  const Device device{"sim"};
  const auto linear =
      kernel("linear", [](In<BF16, 32, 32> x, In<FP32, 32> bias, Out<BF16, 32, 32> y) {
        const auto tile = load<32, 32>(x, {0, 0});
        store(cast<BF16>(matmul_bias(tile, tile, load<1, 32>(bias, {0}))), {0, 0}, y);
      });
  const Tensor<BF16> y{device, {32, 32}};
  const sim::Profile profile = sim::profile(
      [&] { linear(device, filled<BF16>(device, {32, 32}, 1), filled<FP32>(device, {32}, 3), y); });
  CHECK(is_equal(y, 35));
  CHECK(profile.peak_bytes(MemorySpace::Bias) == 128);
  CHECK(profile.peak_bytes(MemorySpace::Vec) == 0);
}

TEST_CASE("sim refuses an illegal move at the user's line, and ref ignores it") {
  const Tensor<FP32> x{Device{"ref"}, {16, 16}};
  const auto refuses = [&](auto function, const Words& words) {
    const auto placed = kernel("placed", function);
    placed(Device{"ref"}, x);
    return throws([&] { placed(Device{"sim"}, x); }, words);
  };
  const auto skips_mat = [](InOut<FP32, 16, 16> t) {
    const auto tile = load<16, 16>(t, {0, 0});
    const auto left = move(tile, MemorySpace::Left);
    store(matmul(left, tile), {0, 0}, t);
  };
  CHECK(refuses(skips_mat, {"move", "from Vec to Left", line(-3)}));
  const auto loads_left = [](InOut<FP32, 16, 16> t) {
    const auto left = load<16, 16>(t, {0, 0}, {.memory = MemorySpace::Left});
    store(matmul(left, left), {0, 0}, t);
  };
  CHECK(refuses(loads_left, {"load", "from DDR to Left", "only to Vec, Mat", line(-3)}));
  const auto reads_right = [](InOut<FP32, 16, 16> t) {
    const auto staged = load<16, 16>(t, {0, 0}, {.memory = MemorySpace::Mat});
    store(exp(move(staged, MemorySpace::Right)), {0, 0}, t);
  };
  CHECK(refuses(reads_right, {"exp", "from Right to Vec", "only the cube reads", line(-2)}));
  const auto scratch_in_mat = [](InOut<FP32, 16, 16> t) {
    const auto scratch = create_tile<16, 16, FP32>(MemorySpace::Mat);
    store(row_max(load<16, 16>(t, {0, 0}), scratch), {0, 0}, t);
  };
  CHECK(refuses(scratch_in_mat, {"create_tile", "must be in Vec, not Mat", line(-3)}));
}

template <class T>
void double_it(InOut<T, 64> x) {
  const auto tile = load<1, 64>(x, {0});
  store(tile + tile, {0}, x);
}

TEST_CASE("sim widens the types that its vector unit lacks, and refuses FP64") {
  const auto listing = []<class T>(const char* name, T) {
    const Device device{name};
    return kernel("double_it", double_it<T>).source(device, Tensor<T>{device, {64}});
  };
  CHECK(contains(listing("sim", BF16{}), {"FP32[1, 64] = add", "BF16[1, 64] = cast"}));
  CHECK(contains(listing("sim", FP16{}), {"FP16[1, 64] = add"}));
  CHECK(contains(listing("sim:a5", BF16{}), {"BF16[1, 64] = add"}));
  CHECK(throws([&] { listing("sim", FP64{}); }, {"a2a3 has no FP64 tiles", "use FP32", __FILE__}));
}

}  // namespace
}  // namespace pto::test
