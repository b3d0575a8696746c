// The gallery's kernels, for gallery.py. Each takes the kernel's own arguments, in their order.
#include "bench/bridge_kernel.hpp"
#include "examples/gallery/elementwise.hpp"
#include "examples/gallery/movement.hpp"
#include "examples/gallery/products.hpp"
#include "examples/gallery/recurrences.hpp"
#include "examples/gallery/rows.hpp"
#include "examples/gallery/selection.hpp"
#include "examples/gallery/totals.hpp"

using namespace pto;

#define GALLERY_AS(name, kernel)                                                \
  extern "C" const char* bridge_gallery_##name(bench::Addresses arguments) {    \
    return bench::error_of([&] { bench::launch(gallery::kernel, arguments); }); \
  }
#define GALLERY(name) GALLERY_AS(name, name)

GALLERY(adamw)
GALLERY(bias_gradient)
GALLERY(block_scaled_product)
GALLERY(chunked_rms_norm)
GALLERY(cumsum)
GALLERY(distillation_loss)
GALLERY(dropout)
GALLERY(embedding)
GALLERY(embedding_gradient)
GALLERY(grouped_product)
GALLERY(int4_product)
GALLERY(jagged_softmax)
GALLERY(linear_gelu)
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
