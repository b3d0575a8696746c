// What the contests run on: a device, its tensors, and a way to time kernels in turn.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <pto/pto.hpp>

namespace advice {

using namespace pto;
using Int = std::int64_t;

inline constexpr Dim<"B"> B;
inline constexpr Dim<"C"> C;
inline constexpr Dim<"G"> G;
inline constexpr Dim<"K"> K;
inline constexpr Dim<"M"> M;
inline constexpr Dim<"N"> N;
inline constexpr Dim<"T"> T;
inline constexpr Dim<"V"> V;
inline constexpr FixedDim<"Rows"> kRows;
inline constexpr FixedDim<"Cols"> kCols;
inline constexpr FixedDim<"Depth"> kDepth;

struct Contender {
  std::string name;
  std::function<void()> launch;
  std::function<std::string()> explain = {};
};
/// Each contender is compared with the first.
using Contest = std::vector<Contender>;

/// What stands for a contender's 15 turns on a CPU, where other programs may take some of the time.
/// On a GPU it is always the median of 7.
enum class CpuTime : bool { best_elapsed, median_used };

struct Rig {
  Device device;
  std::string only;  ///< Whatever lacks this in its name is left out.
  bool explains = false;

  /// Calls `verify`, which throws if a result is wrong.
  void check(const std::string& name, const std::function<void()>& verify) const;
  /// Times the contenders that `make` gives, and prints a line for each.
  void time(const std::string& name, const std::function<Contest()>& make,
            CpuTime cpu_time = CpuTime::best_elapsed) const;

  [[nodiscard]] bool is_gpu() const { return !device.uses_host_memory(); }
  [[nodiscard]] Int pick(Int on_gpu, Int on_cpu) const { return is_gpu() ? on_gpu : on_cpu; }

  template <class E>
  [[nodiscard]] TensorView<E> blank(const Dimensions& shape) const {
    return Tensor<E>{device, shape}.view();
  }

  /// Drawn on the device, since `testing::randn` would take far longer than the contests.
  template <class E>
  [[nodiscard]] TensorView<E> randn(const Dimensions& shape, double scale = 1) const {
    static const auto draw = kernel("draw", [](Out<E, N> out, Index seed, Scalar<FP32> by) {
      for (Index i : grid(range(0, size(N), 4096)))
        store(cast<E>(random_normal<1, 4096>(seed, i) * by), {i}, out);
    });
    static int seed = 0;
    const TensorView<E> tensor = blank<E>(shape);
    draw(device, tensor.reshape({-1}), ++seed, scale);
    return tensor;
  }

  [[nodiscard]] Contender run(const std::string& name, const auto& k,
                              const auto&... arguments) const {
    return {name, [=, this] { k(device, arguments...); },
            [=, this] { return k.explain(device, arguments...); }};
  }

  /// Reads half of `bytes`, and writes the other half.
  [[nodiscard]] Contender copy_of(Int bytes) const;
};

void time_cases(const Rig& rig);
void time_row_advice(const Rig& rig);
void time_product_advice(const Rig& rig);
void time_first_attempts(const Rig& rig);

}  // namespace advice
