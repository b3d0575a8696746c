// How the time to compile grows with a kernel's operations, and with its tiles, and what
// deriving a kernel adds to it.
#include <cstdlib>

#include <pto/pto.hpp>

#include "bench/contest.hpp"
#include "bench/kernels.hpp"
#include "examples/losses/losses.hpp"

namespace bench {
namespace {

using namespace pto;

constexpr std::int64_t kVocabulary = 50304;

using Matrix = InOut<FP32, N, V>;
using Row = Tile<1, V, FP32>;

/// Each step records about five operations.
using Step = void (*)(Row& x, const Matrix& memory, const Index& i, int number);

void arithmetic(Row& x, const Matrix& /*memory*/, const Index& /*i*/, int number) {
  x = maximum(abs(x * 0.5 + number) - 3, x);
}

void reductions(Row& x, const Matrix& /*memory*/, const Index& /*i*/, int number) {
  x = row_expand_sub(x, row_max(x)) * 0.5 + number;
}

void accesses(Row& x, const Matrix& memory, const Index& i, int number) {
  x += load<1, V>(memory, {i, number}, {.fill = 0});
  store(x * 0.5, {i, 0}, memory);
}

void narrow_chain(Row& x, const Matrix& /*memory*/, const Index& /*i*/, int /*number*/) {
  x = cast<FP32>(cast<BF16>(x) + 1 + 1 + 1);
}

void softmaxes(Row& x, const Matrix& /*memory*/, const Index& /*i*/, int /*number*/) {
  const Row e = row_expand_expdif(x, row_max(x));
  x = row_expand_div(e, row_sum(e));
}

void branches(Row& x, const Matrix& /*memory*/, const Index& i, int number) {
  when(i < number, [&] { x += 1; });
}

void loops(Row& x, const Matrix& /*memory*/, const Index& i, int number) {
  for ([[maybe_unused]] const Index trip : range(i)) x = x * 0.5 + number;
}

void checks(Row& /*x*/, const Matrix& /*memory*/, const Index& i, int number) {
  check(i * number + size(V) != -number, "row {}", i);
}

void time_first_launch(benchmark::State& state, const std::function<void()>& make_and_launch) {
  setenv("PTO_CACHE_DIR", "", 1);
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  for ([[maybe_unused]] auto round : state) make_and_launch();
}

void operations(benchmark::State& state, const Device& device, Step step, std::int64_t cols) {
  const Tensor<FP32> x{device, {1, cols}};
  const auto body = [&](Matrix memory) {
    for (const Index i : grid(size(N))) {
      Row row = load<1, V>(memory, {i, 0}, {.fill = 0});
      for (int number = 1; number <= state.range() / 5; ++number) step(row, memory, i, number);
      store(row, {i, 0}, memory);
    }
  };
  time_first_launch(state, [&] { kernel("long", body)(device, x); });
}

template <int Width>
void width(benchmark::State& state, const Device& device) {
  const Tensor<FP32> in{device, {Width, 2}}, out{device, {1}};
  const auto body = [](In<FP32, Width, 2> pairs, Out<FP32, 1> sum) {
    store(row_sum(exp(load<1, Width>(permute<1, 0>(pairs), {1, 0}))), {0}, sum);
  };
  time_first_launch(state, [&] { kernel("wide", body)(device, in, out); });
}

void written_ce_hvp(benchmark::State& state, const Device& device) {
  const Tensor<FP32> in{device, {1, kVocabulary}}, out{device, in.shape()};
  time_first_launch(state, [&] {
    kernel("hvp", user_ce_hvp<FP32, Variant::Plain>)(device, in, in, 1.0, 1.0, out);
  });
}

void derived_ce_hvp(benchmark::State& state, const Device& device) {
  const Tensor<FP32> in{device, {1, kVocabulary}}, out{device, in.shape()};
  const Tensor<INT64> labels{device, {1}};
  labels.fill(0);
  time_first_launch(state, [&] {
    losses::hvp_kernel<FP32>(losses::cross_entropy<FP32>)(device, in, in, labels, in, out);
  });
}

}  // namespace

void add_compile_benchmarks(const Device& device) {
  const auto add = [&](const std::string& name, const auto& function, const auto&... arguments) {
    return benchmark::RegisterBenchmark(("compile/" + device.name() + "/" + name).c_str(), function,
                                        device, arguments...)
        ->Iterations(1)
        ->MeasureProcessCPUTime()
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
  };
  add("width/256", width<256>);
  add("width/4096", width<4096>);
  // The most that the simulated core holds.
  add("width/16384", width<16384>);
  for (const auto& [name, step] : {std::pair{"arithmetic", &arithmetic},
                                   {"narrow_chain", &narrow_chain},
                                   {"reductions", &reductions},
                                   {"accesses", &accesses},
                                   {"branches", &branches},
                                   {"loops", &loops},
                                   {"checks", &checks}})
    add(name, operations, step, 64)->Arg(200)->Arg(2000);
  add("long_softmaxes", operations, &softmaxes, 50000)->Arg(50)->Arg(500);
  add("ce_hvp/written", written_ce_hvp);
  add("ce_hvp/derived", derived_ce_hvp);
}

}  // namespace bench
