// Attention for decoding: one new token of each sequence, over keys and values kept in pages.
#pragma once

#include <optional>

#include <pto/host/tensor.hpp>

namespace pto::kernels {

struct PagedAttentionOptions {
  /// Multiplies the scores. Without it, 1 / sqrt(D).
  std::optional<double> scale = std::nullopt;
};

/// `query` and `out` are [B, H, D]. `keys` and `values` are
/// [pages, page size, K, D], where K divides H and query head h uses head h / (H / K).
///
/// Sequence b has `lengths[b]` tokens, and token t is in slot `t % page size` of the page
/// `page_table[b, t / page size]`. No other slot or entry is read, and an empty sequence gives
/// zeros. A length or a page that does not exist is an error.
template <FloatElement T>
void paged_attention(const Queue& queue, const TensorView<T>& query, const TensorView<T>& keys,
                     const TensorView<T>& values, const TensorView<INT32>& page_table,
                     const TensorView<INT32>& lengths, const TensorView<T>& out,
                     const PagedAttentionOptions& options = {});

}  // namespace pto::kernels
