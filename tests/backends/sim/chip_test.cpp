// The timing model against measurements of a chip, and each of its causes alone. Every cycle count
// here is simulated, and so the same on every run.
#include "bench/measured.hpp"
#include "tests/backends/sim/kernels.hpp"
#include "tests/support/headline.hpp"

namespace pto::test {
namespace {

namespace measured = bench::measured;

void check_against(const measured::Measurement& chip, const sim::Profile& profile,
                   const std::string& busiest) {
  CAPTURE(chip.size);
  CHECK(is_close({profile.seconds * 1e6}, {chip.microseconds}, 0, 0.15));
  CHECK(std::ranges::max(profile.pipes, {}, &sim::PipeUse::busy_share).name == busiest);
}

TEST_CASE("products and sorts take within 15% of an A3's time, with the same busiest pipe") {
  for (const measured::Measurement& chip : measured::kProducts)
    check_against(chip, measured::time_product<1>(chip.size), "cube MTE2");
  check_against(measured::kProducts[1], measured::time_product<4>(3072), "cube MTE2");
  for (const measured::Measurement& chip : measured::kSorts)
    check_against(chip, measured::time_sort(chip.size), "V");
}

TEST_CASE("the kernels that stand for the measured ones compute what those do") {
  const Device device{"sim"};
  const auto random = [&](Int rows, Int cols, unsigned seed) {
    return tensor_of<FP16>(device, {rows, cols}, normal(rows * cols, seed));
  };
  const auto both_agree = [&](auto first, auto second, Int cols, const auto&... inputs) {
    const Tensor<FP32> want{device, {16, cols}};
    const Tensor<FP32> got{device, want.shape()};
    kernel("first", first)(device, inputs..., want);
    kernel("second", second)(device, inputs..., got);
    return is_close_in_norm(got, values_of(want), cols, 1e-5);
  };
  CHECK(both_agree(measured::product<1>, measured::product<4>, 20, random(16, 330, 1),
                   random(20, 330, 2)));
  CHECK(both_agree(measured::attention, measured::overlapped_attention, 128, random(16, 128, 1),
                   random(384, 128, 2), random(384, 128, 3)));
}

TEST_CASE("the CE HVP on every core is no faster than DDR") {
  const Device device{"sim"};
  const Int width = GENERATE(2000, 20000);
  const Tensor<FP32> logits{device, {96, width}};
  const Tensor<FP32> tangent{device, logits.shape()};
  const Tensor<FP32> out{device, logits.shape()};
  const sim::Profile profile =
      sim::profile([&] { kernel("ce_hvp", headline_ce_hvp)(device, logits, tangent, 1, out); },
                   {.timing_only = true});
  const Int bytes = 3 * out.size() * 4;
  const double seconds = profile.seconds * working_cycles(profile) / profile.cycles;
  CHECK(profile.cores == 48);
  CHECK(profile.ddr_bytes == bytes);
  CHECK(static_cast<double>(bytes) / seconds <= kDdrBytesPerSecond);
  CHECK(contains(profile.bottleneck, {"Bound by DDR"}));
}

/// Each of 48 cores adds up its own 256 KiB, eight times.
sim::Profile reread_on(const Device& device) {
  const auto reread = kernel("reread", [](In<FP32, 48, 65536> in, Out<FP32, 48, 4096> out) {
    for (const Index i : grid(48)) {
      Tile<1, 4096, FP32> sum = zeros<1, 4096, FP32>();
      for (const Index k : range(8 * 16)) sum = sum + load<1, 4096>(in, {i, k % 16 * 4096});
      store(sum, {i, 0}, out);
    }
  });
  return sim::profile(
      [&] { reread(device, Tensor<FP32>{device, {48, 65536}}, Tensor<FP32>{device, {48, 4096}}); },
      {.timing_only = true});
}

TEST_CASE("L2 serves what fits it, at a rate of its own") {
  const TemporaryFolder folder;
  const auto with = [&](const std::string& name, const std::string& value) {
    write_file(folder / name, R"({"format": 1, "extends": "a2a3", "constants": {")" + name +
                                  R"(": {"value": )" + value + "}}}");
    return reread_on(Device{"sim:" + folder / name});
  };
  constexpr Int kInput = Int{48} * 65536 * 4;
  constexpr Int kOutput = kInput / 16;
  const sim::Profile roomy = reread_on(Device{"sim"});
  CHECK(roomy.l2_hit_share == 7.0 / 8);
  CHECK(roomy.ddr_bytes == kInput + kOutput);
  const sim::Profile cramped = with("l2_bytes", "4194304");
  CHECK(cramped.ddr_bytes == (8 * kInput) + kOutput);
  CHECK(cramped.cycles > 2 * roomy.cycles);
  CHECK(with("l2_gib_per_second", "100").seconds >= 8 * kInput / (100 * 0x1p30));
}

