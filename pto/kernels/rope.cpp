#include <algorithm>
#include <array>
#include <cstdint>

#include <pto/kernels/rope.hpp>
#include <pto/kernels/support/arguments.hpp>
#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/variants.hpp>
#include <pto/pto.hpp>

namespace pto::kernels {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"T"> S;
constexpr Dim<"H"> H;
constexpr Dim<"pairs"> P;
constexpr Dim<"positions"> L;
/// The axis of [B, T, H, D] that holds the pairs.
constexpr int kLast = 3;

struct Features {
  bool is_backward;

  [[nodiscard]] const char* name() const { return is_backward ? "rope_backward" : "rope"; }

  friend bool operator==(const Features&, const Features&) = default;
};

template <class Real>
using Table = In<Real, L, P>;
using Positions = Optional<In<INT64, B, S>>;

/// The angles of one token.
template <class Real>
struct Rotation {
  using Half = Tile<H, P, Real>;
  Tile<1, P, Real> cosine, sine;

  Rotation(const Table<Real>& cosines, const Table<Real>& sines, const Positions& positions,
           const Index& b, const Index& t, bool is_backward) {
    Index position = t;
    when(present(positions), [&] {
      position = read(positions, {b, t});
      check((position >= 0) & (position < size(L)),
            "token {} of sequence {} has the position {}, but the tables have {} rows", t, b,
            position, size(L));
    });
    cosine = load<1, P>(cosines, {position, 0}, {.fill = 0});
    sine = load<1, P>(sines, {position, 0}, {.fill = 0});
    if (is_backward) sine = -sine;
  }

