#include <numeric>

#include "tests/kernels/layers.hpp"

namespace pto::test {
namespace {

/// Sequences take the pool's pages from the back, in turn. Every unused slot holds NaN, and every
/// unused entry of the table -1.
struct Batch {
  Int heads, key_heads, depth, page_size;
  std::vector<Int> lengths;
  Int sequences = std::ssize(lengths);
  Int table_width = (std::ranges::max(lengths) / page_size) + 1;
  Int pages = sequences * table_width;
  Values query = coarse_normal(sequences * heads * depth, 1);
  Values keys = pool(2), values = pool(3);
  std::vector<Int> table = make_table();

  [[nodiscard]] Int page_of(Int b, Int token) const {
    return pages - 1 - (token / page_size * sequences) - b;
  }
  [[nodiscard]] Int start_of(Int b, Int token, Int key_head) const {
    return ((((page_of(b, token) * page_size) + (token % page_size)) * key_heads) + key_head) *
           depth;
  }

  [[nodiscard]] Values pool(unsigned seed) const {
    const Values random = coarse_normal(pages * page_size * key_heads * depth, seed);
    Values slots(random.size(), kNaN);
    for (Int b = 0; b < sequences; ++b)
      for (Int token = 0; token < lengths[b]; ++token)
        std::copy_n(&random[start_of(b, token, 0)], key_heads * depth,
                    &slots[start_of(b, token, 0)]);
    return slots;
  }

  [[nodiscard]] std::vector<Int> make_table() const {
    std::vector<Int> entries(pages, -1);
    for (Int b = 0; b < sequences; ++b)
      for (Int token = 0; token < lengths[b]; token += page_size)
        entries[(b * table_width) + (token / page_size)] = page_of(b, token);
    return entries;
  }

  [[nodiscard]] Values expected(double scale) const {
    Values out(query.size());
    for (Int row = 0; row < sequences * heads; ++row) {
      const Int b = row / heads, key_head = row % heads / (heads / key_heads);
      if (lengths[b] == 0) continue;
      const Values scores = tabulate(1, lengths[b], [&](Int, Int token) {
        const double* q = &query[row * depth];
        return scale * std::inner_product(q, q + depth, &keys[start_of(b, token, key_head)], 0.0);
      });
      const Values p = host_softmax(scores, lengths[b]);
      for (Int token = 0; token < lengths[b]; ++token)
        for (Int k = 0; k < depth; ++k)
          out[(row * depth) + k] += p[token] * values[start_of(b, token, key_head) + k];
    }
    return out;
  }

  template <class T = FP32>
  [[nodiscard]] Rounded run(const Device& device,
                            const kernels::PagedAttentionOptions& options = {}) const {
    const Dimensions shape{sequences, heads, depth}, pool_shape{pages, page_size, key_heads, depth};
    const auto out = unwritten<T>(device, shape);
    kernels::paged_attention(device, tensor_of<T>(device, shape, query),
                             tensor_of<T>(device, pool_shape, keys),
                             tensor_of<T>(device, pool_shape, values),
                             Tensor<INT32>{device, {sequences, table_width}, table},
                             Tensor<INT32>{device, {sequences}, lengths}, out, options);
    return out;
  }
};

DEVICE_TEST("paged_attention matches FP64 and reads no unused slot", "[kernels]") {
  // With 16 bits and a head of up to 128, each weight is rounded before it multiplies its value.
  const auto slack = [](DType dtype) { return detail::is_half(dtype) ? ulp(1, dtype) / 4 : 0; };
  const Batch grouped{8, 2, 128, 16, {530, 0, 1, 64}};
  const Values want = grouped.expected(1 / std::sqrt(128.0));
  CHECK(is_rounding_of(grouped.run<BF16>(device), want, slack(DType::BF16)));
  if (is_stand_in(device)) return;
  CHECK(is_rounding_of(grouped.run<FP32>(device), want));
  for_float_types(device, [&]<class T>(T) {
    const Batch ragged{18, 1, 21, 24, {24, 113, 7}};
    CHECK(is_rounding_of(ragged.run<T>(device, {.scale = 0.5}), ragged.expected(0.5),
                         slack(T::dtype)));
  });
  const Batch tiny_pages{2, 2, 300, 1, {9, 2}};
  CHECK(
      is_rounding_of(tiny_pages.run<FP16>(device, {.scale = -0.125}), tiny_pages.expected(-0.125)));
}

DEVICE_TEST("paged_attention reports lengths, pages and shapes that cannot be", "[kernels]") {
  Batch batch{2, 2, 8, 4, {3, 9}};
  const auto launch = [&] { (void)batch.run(device); };
  batch.table[5] = 6;
  CHECK(faults(device, launch, {"paged_attention", "entry 2 of sequence 1", "page 6", "6 pages"}));
  batch.table[5] = 0;
  for (const Int bad : {13, -1}) {
    batch.lengths[1] = bad;
    CHECK(faults(device, launch, {"sequence 1", "length " + std::to_string(bad), "12 tokens"}));
  }
  CHECK(throws([&] { (void)Batch{3, 2, 8, 4, {1}}.run(device); },
               {"K dividing H", "[1, 3, 8]", "[1, 4, 2, 8]"}));
}

}  // namespace
}  // namespace pto::test
