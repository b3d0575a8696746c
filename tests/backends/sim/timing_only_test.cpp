// A timing-only profile is the full one, though it computes only what timing depends on.
#include <pto/kernels.hpp>

#include "tests/backends/sim/kernels.hpp"
#include "tests/support/headline.hpp"

namespace pto::test {
namespace {

Device simulator() { return Device{"sim"}; }

template <class T = FP32>
Tensor<T> blank(const Dimensions& shape) {
  return {simulator(), shape};
}

template <class T = FP32>
Tensor<T> noise(const Dimensions& shape, unsigned seed, double deviation = 1) {
  return tensor_of<T>(simulator(), shape, normal(detail::element_count(shape), seed, deviation));
}

/// `launches` makes its own outputs, so that it finds none already computed.
sim::Profile check_same_profile(const std::function<void()>& launches) {
  const sim::Profile quick = sim::profile(launches, {.timeline = true, .timing_only = true});
  sim::Profile full = sim::profile(launches, {.timeline = true});
  CHECK(quick.cycles == full.cycles);
  CHECK(quick.summary() == full.summary());
  CHECK(std::ranges::equal(quick.timeline, full.timeline, {}, &sim::Event::start,
                           &sim::Event::start));
  return full;
}

TEST_CASE("a timing-only profile of the library's kernels is the full one") {
  const Device device = simulator();
  const auto x = noise({5, 9000}, 1);
  const auto u = noise({5, 9000}, 2);
  const Tensor<INT64> labels{device, {5}, {3, -100, 8999, 0, -100}};
  check_same_profile([&] { kernels::softmax(device, x, blank(x.shape())); });
  check_same_profile([&] { kernels::ce_hvp(device, x, u, labels, blank(x.shape())); });
  check_same_profile(
      [&] { kernels::matmul(device, noise({70, 130}, 1), noise({130, 90}, 2), blank({70, 90})); });
  check_same_profile(
      [&] { kernel("mixed", mixed_products)(device, noise({32, 32}, 1), blank({32, 32})); });
}

TEST_CASE("a timing-only profile computes no result, and still makes every check") {
  const Device device = simulator();
  const auto in = filled<FP32>(device, {128, 64}, 0);
  const auto out = filled<FP32>(device, {128, 64}, 7);
  sim::profile([&] { kernel("add", add_in_steps)(device, in, in, out); }, {.timing_only = true});
  CHECK(is_equal(out, 7));

  const auto pick = kernel("pick", [](In<FP32, 128, 64> x, In<INT32, 128> at, Out<FP32, 128> y) {
    store(row_gather(load<128, 64>(x, {0, 0}), load<128, 1>(at, {0})), {0}, y);
  });
  const auto stray = [&] { pick(device, in, filled<INT32>(device, {128}, 64), blank({128})); };
  CHECK(throws([&] { sim::profile(stray, {.timing_only = true}); }, {"index 64", "outside"}));
}

TEST_CASE("a timing-only profile follows branches and loops that depend on tiles") {
  const auto repeat = kernel("repeat", [](In<FP32, N, 64> x, Out<FP32, N, 64> out) {
    for (const Index i : grid(size(N))) {
      Tile<1, 64, FP32> row = load<1, 64>(x, {i, 0});
      const Index trips = cast<INT64>(item(row_max(abs(row))) * 10);
      for ([[maybe_unused]] const Index trip : range(trips)) row = tanh(row);
      when(item(row_sum(row)) > 0, [&] { store(row, {i, 0}, out); });
    }
  });
  const auto cycles = [&](double deviation) {
    return check_same_profile(
               [&] { repeat(simulator(), noise({6, 64}, 1, deviation), blank({6, 64})); })
        .cycles;
  };
  CHECK(cycles(1) < cycles(2));

  // An infinite tangent makes the CE HVP take its sum again.
  const auto hvp_with = [&](double tangent) {
    return check_same_profile([&] {
      kernel("ce_hvp", headline_ce_hvp)(simulator(), noise({1, 9000}, 1),
                                        filled<FP32>(simulator(), {1, 9000}, tangent), 1,
                                        blank({1, 9000}));
    });
  };
  CHECK(hvp_with(INFINITY).cycles > hvp_with(1).cycles);
}

TEST_CASE("a timing-only profile follows addresses that depend on tiles") {
  const auto fetch = kernel("fetch", [](In<FP32, 16, 64> scores, In<FP32, 64, 256> table,
                                        Out<FP32, 16, 256> rows, InOut<FP32, 64, 256> placed) {
    const auto best = row_argmax(load<16, 64>(scores, {0, 0}));
    const auto found = gather_rows<256>(table, best);
    store(found, {0, 0}, rows);
    atomic_add(slice<1, 256>(found, {0, 0}), {cast<INT64>(read(best, {3, 0})), 0}, placed);
  });
  const auto fetch_by = [&](const Tensor<FP32>& scores) {
    return check_same_profile(
        [&] { fetch(simulator(), scores, blank({64, 256}), blank({16, 256}), blank({64, 256})); });
  };
  // Equal scores fetch the same row each time.
  CHECK(fetch_by(noise({16, 64}, 1)).ddr_bytes > fetch_by(blank({16, 64})).ddr_bytes);
}

void count_up(In<INT32, 8> in, Out<INT32, 8> out) { store(load<1, 8>(in, {0}) + 5, {0}, out); }

void run_for(In<INT32, 8> counts, Out<FP32, 64, 8> out) {
  for (const Index i : range(cast<INT64>(read(counts, {0}))))
    store(zeros<1, 8, FP32>(), {i, 0}, out);
}

TEST_CASE("a launch that was put off is computed once a later one, or the host, needs it") {
  const Device device = simulator();
  const auto up = kernel("count_up", count_up);
  const auto run = kernel("run_for", run_for);
  const auto unneeded = filled<INT32>(device, {8}, 1);
  const auto chain = [&] {
    const auto counts = blank<INT32>({8});
    {
      const auto gone = blank<INT32>({8});
      up(device, blank<INT32>({8}), gone);
      up(device, gone, counts);
    }
    up(device, blank<INT32>({8}), unneeded);
    up(device, counts, counts);
    run(device, counts, blank({64, 8}));
  };
  CHECK(sim::profile(chain, {.timing_only = true}).bytes_moved("Vec", "DDR") == (4 + 15) * 32);
  CHECK(is_equal(unneeded, 1));
  check_same_profile(chain);

  check_same_profile([&] {
    const auto in = blank<INT32>({8});
    const auto counts = blank<INT32>({8});
    up(device, in, counts);
    in.fill(20);
    run(device, counts, blank({64, 8}));
    up(device, in, counts);
    CHECK(counts.slice(0, 0, 1).to_vector() == std::vector{25});
  });
}

TEST_CASE("a launch that was put off is due when another device reads its memory") {
  const Device device = simulator();
  const Device other{"ref"};
  const auto up = kernel("count_up", count_up);
  check_same_profile([&] {
    const auto in = blank<INT32>({8});
    const auto counts = blank<INT32>({8});
    in.fill(20);
    up(device, in, counts);
    CHECK(is_equal(Tensor<INT32>{other, counts}, 25));
  });
  const Tensor<INT32> elsewhere{other, {8}};
  const auto reads = [&] {
    up(device, blank<INT32>({8}), elsewhere);
    return elsewhere.to_vector();
  };
  CHECK(throws([&] { sim::profile(reads, {.timing_only = true}); }, {"put off this launch"}));
}

TEST_CASE("a launch that was put off is not computed in memory that may be gone") {
  const Device device = simulator();
  const Tensor<INT32> counts{Device{"ref"}, {8}};
  const auto launches = [&] {
    kernel("count_up", count_up)(device, blank<INT32>({8}), counts);
    kernel("run_for", run_for)(device, counts, blank({64, 8}));
  };
  CHECK(throws([&] { sim::profile(launches, {.timing_only = true}); },
               {"count_up", "may be gone", "simulated device"}));
}

TEST_CASE("a timing-only profile follows a counter that cores share, and a kernel's stages") {
  const auto queue = kernel("queue", [](InOut<INT32, 1> next, Out<FP32, 64, 8> out) {
    for ([[maybe_unused]] const Index worker : grid(4))
      for (const Index i : range(cast<INT64>(atomic_fetch_add(3, {0}, next))))
        store(zeros<1, 8, FP32>(), {i, 0}, out);
  });
  check_same_profile([&] { queue(simulator(), blank<INT32>({1}), blank({64, 8})); });

  const auto total = kernel("total", [](In<FP32, N, 64> x, Out<FP32, 64> out) {
    for (const Index i : grid(size(N))) grid_sum(load<1, 64>(x, {i, 0}), {0}, out);
  });
  for (const char* home : {"sim", "ref"})
    check_same_profile([&] {
      total(simulator(), Tensor<FP32>{Device{home}, {400, 64}}, Tensor<FP32>{Device{home}, {64}});
    });
}

}  // namespace
}  // namespace pto::test
