#include "examples/ce_hvp/floor.hpp"

#include <algorithm>
#include <vector>

#include <pto/pto.hpp>

#include "examples/ce_hvp/timing.hpp"

namespace example {
namespace {

using namespace pto;

template <class T, int Width>
void add_chunks(In<T, N> a, In<T, N> b, Out<T, N> out) {
  for (Index k : grid(range(0, size(N), Width)))
    store(load<1, Width>(a, {k}) + load<1, Width>(b, {k}), {k}, out);
}

template <class T>
void add_rows(In<T, N, V> a, In<T, N, V> b, Out<T, N, V> out) {
  for (Index i : grid(size(N))) store(load<1, V>(a, {i, 0}) + load<1, V>(b, {i, 0}), {i, 0}, out);
}

}  // namespace

template <class T>
Launch make_floor(const Operands<T>& operands, std::int64_t rows) {
  const auto candidate = [&](auto body, const Dimensions& shape) -> Launch {
    const Device& device = operands.device();
    return [device, add = kernel("add", body),
            a = TensorView<T>{device, operands.logits.data(), shape},
            b = TensorView<T>{device, operands.tangent.data(), shape},
            out = TensorView<T>{device, operands.out.data(), shape}] { add(device, a, b, out); };
  };
  const Dimensions flat{rows * operands.vocab()};
  const std::vector<Launch> candidates = {
      candidate(add_chunks<T, 1024>, flat), candidate(add_chunks<T, 2048>, flat),
      candidate(add_chunks<T, 8192>, flat), candidate(add_rows<T>, {rows, operands.vocab()})};
  const std::vector<double> seconds = median_seconds(operands.device(), candidates);
  return candidates[std::ranges::min_element(seconds) - seconds.begin()];
}

template Launch make_floor(const Operands<FP64>&, std::int64_t);
template Launch make_floor(const Operands<FP32>&, std::int64_t);
template Launch make_floor(const Operands<FP16>&, std::int64_t);
template Launch make_floor(const Operands<BF16>&, std::int64_t);

}  // namespace example
