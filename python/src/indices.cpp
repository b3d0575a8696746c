#include "python/src/indices.hpp"

#include <pto/kernels/support/arguments.hpp>
#include <pto/pto.hpp>

namespace pto_tile {
namespace {

using namespace pto;

constexpr Dim<"B"> B;
constexpr Dim<"T"> S;

void widen(In<INT32, B, S> narrow, Out<INT64, B, S> wide) {
  constexpr int kChunk = 256;
  for (auto [b, t] : grid(size(B), range(0, size(S), kChunk)))
    store(cast<INT64>(load<1, kChunk>(narrow, {b, t})), {b, t}, wide);
}

}  // namespace

TensorView<INT64> Indices::on(const Queue& queue) {
  if (given_.dtype == DType::INT64) return TensorView<INT64>{given_};
  widened_.emplace(queue, given_.shape);
  // No function takes a higher rank, and each refuses one before it reads anything.
  if (widened_->rank() <= 2) {
    // Never destroyed, since a daemon thread may be here while the process exits.
    static const auto& widening = *new auto(kernel("widen_indices", widen));
    widening(queue, detail::with_rank(TensorView<INT32>{given_}, 2),
             detail::with_rank(*widened_, 2));
  }
  return *widened_;
}

}  // namespace pto_tile