  std::array<Half, 2> operator()(const Half& first, const Half& second) const {
    return {col_expand_mul(first, cosine) - col_expand_mul(second, sine),
            col_expand_mul(second, cosine) + col_expand_mul(first, sine)};
  }
};

/// As separate tensors the halves are known not to overlap, so one pass stores both.
template <class T>
auto rotation_kernel(const Features& features) {
  using Real = accum_t<T>;
  const auto body = [features](In<T, B, S, H, P> first, In<T, B, S, H, P> second,
                               Table<Real> cosines, Table<Real> sines, Out<T, B, S, H, P> out_first,
                               Out<T, B, S, H, P> out_second, Positions positions) {
    for (auto [b, t] : grid(size(B), size(S))) {
      const Rotation<Real> rotate{cosines, sines, positions, b, t, features.is_backward};
      const auto turned = rotate(cast<Real>(load<H, P>(first, {b, t, 0, 0})),
                                 cast<Real>(load<H, P>(second, {b, t, 0, 0})));
      store(cast<T>(turned[0]), {b, t, 0, 0}, out_first);
      store(cast<T>(turned[1]), {b, t, 0, 0}, out_second);
    }
  };
  return detail::named(kernel(features.name(), body),
                       {"x", "x", "cos", "sin", "out", "out", "positions"});
}

/// Element `which` of every pair.
template <class T>
TensorView<T> half_of(const TensorView<T>& heads, int which, bool interleaved) {
  const std::int64_t pairs = heads.shape()[kLast] / 2;
  const std::int64_t start = which * (interleaved ? std::min<std::int64_t>(pairs, 1) : pairs);
  detail::Layout half = layout_of(heads.slice(kLast, start, start + pairs));
  if (interleaved) half.strides[kLast] *= 2;
  return TensorView<T>{half};
}

/// The integer that holds an interleaved pair.
template <class T>
using Word = std::conditional_t<std::same_as<T, FP32>, INT64, INT32>;

template <class T>
constexpr int kBits = 8 * detail::bytes_of(T::dtype);

// An FP32 or a BF16 is the leading bits of an FP32. An FP16 has three fewer bits of exponent.
template <class T>
Tile<H, P, FP32> decode(const Tile<H, P, Word<T>>& low_bits) {
  const auto leading = cast<INT32>(low_bits) << (32 - kBits<T>);
  if constexpr (std::same_as<T, FP16>) {
    const auto bits = (leading >> 3) & 0x8fffe000;
    return bitcast<FP32>(where((bits & 0x0f800000) == 0x0f800000, bits | 0x70000000, bits)) *
           0x1p112;
  } else {
    return bitcast<FP32>(leading);
  }
}

template <class T>
Tile<H, P, Word<T>> encode(const Tile<H, P, FP32>& value) {
  const auto rounded = cast<FP32>(cast<T>(value));
  if constexpr (std::same_as<T, FP16>) {
    const auto bits = bitcast<INT32>(rounded * 0x1p-112);
    return ((bits >> 16) & 0x8000) | ((bits >> 13) & 0x7fff);
  } else {
    return cast<Word<T>>(bitcast<INT32>(rounded) >> (32 - kBits<T>));
  }
}

/// Moves each pair as one word, which a device can do in whole vectors.
template <class T>
auto word_kernel(const Features& features) {
  const auto body = [features](In<Word<T>, B, S, H, P> x, Table<FP32> cosines, Table<FP32> sines,
                               Out<Word<T>, B, S, H, P> out, Positions positions) {
    for (auto [b, t] : grid(size(B), size(S))) {
      const Rotation<FP32> rotate{cosines, sines, positions, b, t, features.is_backward};
      const auto pairs = load<H, P>(x, {b, t, 0, 0});
      const auto turned = rotate(decode<T>(pairs), decode<T>(pairs >> kBits<T>));
      constexpr auto kLowBits = (typename Word<T>::host{1} << kBits<T>)-1;
      store((encode<T>(turned[0]) & kLowBits) | (encode<T>(turned[1]) << kBits<T>), {b, t, 0, 0},
            out);
    }
  };
  return detail::named(kernel(features.name(), body), {"x", "cos", "sin", "out", "positions"});
}

/// Nothing unless each pair is one aligned word.
template <class T>
std::optional<TensorView<Word<T>>> as_words(const TensorView<T>& heads) {
  detail::Layout words = layout_of(heads);
  if (words.strides[kLast] != 1 ||
      reinterpret_cast<std::uintptr_t>(words.data) % detail::bytes_of(Word<T>::dtype) != 0)
    return std::nullopt;
  for (int axis = 0; axis < kLast; ++axis) {
    if (words.strides[axis] % 2 != 0) return std::nullopt;
    words.strides[axis] /= 2;
  }
  words.shape[kLast] /= 2;
  words.dtype = Word<T>::dtype;
  return TensorView<Word<T>>{words};
}

void check_shapes(const char* name, const Queue& queue, const Dimensions& x, const Dimensions& cos,
                  const Dimensions& sin, const RopeOptions& options) {
  using detail::to_string;
  if ((x.size() != 3 && x.size() != 4) || x.back() % 2 != 0)
    detail::refuse(name, queue,
                   "heads must be [B, T, H, D] or [T, H, D] with an even D, not " + to_string(x));
  detail::require_shape(name, queue, "cos", cos, {cos[0], x.back() / 2});
  detail::require_shape(name, queue, "sin", sin, cos);
  const std::int64_t tokens = x[x.size() - 3];
  if (options.positions) {
    const Dimensions& given = options.positions->shape();
    const bool is_batched = x.size() == 4 && given.size() > 1;
    detail::require_shape(name, queue, "positions", given,
                          is_batched ? Dimensions{x[0], tokens} : Dimensions{tokens});
  } else if (cos[0] < tokens) {
    detail::refuse(name, queue,
                   "the tables " + to_string(cos) + " have too few rows for " +
                       std::to_string(tokens) + " tokens");
  }
}

template <class T>
void rotate(bool is_backward, const Queue& queue, const TensorView<T>& x,
            const TensorView<accum_t<T>>& cos, const TensorView<accum_t<T>>& sin,
            const TensorView<T>& out, const RopeOptions& options) {
  const Features features{is_backward};
  check_shapes(features.name(), queue, x.shape(), cos.shape(), sin.shape(), options);
  detail::require_shape(features.name(), queue, is_backward ? "grad_x" : "out", out.shape(),
                        x.shape());

  const TensorView<T> heads = detail::with_rank(x, 4);
  const TensorView<T> turned = detail::with_rank(out, 4);
  OptionalView<INT64> positions;
  if (options.positions) {
    // One list of positions has the stride 0 along B, and so serves every sequence.
    detail::Layout batched = detail::with_rank(layout_of(*options.positions), 2);
    batched.shape[0] = heads.shape()[0];
    positions.emplace(batched);
  }
  if constexpr (!std::same_as<T, FP64>) {
    const auto from = as_words(heads), to = as_words(turned);
    if (options.interleaved && from && to)
      return detail::kernel_with<word_kernel<T>>(features)(queue, *from, cos, sin, *to, positions);
  }
  const auto half = [&](const TensorView<T>& both, int which) {
    return half_of(both, which, options.interleaved);
  };
  detail::kernel_with<rotation_kernel<T>>(features)(queue, half(heads, 0), half(heads, 1), cos, sin,
                                                    half(turned, 0), half(turned, 1), positions);
}

}  // namespace

template <FloatElement T>
void rope(const Queue& queue, const TensorView<T>& x, const TensorView<accum_t<T>>& cos,
          const TensorView<accum_t<T>>& sin, const TensorView<T>& out, const RopeOptions& options) {
  rotate(/*is_backward=*/false, queue, x, cos, sin, out, options);
}

template <FloatElement T>
void rope_backward(const Queue& queue, const TensorView<T>& grad_out,
                   const TensorView<accum_t<T>>& cos, const TensorView<accum_t<T>>& sin,
                   const TensorView<T>& grad_x, const RopeOptions& options) {
  rotate(/*is_backward=*/true, queue, grad_out, cos, sin, grad_x, options);
}

PTO_FOR_FLOAT_TYPES(rope);
PTO_FOR_FLOAT_TYPES(rope_backward);

}  // namespace pto::kernels
