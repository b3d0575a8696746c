// Tiles made from their own positions: sequences, triangles and random bits. All are valid
// everywhere.
#pragma once

#include <pto/lang/composites.hpp>
#include <pto/lang/elementwise.hpp>
#include <pto/lang/make.hpp>

namespace pto {

struct SequenceOptions {
  bool descending = false;
};

struct TriangleOptions {
  bool upper = false;
};

struct RandomOptions {
  int rounds = 10;  ///< 7 or 10.
};

/// The row that counts from `start`.
template <Extent C, Element T = INT32, detail::Operand S>
Tile<1, C, T> ci(const S& start, const SequenceOptions& options = {},
                 detail::Here here = detail::Here::current()) {
  const detail::Site site{"ci", here};
  detail::require_accepted<"ci", detail::Op::Add, T::dtype>();
  const detail::ValueId first = detail::scalar_of<"ci", T::dtype>(start, site);
  const detail::ValueId distance = detail::record::elementwise(
      detail::Op::Cast, T::dtype, {detail::record::iota(detail::Axis::Cols, 1, C, site)}, site);
  return {detail::record::elementwise(options.descending ? detail::Op::Sub : detail::Op::Add,
                                      T::dtype, {first, distance}, site),
          site};
}

/// One where column <= row + `diagonal`, or with `upper` where column >= row + `diagonal`; else
/// zero.
template <Extent R, Extent C, Element T = INT32>
Tile<R, C, T> tri(detail::IndexOperand diagonal = 0, const TriangleOptions& options = {},
                  detail::Here here = detail::Here::current()) {
  const detail::Site site{"tri", here};
  const detail::ValueId above =
      sub(col_index<R, C>(here), row_index<R, C>(here), here).record(site);
  const detail::ValueId mask = detail::record::elementwise(
      options.upper ? detail::Op::Ge : detail::Op::Le, DType::INT32, {above, diagonal.id}, site);
  return {detail::record::elementwise(detail::Op::Cast, T::dtype, {mask}, site), site};
}

/// Random bits, the same on every device. Element n in row-major order is word n % 4 of Philox 4x32
/// on the counter plus n / 4. Each argument gives its low 32 bits, and `counter0` is the lowest.
template <Extent R, Extent C>
Tile<R, C, INT32> random(detail::IndexOperand key0, detail::IndexOperand key1,
                         detail::IndexOperand counter0, detail::IndexOperand counter1,
                         detail::IndexOperand counter2, detail::IndexOperand counter3,
                         const RandomOptions& options = {},
                         detail::Here here = detail::Here::current()) {
  const detail::Site site{"random", here};
  return {detail::compose::random({key0.id, key1.id},
                                  {counter0.id, counter1.id, counter2.id, counter3.id}, R, C,
                                  options.rounds, site),
          site};
}

// Random floats: uniform in [0, 1), or normal with mean 0 and variance 1. Under one `seed`, tiles
// with different `stream`s, such as the numbers of their rows, are independent.
#define PTO_RANDOM_FLOATS(name, distribution)                                                    \
  template <Extent R, Extent C>                                                                  \
  Tile<R, C, FP32> name(detail::IndexOperand seed, detail::IndexOperand stream,                  \
                        const RandomOptions& options = {},                                       \
                        detail::Here here = detail::Here::current()) {                           \
    const detail::Site site{#name, here};                                                        \
    return {detail::compose::random_floats(detail::compose::Distribution::distribution, seed.id, \
                                           stream.id, R, C, options.rounds, site),               \
            site};                                                                               \
  }
PTO_RANDOM_FLOATS(random_uniform, Uniform)
PTO_RANDOM_FLOATS(random_normal, Normal)
#undef PTO_RANDOM_FLOATS

}  // namespace pto
