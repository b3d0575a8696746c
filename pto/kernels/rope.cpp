#include <pto/kernels/arguments.hpp>
#include <pto/kernels/instantiate.hpp>
#include <pto/kernels/rope.hpp>
#include <pto/kernels/variants.hpp>
#include <pto/pto.hpp>

namespace pto::kernels {
namespace {

constexpr Dim<"B"> B;
constexpr Dim<"T"> S;
constexpr Dim<"H"> H;
constexpr Dim<"D"> D;
constexpr Dim<"pairs"> P;
constexpr Dim<"positions"> L;

struct Features {
  bool is_backward;
  bool interleaved;
  bool has_positions;

  [[nodiscard]] const char* name() const { return is_backward ? "rope_backward" : "rope"; }

  friend auto operator<=>(const Features&, const Features&) = default;
};

template <class T>
auto rotation_kernel(const Features& features) {
  using Real = accum_t<T>;
  const auto body = [features](In<T, B, S, H, D> x, In<Real, L, P> cosines, In<Real, L, P> sines,
                               Out<T, B, S, H, D> out, In<INT64, B, S> positions) {
    for (auto [b, t] : grid(size(B), size(S))) {
      Index position = t;
      if (features.has_positions) {
        position = read(positions, {b, t});
        check((position >= 0) & (position < size(L)),
              "token {} of sequence {} has the position {}, but the tables have {} rows", t, b,
              position, size(L));
      }
      const auto cosine = load<1, P>(cosines, {position, 0}, {.fill = 0});
      auto sine = load<1, P>(sines, {position, 0}, {.fill = 0});
      if (features.is_backward) sine = -sine;
      const int step = features.interleaved ? 2 : 1;
      const Index partner = features.interleaved ? Index{1} : size(P);
      auto first = cast<Real>(load<H, P>(x, {b, t, 0, 0}, {.fill = 0, .col_step = step}));
      auto second = cast<Real>(load<H, P>(x, {b, t, 0, partner}, {.fill = 0, .col_step = step}));
      store(cast<T>(col_expand_mul(first, cosine) - col_expand_mul(second, sine)), {b, t, 0, 0},
            out, {.col_step = step});
      store(cast<T>(col_expand_mul(second, cosine) + col_expand_mul(first, sine)),
            {b, t, 0, partner}, out, {.col_step = step});
    }
  };
  return kernel(features.name(), body);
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
  const Features features{is_backward, options.interleaved, options.positions.has_value()};
  check_shapes(features.name(), queue, x.shape(), cos.shape(), sin.shape(), options);
  detail::require_shape(features.name(), queue, is_backward ? "grad_x" : "out", out.shape(),
                        x.shape());

  const TensorView<T> heads = detail::with_rank(x, 4);
  detail::Layout positions = detail::with_rank(
      layout_of(options.positions.value_or(detail::unused<INT64>(queue, {heads.shape()[1]}))), 2);
  // One list of positions has the stride 0 along B, and so serves every sequence.
  positions.shape[0] = heads.shape()[0];
  detail::kernel_with(features, &rotation_kernel<T>)(
      queue, heads, cos, sin, detail::with_rank(out, 4), TensorView<INT64>{positions});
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
