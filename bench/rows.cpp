// The library's row kernels beside a plain copy or add of the same bytes, and users' variants
// beside the library.
#include <algorithm>
#include <string>

#include <pto/kernels.hpp>
#include <pto/testing.hpp>

#include "bench/contest.hpp"
#include "bench/kernels.hpp"

namespace bench {
namespace {

struct Problem {
  std::int64_t rows;
  std::int64_t width;

  [[nodiscard]] std::int64_t elements() const { return rows * width; }
};

template <class T>
std::string name_of(const std::string& work, const Device& device, const Problem& problem) {
  return work + "/" + device.name() + "/" + (std::is_same_v<T, FP32> ? "FP32" : "BF16") + "/" +
         std::to_string(problem.rows) + "x" + std::to_string(problem.width);
}

template <class T>
TensorView<T> flat(const TensorView<T>& dense) {
  return {dense.device(), dense.data(), {dense.size()}};
}

/// Repeats one random block, since drawing gigabytes on the host takes longer than the benchmark.
template <class T>
Tensor<T> random_rows(const Device& device, const Problem& problem, std::uint64_t seed) {
  static const auto copier = kernel("copy", copy<T>);
  Tensor<T> rows{device, {problem.rows, problem.width}};
  const Tensor<T> block =
      testing::randn<T>(device, {std::min<std::int64_t>(problem.elements(), 1 << 22)}, seed);
  for (std::int64_t start = 0; start < rows.size(); start += block.size()) {
    const std::int64_t count = std::min(block.size(), rows.size() - start);
    copier(device, block.slice(0, 0, count), flat(rows).slice(0, start, start + count));
  }
  return rows;
}

template <class T>
struct CeHvpOperands {
  Device device;
  Tensor<T> logits, tangent, out;
  Tensor<INT64> labels;

  CeHvpOperands(const Device& where, const Problem& problem)
      : device(where),
        logits(random_rows<T>(device, problem, 1)),
        tangent(random_rows<T>(device, problem, 2)),
        out(device, logits.shape()),
        labels(testing::randint<INT64>(device, {problem.rows}, 0, problem.width)) {}

  [[nodiscard]] std::int64_t bytes() const {
    return 3 * logits.size() * std::int64_t{sizeof(typename T::storage)};
  }
  [[nodiscard]] Contender library() const {
    return {"library", [this] { kernels::ce_hvp(device, logits, tangent, labels, out); }};
  }
};

template <class T>
void add_ce_hvp(const Device& device, Problem problem) {
  add_contest(name_of<T>("ce_hvp", device, problem), [=](benchmark::State& state) {
    const CeHvpOperands<T> on{device, problem};
    const auto floor = kernel("add", add_arrays<T>);
    run_contest(state, device, on.bytes(), {on.library(), {"floor", [&] {
                                                             floor(device, flat(on.logits),
                                                                   flat(on.tangent), flat(on.out));
                                                           }}});
  });
}

template <class T, Variant Which>
void add_variant(const std::string& name, const Device& device, Problem problem) {
  add_contest(name_of<T>("variant/" + name, device, problem), [=](benchmark::State& state) {
    const CeHvpOperands<T> on{device, problem};
    const auto own = kernel(name, user_ce_hvp<T, Which>);
    const double scale = 1.0 / static_cast<double>(problem.rows);
    run_contest(
        state, device, on.bytes(),
        {{name, [&] { own(device, on.logits, on.tangent, 2.5, scale, on.out); }}, on.library()});
  });
}

template <class T>
void add_variants(const Device& device, Problem problem) {
  add_variant<T, Variant::Plain>("plain", device, problem);
  add_variant<T, Variant::Temperature>("temperature", device, problem);
  add_variant<T, Variant::LateTemperature>("late_temperature", device, problem);
  add_variant<T, Variant::Clamp>("clamp", device, problem);
  add_variant<T, Variant::Reordered>("reordered", device, problem);
}

template <class T>
void add_softmax(const Device& device, std::int64_t bytes, std::int64_t width) {
  const Problem problem{bytes / 2 / std::int64_t{sizeof(typename T::storage)} / width, width};
  add_contest(name_of<T>("softmax", device, problem), [=](benchmark::State& state) {
    const Tensor<T> x = random_rows<T>(device, problem, 1);
    const Tensor<T> out{device, x.shape()};
    const auto floor = kernel("copy", copy<T>);
    run_contest(state, device, 2 * x.size() * std::int64_t{sizeof(typename T::storage)},
                {{"softmax", [&] { kernels::softmax(device, x, out); }},
                 {"floor", [&] { floor(device, flat(x), flat(out)); }}});
  });
}

}  // namespace

void add_row_benchmarks(const Device& device) {
  if (device.uses_host_memory()) {
    for (const std::int64_t width : {50304, 50257}) add_ce_hvp<FP32>(device, {1024, width});
    add_variants<FP32>(device, {1024, 50304});
    for (const std::int64_t width : {64, 256, 1024, 4096, 16384, 50304})
      add_softmax<FP32>(device, 1 << 28, width);
    return;
  }
  for (const Problem problem : {Problem{16384, 50304}, {16384, 50257}, {8192, 128256}})
    add_ce_hvp<FP32>(device, problem);
  add_ce_hvp<BF16>(device, {16384, 50304});
  add_variants<FP32>(device, {16384, 50304});
  add_variants<BF16>(device, {16384, 50304});
  for (std::int64_t width = 256; width <= 262144; width *= 2) {
    add_softmax<FP32>(device, std::int64_t{1} << 32, width);
    add_softmax<BF16>(device, std::int64_t{1} << 32, width);
  }
}

}  // namespace bench