template <int Width>
sim::Profile copy_in_pieces() {
  const Device device{"sim"};
  const auto copy = kernel("copy", [](In<FP32, 16384> in, Out<FP32, 16384> out) {
    for (const Index i : range(0, 16384, Width)) store(load<1, Width>(in, {i}), {i}, out);
  });
  return sim::profile(
      [&] { copy(device, Tensor<FP32>{device, {16384}}, Tensor<FP32>{device, {16384}}); },
      {.timeline = true});
}

TEST_CASE("a launch and each transfer cost something before any byte moves") {
  const sim::Profile few = copy_in_pieces<4096>();
  const sim::Profile many = copy_in_pieces<128>();
  CHECK(few.launch_cycles > 1000);
  CHECK(few.timeline.front().start >= few.launch_cycles);
  CHECK(working_cycles(many) > 128 * kTransferStartup);
  CHECK(working_cycles(many) > 4 * working_cycles(few));
}

TEST_CASE("both vector cores beside a cube core take rows, unless the work mixes them") {
  const TemporaryFolder folder;
  write_file(folder / "one.json",
             R"({"format": 1, "extends": "a2a3", "constants": {"vector_cores": {"value": 24}}})");
  const auto in = tensor_of<FP32>(Device{"sim"}, {64, 64}, small_integers(4096, 1));
  const auto profile_on = [&](const std::string& name, bool mixes_rows) {
    const auto mixed = kernel("mixed", [=](In<FP32, 64, 64> a, Out<FP32, 64, 64> out) {
      const Tile sum = matmul(load<63, 64>(a, {0, 0}), load<64, 64>(a, {0, 0}));
      store(mixes_rows ? col_expand_sub(sum, col_max(sum)) : row_expand_sub(sum, row_max(sum)),
            {0, 0}, out);
    });
    const Tensor<FP32> got{Device{"sim"}, in.shape()};
    const Tensor<FP32> want{Device{"sim"}, in.shape()};
    mixed(Device{"ref"}, in, want);
    sim::Profile profile = sim::profile([&] { mixed(Device{name}, in, got); });
    CHECK(is_equal(got, want));
    return profile;
  };
  const auto vector_cycles = [](const sim::Profile& profile) {
    return std::ranges::find(profile.pipes, "V", &sim::PipeUse::name)->busy_cycles;
  };
  const sim::Profile two = profile_on("sim", false);
  const sim::Profile one = profile_on("sim:" + folder / "one.json", false);
  CHECK(two.vector_cores == 2);
  CHECK(one.vector_cores == 1);
  CHECK(vector_cycles(two) < 0.6 * vector_cycles(one));
  CHECK(two.peak_bytes(MemorySpace::Vec) < one.peak_bytes(MemorySpace::Vec) * 6 / 10);
  CHECK(profile_on("sim", true).vector_cores == 1);
}

}  // namespace
}  // namespace pto::test
