// Updates of a tensor in which the grid's iterations meet on an element.
#pragma once

#include <pto/lang/memory.hpp>

namespace pto {
namespace detail {

template <Name Operation, class P>
constexpr void require_atomic_target() {
  if constexpr (P::type.role == Role::Out) {
    [[maybe_unused]] TypeError<Message{} + Operation.view() +
                               " reads what it updates; declare the tensor InOut"> error;
  }
  require_accepted<Operation, Op::Add, P::type.dtype>();
}

template <Name Operation, Op Code, class X, class P, std::size_t N>
void reduce_over_grid(const X& tile, const IndexOperand (&offsets)[N], const P& tensor,
                      const Site& site) {
  using Total = accum_t<element_t<P>>;
  require_writable<Operation, P>();
  require_accepted<Operation, Op::Add, P::type.dtype>();
  if constexpr (X::form.dtype != Total::dtype) require_element<Operation, P::type.dtype, X::form>();
  require_span<Operation, P, X::form>();
  record::store({Op::GridReduce, Code},
                record::elementwise(Op::Cast, Total::dtype, {tile.record(site)}, site), tensor.id,
                offsets_into<Operation, P>(offsets), {}, site);
}

template <Name Operation, Op Code, class X, class P, std::size_t N>
  requires(!Traced<X>)
void reduce_over_grid(const X& number, const IndexOperand (&offsets)[N], const P& tensor,
                      const Site& site) {
  using Total = accum_t<element_t<P>>;
  reduce_over_grid<Operation, Code>(
      Scalar<Total>{scalar_of<Operation, Total::dtype>(number, site), site}, offsets, tensor, site);
}

}  // namespace detail

// Like `store`, but each combines with what is there, in any order.
#define PTO_ATOMIC(name, code)                                                                   \
  template <detail::Traced X, detail::TensorOperand P, std::size_t N>                            \
  void name(const X& tile, const detail::IndexOperand(&offsets)[N], const P& tensor,             \
            const StoreOptions& options = {}, detail::Here here = detail::Here::current()) {     \
    detail::require_atomic_target<#name, P>();                                                   \
    detail::store_tile<#name>({detail::Op::AtomicTile, detail::Op::code}, tile, offsets, tensor, \
                              options, {#name, here});                                           \
  }
PTO_ATOMIC(atomic_add, Add)
PTO_ATOMIC(atomic_max, Max)
PTO_ATOMIC(atomic_min, Min)
#undef PTO_ATOMIC

/// Adds to one element, and gives what it held before. The launch fails outside the tensor.
template <detail::Operand X, detail::TensorOperand P, std::size_t N>
Scalar<element_t<P>> atomic_fetch_add(const X& scalar, const detail::IndexOperand (&offsets)[N],
                                      const P& tensor,
                                      detail::Here here = detail::Here::current()) {
  const detail::Site site{"atomic_fetch_add", here};
  detail::require_writable<"atomic_fetch_add", P>();
  detail::require_atomic_target<"atomic_fetch_add", P>();
  return {detail::record::fetch_add(
              detail::scalar_of<"atomic_fetch_add", P::type.dtype>(scalar, site), tensor.id,
              detail::offsets_into<"atomic_fetch_add", P>(offsets), site),
          site};
}

// Each overwrites the place of a tile or scalar with the total of all that the launch gives it, in
// a fixed order. That has the tensor's type or its `accum_t`, and the total is rounded once.
#define PTO_GRID_REDUCTION(name, code)                                                       \
  template <detail::Operand X, detail::TensorOperand P, std::size_t N>                       \
  void name(const X& tile, const detail::IndexOperand(&offsets)[N], const P& tensor,         \
            detail::Here here = detail::Here::current()) {                                   \
    detail::reduce_over_grid<#name, detail::Op::code>(tile, offsets, tensor, {#name, here}); \
  }
PTO_GRID_REDUCTION(grid_sum, Add)
PTO_GRID_REDUCTION(grid_max, Max)
PTO_GRID_REDUCTION(grid_min, Min)
#undef PTO_GRID_REDUCTION

}  // namespace pto
