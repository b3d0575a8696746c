// The gallery's kernels, for gallery.py. Each takes the kernel's own arguments, in their order.
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "bench/bridge.hpp"
#include "examples/gallery/elementwise.hpp"
#include "examples/gallery/movement.hpp"
#include "examples/gallery/recurrences.hpp"
#include "examples/gallery/rows.hpp"
#include "examples/gallery/selection.hpp"
#include "examples/gallery/totals.hpp"

using namespace pto;
using bench::Array;

namespace {

template <class Parameter>
auto argument_for(const void* address) {
  if constexpr (std::is_same_v<Parameter, Index>)
    return *static_cast<const std::int64_t*>(address);
  else if constexpr (std::is_same_v<Parameter, Scalar<FP32>>)
    return *static_cast<const double*>(address);
  else
    return static_cast<const Array*>(address)->as<element_t<Parameter>>();
}

/// The first argument is a tensor, and names the device.
template <class... Parameters>
const char* launch(const Kernel<Parameters...>& kernel, const void* const* arguments) {
  const auto& first = *static_cast<const Array*>(arguments[0]);
  return bench::error_of([&] {
    [&]<std::size_t... K>(std::index_sequence<K...>) {
      kernel(first.device(), argument_for<Parameters>(arguments[K])...);
    }(std::index_sequence_for<Parameters...>{});
  });
}

}  // namespace

#define GALLERY_AS(name, kernel)                                               \
  extern "C" const char* bridge_gallery_##name(const void* const* arguments) { \
    return launch(gallery::kernel, arguments);                                 \
  }
#define GALLERY(name) GALLERY_AS(name, name)

GALLERY(adamw)
GALLERY(bias_gradient)
GALLERY(chunked_rms_norm)
GALLERY(cumsum)
GALLERY(distillation_loss)
GALLERY(dropout)
GALLERY(embedding)
GALLERY(embedding_gradient)
GALLERY(jagged_softmax)
GALLERY(middle_argmax)
GALLERY(qk_norm_rope)
GALLERY(quantise)
GALLERY(rms_norm_backward)
GALLERY(route)
GALLERY(row_recurrence)
GALLERY(selective_scan)
GALLERY(sort_rows)
GALLERY(stencil_2d)
GALLERY(sum_of_squares)
GALLERY(time_recurrence)
GALLERY(top_p)
GALLERY(transpose_matrix)
GALLERY_AS(stencil_1d_bf16, stencil_1d<BF16>)
GALLERY_AS(stencil_1d_fp32, stencil_1d<FP32>)
GALLERY_AS(top_1, top_k<1>)
GALLERY_AS(top_8, top_k<8>)
GALLERY_AS(top_50, top_k<50>)
GALLERY_AS(top_1024, top_k<1024>)
