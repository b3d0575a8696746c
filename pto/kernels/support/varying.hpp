// Tiles that may have tangents, so that one source serves a kernel and its forward derivative.
#pragma once

#include <optional>
#include <tuple>

#include <pto/ad.hpp>

namespace pto::detail {

template <class X>
struct Varying {
  X value;
  std::optional<X> tangent = {};
};

/// `read(tensor)`, with `read(tangent)` if `varies`.
template <class Read, class Tensor, class Tangent>
auto read_varying(const Read& read, const Tensor& tensor, bool varies, const Tangent& tangent) {
  Varying<decltype(read(tensor))> tile{read(tensor)};
  if (varies) tile.tangent.emplace(read(tangent));
  return tile;
}

/// A tangent that is left out costs nothing.
template <class F, class... Xs>
auto tangent_of(const F& f, const Varying<Xs>&... tiles) {
  return std::get<1>(
      ad::jvp([&](const Xs&... x) { return f((tiles.tangent ? x : ad::constant(x))...); },
              std::tuple{tiles.value...}, std::tuple{tiles.tangent.value_or(tiles.value)...}));
}

}  // namespace pto::detail
