// The floors, and the CE HVP as users might write it themselves.
#pragma once

#include <pto/pto.hpp>

namespace bench {

using namespace pto;

inline constexpr Dim<"N"> N;
inline constexpr Dim<"V"> V;
inline constexpr int kFloorTile = 4096;

template <class T>
void copy(In<T, N> a, Out<T, N> out) {
  for (Index i : grid(range(0, size(N), kFloorTile))) store(load<1, kFloorTile>(a, {i}), {i}, out);
}

template <class T>
void add_arrays(In<T, N> a, In<T, N> b, Out<T, N> out) {
  for (Index i : grid(range(0, size(N), kFloorTile)))
    store(load<1, kFloorTile>(a, {i}) + load<1, kFloorTile>(b, {i}), {i}, out);
}

enum class Variant : std::uint8_t { Plain, Temperature, LateTemperature, Clamp, Reordered };

template <class T, Variant Which>
void user_ce_hvp(In<T, N, V> logits, In<T, N, V> tangent, Scalar<FP32> setting, Scalar<FP32> scale,
                 Out<T, N, V> out) {
  for (Index i : grid(size(N))) {
    Tile<1, V, FP32> x = cast<FP32>(load<1, V>(logits, {i, 0}));
    Tile<1, V, FP32> u = cast<FP32>(load<1, V>(tangent, {i, 0}));
    if constexpr (Which == Variant::Temperature) x = x / setting;
    if constexpr (Which == Variant::Clamp) x = minimum(maximum(x, -setting), setting);
    Tile<1, V, FP32> difference = row_expand_sub(x, row_max(x));
    if constexpr (Which == Variant::LateTemperature) difference = difference / setting;
    auto e = exp(difference);
    if constexpr (Which == Variant::Reordered) {
      auto p = row_expand_mul(e, recip(row_sum(e)));
      auto weighted = u * p;
      store(cast<T>(scale * (weighted - row_expand_mul(p, row_sum(weighted)))), {i, 0}, out);
    } else {
      auto p = row_expand_div(e, row_sum(e));
      store(cast<T>(p * row_expand_sub(u, row_sum(p * u)) * scale), {i, 0}, out);
    }
  }
}

}  // namespace bench
