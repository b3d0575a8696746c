// Walking one span of one sequence's pages, for the kernels of paged attention.
#pragma once

#include <pto/pto.hpp>

namespace pto::detail::paged {

inline constexpr Dim<"B"> B;
inline constexpr Dim<"H"> H;
inline constexpr Dim<"K"> K;
inline constexpr Dim<"D"> D;
inline constexpr Dim<"pages"> P;
inline constexpr Dim<"page size"> Z;
inline constexpr Dim<"table width"> W;
inline constexpr Dim<"spans"> S;

/// A chunk is this many consecutive slots of one page.
inline constexpr int kSlots = 16;

template <class T>
using Pool = In<T, P, Z, K, D>;

struct Chunk {
  Index page, head, slot;
  Index tokens;  ///< The slots after these are not the sequence's.

  template <Extent Cols, class T>
  [[nodiscard]] Tile<kSlots, Cols, T> load_from(const Pool<T>& pool) const {
    return load<kSlots, Cols>(permute<0, 2, 1, 3>(pool), {page, head, slot, 0},
                              {.valid_rows = tokens, .fill = 0});
  }
};

/// The chunks from `start` to `stop` that one query head reads in one span of its sequence.
class Span {
 public:
  Span(const In<INT32, B, W>& page_table, const In<INT32, B>& lengths, const Index& sequence,
       const Index& span, const Index& query_head)
      : page_table_(page_table),
        sequence_(sequence),
        head_(query_head / (size(H) / size(K))),
        length_(cast<INT64>(read(lengths, {sequence}))) {
    check((length_ >= 0) & (length_ <= size(W) * size(Z)),
          "sequence {} has the length {}, but its table has room for {} tokens", sequence, length_,
          size(W) * size(Z));
    const Index chunks = length_ / size(Z) * chunks_in_page_ + divide_up(length_ % size(Z), kSlots);
    const Index share = divide_up(chunks, size(S));
    start = span * share;
    stop = minimum(start + share, chunks);
  }

  /// One from `stop` on has no tokens.
  [[nodiscard]] Chunk chunk(const Index& wanted) const {
    const Index number = minimum(wanted, stop - 1);
    const Index entry = cast<INT64>(cast<INT32>(number) / cast<INT32>(chunks_in_page_));
    const Index slot = (number - entry * chunks_in_page_) * kSlots;
    const Index page = cast<INT64>(read(page_table_, {sequence_, entry}));
    check((page >= 0) & (page < size(P)),
          "entry {} of sequence {} is the page {}, but there are {} pages", entry, sequence_, page,
          size(P));
    return {page, head_, slot,
            where(wanted < stop, minimum(length_ - entry * size(Z), size(Z)) - slot, 0)};
  }

  Index start, stop;

 private:
  static Index divide_up(const Index& a, const Index& b) { return (a + b - 1) / b; }

  In<INT32, B, W> page_table_;
  Index sequence_, head_, length_;
  Index chunks_in_page_ = divide_up(size(Z), kSlots);
};

}  // namespace pto::detail::paged
