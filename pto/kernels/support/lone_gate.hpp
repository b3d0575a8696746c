// An activation with no partner to multiply, for the Python package to put in place of PyTorch's.
#pragma once

#include <pto/kernels/optional_view.hpp>
#include <pto/kernels/support/gates.hpp>

namespace pto::detail {

/// The activation of `x`; or with `vector`, that times its slope; or with a tangent of either, the
/// tangent of that product.
template <class T>
void activate(const Queue& queue, rows::Gate gate, const TensorView<T>& x,
              const kernels::OptionalView<T>& vector, const kernels::OptionalView<T>& d_x,
              const kernels::OptionalView<T>& d_vector, const TensorView<T>& out);

}  // namespace pto::detail
