// Moving tiles and single elements between tensors and a kernel. Nothing here ever touches memory
// outside a tensor.
#pragma once

#include <cstddef>
#include <optional>

#include <pto/lang/make.hpp>
#include <pto/lang/parameters.hpp>

namespace pto {
namespace detail {

struct OptionalIndex {
  std::optional<ValueId> id;

  OptionalIndex() = default;
  template <Operand X>
  OptionalIndex(const X& value, Here here = Here::current()) : id(IndexOperand{value, here}.id) {}
};

template <DType Wanted>
struct OptionalFill {
  std::optional<ValueId> id;

  OptionalFill() = default;
  template <Padding X>
  OptionalFill(const X& value, Here here = Here::current())
      : id(padding_of<"the fill of load", Wanted>(value, {"load", here})) {}
};

template <Name Operation, class P, std::size_t N>
std::array<ValueId, N> offsets_into(const IndexOperand (&offsets)[N]) {
  if constexpr (N != P::type.rank) {
    [[maybe_unused]] ShapeError<Message{} + Operation.view() + ": " + std::int64_t{N} +
                                " offsets for a tensor of rank " + P::type.rank +
                                "; give one per dimension"> error;
  }
  std::array<ValueId, N> ids;
  for (std::size_t axis = 0; axis < N; ++axis) ids[axis] = offsets[axis].id;
  return ids;
}

template <Name Operation, class P, Form Moved>
constexpr void require_span() {
  if constexpr (P::type.rank == 1 && Moved.rows != 1 && Moved.cols != 1) {
    [[maybe_unused]] ShapeError<Message{} + Operation.view() +
                                ": a rank-1 tensor takes [1, C] or [R, 1], not " + Moved> error;
  }
}

template <Name Operation, class P>
constexpr void require_writable() {
  if constexpr (P::type.role == Role::In) {
    [[maybe_unused]] TypeError<Message{} + Operation.view() +
                               ": an In tensor cannot be written; declare it Out or InOut"> error;
  }
}

}  // namespace detail

template <class T>
struct LoadOptions {
  detail::OptionalIndex valid_rows = {};
  detail::OptionalIndex valid_cols = {};
  /// Stands in for every element that is not loaded; the tile is then valid everywhere.
  detail::OptionalFill<T::dtype> fill = {};
  /// The buffer to load into. Left out, the compiler chooses by how the tile is used.
  std::optional<MemorySpace> memory = {};
  /// A step of 2 takes every other row or column, from the offset on, and -1 goes backwards.
  std::int64_t row_step = 1;
  std::int64_t col_step = 1;
};

struct StoreOptions {
  detail::OptionalIndex valid_rows = {};
  detail::OptionalIndex valid_cols = {};
  std::int64_t row_step = 1;
  std::int64_t col_step = 1;
};

namespace detail {

template <class Options>
TileLimits limits_of(const Options& options) {
  return {options.valid_rows.id, options.valid_cols.id, options.row_step, options.col_step};
}

}  // namespace detail

/// The R x C tile at `offsets`, spanning the last two dimensions. Whatever lies past the tensor
/// is outside the valid region.
template <Extent R, Extent C, detail::TensorOperand P, std::size_t N>
Tile<R, C, element_t<P>> load(const P& tensor, const detail::IndexOperand (&offsets)[N],
                              const LoadOptions<element_t<P>>& options = {},
                              detail::Here here = detail::Here::current()) {
  const detail::Site site{"load", here};
  detail::require_span<"load", P, Tile<R, C, element_t<P>>::form>();
  detail::ValueId tile =
      detail::record::load(tensor.id, detail::offsets_into<"load", P>(offsets), R, C,
                           detail::limits_of(options), options.fill.id, site);
  if (options.memory) tile = detail::record::place(detail::Op::Place, tile, *options.memory, site);
  return {tile, site};
}

namespace detail {

template <Name Operation, class X, class P, std::size_t N>
void store_tile(Update update, const X& tile, const IndexOperand (&offsets)[N], const P& tensor,
                const StoreOptions& options, const Site& site) {
  require_writable<Operation, P>();
  require_element<Operation, P::type.dtype, X::form>();
  require_span<Operation, P, X::form>();
  record::store(update, tile_of<Operation>(tile, site), tensor.id,
                offsets_into<Operation, P>(offsets), limits_of(options), site);
}

}  // namespace detail

/// Writes where the valid region, the limits in `options` and the tensor overlap.
template <detail::Traced X, detail::TensorOperand P, std::size_t N>
void store(const X& tile, const detail::IndexOperand (&offsets)[N], const P& tensor,
           const StoreOptions& options = {}, detail::Here here = detail::Here::current()) {
  detail::store_tile<"store">({}, tile, offsets, tensor, options, {"store", here});
}

/// One element. The launch fails if it lies outside the tensor.
template <detail::TensorOperand P, std::size_t N>
Scalar<element_t<P>> read(const P& tensor, const detail::IndexOperand (&offsets)[N],
                          detail::Here here = detail::Here::current()) {
  const detail::Site site{"read", here};
  return {detail::record::read(tensor.id, detail::offsets_into<"read", P>(offsets), {}, site),
          site};
}

/// One element, or `fallback` outside the tensor.
template <detail::TensorOperand P, std::size_t N, detail::Operand X>
Scalar<element_t<P>> read(const P& tensor, const detail::IndexOperand (&offsets)[N],
                          const X& fallback, detail::Here here = detail::Here::current()) {
  const detail::Site site{"read", here};
  return {detail::record::read(tensor.id, detail::offsets_into<"read", P>(offsets),
                               detail::scalar_of<"read", P::type.dtype>(fallback, site), site),
          site};
}

/// Writes one element. The launch fails if it lies outside the tensor.
template <detail::Operand X, detail::TensorOperand P, std::size_t N>
void write(const X& scalar, const detail::IndexOperand (&offsets)[N], const P& tensor,
           detail::Here here = detail::Here::current()) {
  const detail::Site site{"write", here};
  detail::require_writable<"write", P>();
  detail::record::write(detail::scalar_of<"write", P::type.dtype>(scalar, site), tensor.id,
                        detail::offsets_into<"write", P>(offsets), site);
}

}  // namespace pto
