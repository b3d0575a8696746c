// Loads of packs that may start anywhere. Each is cut out of the aligned vectors around it, which
// is several times faster than its elements one by one.

// The pack that starts `bytes` into `pack`, if `next` follows it. That is less than 16.
template <class T, int N>
INLINE Pack<T, N> shifted(const Pack<T, N>& pack, const Pack<int, 4>& next, unsigned bytes) {
  constexpr int kWords = sizeof(pack) / 4;
  unsigned words[kWords + 4];
#pragma unroll
  for (int k = 0; k < kWords + 4; ++k) words[k] = k < kWords ? pack.word(k) : next.word(k - kWords);
#pragma unroll
  for (int k = 0; k < kWords + 2; ++k) words[k] = bytes & 8 ? words[k + 2] : words[k];
#pragma unroll
  for (int k = 0; k < kWords + 1; ++k) words[k] = bytes & 4 ? words[k + 1] : words[k];
#pragma unroll
  for (int k = 0; k < kWords && sizeof(T) < 4; ++k)
    words[k] = __funnelshift_r(words[k], words[k + 1], 8 * bytes);
  return Pack<T, N>::from_words(words);
}

// `Bytes` is how far every pack starts into a vector, or negative if that is not known. `Roomy`
// says that the vectors around any element lie inside the tensor.
template <class T, int Bytes, bool Roomy, class Access>
struct Shifted {
  Access access;
  Footprint tensor;

  template <class A>
  INLINE unsigned shift(A at) const {
    return Bytes >= 0 ? Bytes : u64(access.first_address(at)) % 16;
  }

  template <class A>
  INLINE const char* vector_before(A at) const {
    return reinterpret_cast<const char*>(access.address(at)) - shift(at);
  }

  template <class A>
  INLINE bool has_room(A at) const {
    return access.rows.covers(at.row) && access.cols.covers(at.col, A::kWidth) &&
           (Roomy || tensor.covers(vector_before(at), sizeof(T) * A::kWidth + 16));
  }

  // Nothing here waits for a result. `finish` must follow.
  template <class Tile, class Next, class A>
  INLINE void start(Tile& tile, Next& next, A at, T fill) const {
    if constexpr (A::kWidth == 1) {
      tile.set(at, access.load(at, fill));
    } else if (has_room(at)) {
      const T* first = reinterpret_cast<const T*>(vector_before(at));
      tile.set(at, read_pack<A::kWidth, false>(first));
      if (shift(at) != 0)
        next.set(at, read_pack<4, false>(reinterpret_cast<const int*>(first + A::kWidth)));
    }
  }

  template <class Tile, class Next, class A>
  INLINE void finish(Tile& tile, Next& next, A at, T fill) const {
    if constexpr (A::kWidth > 1)
      tile.set(at, has_room(at) ? shifted(tile.get(at), next.get(at), shift(at))
                                : access.load_rarely(at, fill));
  }
};
