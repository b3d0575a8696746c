// Loads and stores of packs. Whatever the compiler has proved arrives as a type, so the tests for
// it vanish; a pack that is cut by its window or misaligned moves one element at a time.

constexpr i64 kNowhere = i64(1ull << 63);

struct Whole {
  INLINE bool covers(i64, i64 = 1) const { return true; }
  INLINE bool meets(i64, i64) const { return true; }
};

// Its bounds lie within their tile.
template <class Index>
struct Bounded {
  Index begin, end;
  INLINE Bounded(i64 first, i64 last) : begin(first), end(last) {}
  INLINE bool covers(Index first, Index count = 1) const {
    return first >= begin && first + count <= end;
  }
  INLINE bool meets(Index first, Index count) const { return first + count > begin && first < end; }
};
// One that cuts no pack.
struct PackSpan : Bounded<int> {
  using Bounded::Bounded;
  INLINE bool meets(int first, int count) const { return covers(first, count); }
};
using Span = Bounded<int>;
using LongSpan = Bounded<i64>;

template <class RowSpan>
struct IfSomewhere {
  RowSpan rows;
  i64 offset;
  INLINE bool covers(i64 row) const { return offset != kNowhere && rows.covers(row); }
};

// The bytes from the first to the last of a tensor's elements.
struct Footprint {
  const char* begin;
  const char* end;

  template <class T>
  INLINE explicit Footprint(const T* origin)
      : begin(reinterpret_cast<const char*>(origin)), end(begin + sizeof(T)) {}

  INLINE Footprint with_axis(i64 extent, i64 stride_bytes) const {
    Footprint wider = *this;
    wider.begin += min((extent - 1) * stride_bytes, 0ll);
    wider.end += max((extent - 1) * stride_bytes, 0ll);
    return wider;
  }

  INLINE bool covers(const char* first, int bytes) const {
    return first >= begin && first <= end - bytes;
  }
};

// Whether the address of each pack is a multiple of its size.
enum class Alignment { Strided, Unknown, Likely, Certain };

// How many elements precede the first address that is a multiple of `Width` elements.
template <int Width, class T>
INLINE int unaligned_head(const T* start) {
  return -unsigned(u64(start) / sizeof(T)) % Width;
}

// Packs cross memory as words, not as structures: NVRTC 13.0 loops forever on some copies of those.
template <int N, bool Once, class T>
INLINE Pack<T, N> read_pack(const T* address) {
  constexpr int kWords = N * sizeof(T) / 4;
  unsigned words[kWords];
  if constexpr (kWords == 2) {
    const uint2 piece = *reinterpret_cast<const uint2*>(address);
    words[0] = piece.x, words[1] = piece.y;
  } else if constexpr (kWords == 1) {
    words[0] = *reinterpret_cast<const unsigned*>(address);
  }
#pragma unroll
  for (int k = 0; k < kWords / 4; ++k) {
    const uint4* from = reinterpret_cast<const uint4*>(address) + k;
    uint4 piece;
    if constexpr (kEvictsEarly && Once && kWords == 4)
      piece = __ldcs(from);
    else
      piece = *from;
    words[4 * k] = piece.x, words[4 * k + 1] = piece.y, words[4 * k + 2] = piece.z,
              words[4 * k + 3] = piece.w;
  }
  return Pack<T, N>::from_words(words);
}

template <bool Once, class T, int N>
INLINE void write_pack(T* address, const Pack<T, N>& pack) {
  constexpr int kWords = N * sizeof(T) / 4;
  if constexpr (kWords == 2) *reinterpret_cast<uint2*>(address) = {pack.word(0), pack.word(1)};
  if constexpr (kWords == 1) *reinterpret_cast<unsigned*>(address) = pack.word(0);
#pragma unroll
  for (int k = 0; k < kWords / 4; ++k) {
    uint4* to = reinterpret_cast<uint4*>(address) + k;
    const uint4 piece = {pack.word(4 * k), pack.word(4 * k + 1), pack.word(4 * k + 2),
                         pack.word(4 * k + 3)};
    if constexpr (kEvictsEarly && Once && kWords == 4)
      __stcs(to, piece);
    else
      *to = piece;
  }
}

// Bit k of `mask` selects lane k.
template <int N, class T>
INLINE Pack<T, N> read_lanes(const T* address, i64 stride, unsigned mask, T fill) {
  Pack<T, N> pack;
#pragma unroll
  for (int lane = 0; lane < N; ++lane)
    pack.set(lane, mask >> lane & 1 ? address[lane * stride] : fill);
  return pack;
}

template <class T, int N>
INLINE void write_lanes(T* address, i64 stride, unsigned mask, const Pack<T, N>& pack) {
#pragma unroll
  for (int lane = 0; lane < N; ++lane)
    if (mask >> lane & 1) address[lane * stride] = pack[lane];
}

// Kept out of line where they are rare, so that they cost the usual path no registers.
template <class T, int N>
__device__ __noinline__ void write_lanes_rarely(T* address, unsigned mask, Pack<T, N> pack) {
  write_lanes(address, 1, mask, pack);
}

template <int N, class T>
__device__ __noinline__ Pack<T, N> read_lanes_rarely(const T* address, unsigned mask, T fill) {
  return read_lanes<N>(address, 1, mask, fill);
}

// `Once` says that the kernel does not come back to these elements. Telling the caches so helps a
// kernel that loops over rows (kEvictsEarly), and costs any other up to 4%.
template <class T, Alignment Aligned, bool Once, class RowSpan, class ColSpan>
struct Access {
  T* origin;
  i64 row_stride, col_stride;
  RowSpan rows;
  ColSpan cols;

  template <class A>
  static constexpr bool kIsVector = Aligned != Alignment::Strided && A::kWidth > 1 &&
                                    A::kWidth * sizeof(T) >= 4;
  template <class A>
  static constexpr bool kIsRare =
      kIsVector<A> &&
      (Aligned == Alignment::Likely || (Aligned == Alignment::Certain && !kHasProducts));

  // Moves the origin to this thread's first pack. Left to itself, the compiler would work the whole
  // address out again for every slot, which costs more than the arithmetic on the pack.
  template <class Cols>
  INLINE Access along(const Cols& line) const {
    T* first = origin + line.position(0) * col_stride;
    if constexpr (Once && Aligned != Alignment::Strided && Cols::kWidth * sizeof(T) == 16)
      asm volatile("" : "+l"(first));
    return {first, row_stride, col_stride, rows, cols};
  }

  // For a row that has an offset of its own.
  INLINE auto from(i64 offset) const {
    return Access<T, Aligned, Once, IfSomewhere<RowSpan>, ColSpan>{
        origin + offset, row_stride, col_stride, {rows, offset}, cols};
  }

  template <class A>
  INLINE T* first_address(A at) const {
    return origin + at.row * row_stride;
  }
  template <class A>
  INLINE T* address(A at) const {
    return first_address(at) + at.distance * col_stride;
  }

  template <class A>
  INLINE unsigned mask(A at) const {
    unsigned bits = 0;
#pragma unroll
    for (int lane = 0; lane < A::kWidth; ++lane)
      bits |= unsigned(rows.covers(at.row) && cols.covers(at.col + lane)) << lane;
    return bits;
  }

  template <class A>
  INLINE bool is_outside(A at) const {
    return !rows.covers(at.row) || !cols.meets(at.col, A::kWidth);
  }

  template <class A>
  INLINE bool is_one_piece(A at) const {
    return rows.covers(at.row) && cols.covers(at.col, A::kWidth) &&
           (Aligned == Alignment::Certain ||
            u64(first_address(at)) % alignof(Pack<T, A::kWidth>) == 0);
  }

  // Starts the load of a pack that is one piece. Nothing here waits for a result, so a thread has
  // all its loads in flight at once. Slots in shared memory need `await_fetches` before use.
  template <class Tile, class A>
  INLINE void fetch(Tile& tile, A at, T fill) const {
    if constexpr (!kIsVector<A>) {
      tile.set(at, load(at, fill));
    } else if (is_one_piece(at) && at.col_slot < Tile::kInRegisters) {
      tile.set(at, read_pack<A::kWidth, Once>(address(at)));
    } else if (is_one_piece(at)) {
#pragma unroll
      for (int byte = 0; byte < sizeof(Pack<T, A::kWidth>); byte += 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(
                         shared_address(Tile::shared_slot(at)) + byte),
                     "l"(__cvta_generic_to_global(address(at)) + byte)
                     : "memory");
    } else if constexpr (kHasProducts) {
      // A register that is set on only one path would be kept through the loop of products.
      tile.set(at, filled(at, fill));
    }
  }

  // Loads what `fetch` has left.
  template <class Tile, class A>
  INLINE void fetch_rest(Tile& tile, A at, T fill) const {
    if constexpr (kIsVector<A>)
      if (!is_one_piece(at)) tile.set(at, load(at, fill));
  }

  template <class A>
  INLINE Pack<T, A::kWidth> load(A at, T fill) const {
    if constexpr (kIsRare<A>)
      return load_rarely(at, fill);
    else
      return read_lanes<A::kWidth>(address(at), col_stride, mask(at), fill);
  }

  template <class A>
  INLINE Pack<T, A::kWidth> load_rarely(A at, T fill) const {
    if (is_outside(at)) return filled(at, fill);
    return read_lanes_rarely<A::kWidth>(address(at), mask(at), fill);
  }

  template <class A>
  INLINE Pack<T, A::kWidth> filled(A, T fill) const {
    return read_lanes<A::kWidth>(origin, 0, 0, fill);
  }

  template <class A>
  INLINE void store(A at, const Pack<T, A::kWidth>& pack) const {
    if constexpr (kIsVector<A>)
      if (is_one_piece(at)) return write_pack<Once>(address(at), pack);
    if constexpr (!kIsRare<A>)
      write_lanes(address(at), col_stride, mask(at), pack);
    else if (!is_outside(at))
      write_lanes_rarely(address(at), mask(at), pack);
  }

  template <class Atomic, class A>
  INLINE void update(A at, const Pack<T, A::kWidth>& pack) const {
#pragma unroll
    for (int lane = 0; lane < A::kWidth; ++lane)
      if (mask(at) >> lane & 1) Atomic::update(address(at) + lane * col_stride, pack[lane]);
  }

  template <class A>
  INLINE void add_vectors(A at, const Pack<T, A::kWidth>& pack) const {
    if constexpr (kIsVector<A> && sizeof(pack) >= 16) {
      if (is_one_piece(at)) {
#pragma unroll
        for (int k = 0; k < sizeof(pack) / 4; k += 4)
          add_vector(address(at) + k * 4 / sizeof(T),
                     {pack.word(k), pack.word(k + 1), pack.word(k + 2), pack.word(k + 3)});
        return;
      }
    }
    update<AtomicAdd>(at, pack);
  }
};

// An access with a tile of offsets. Each lane works out its own, and moves its element itself.
template <class T, class RowSpan, class ColSpan>
struct IndexedAccess {
  T* tensor;
  i64 row_stride, col_stride;
  RowSpan rows;
  ColSpan cols;

  INLINE bool touches(i64 row, i64 col, i64 offset) const {
    return rows.covers(row) && cols.covers(col) && offset != kNowhere;
  }
  INLINE T* address(i64 row, i64 col, i64 offset) const {
    return tensor + (offset + row * row_stride + col * col_stride);
  }

  INLINE T load(i64 row, i64 col, i64 offset, T fill) const {
    return touches(row, col, offset) ? *address(row, col, offset) : fill;
  }
  INLINE void store(i64 row, i64 col, i64 offset, T x) const {
    if (touches(row, col, offset)) *address(row, col, offset) = x;
  }
  template <class Atomic>
  INLINE void update(i64 row, i64 col, i64 offset, T x) const {
    if (touches(row, col, offset)) Atomic::update(address(row, col, offset), x);
  }
};

INLINE void await_fetches() { asm volatile("cp.async.wait_all;" ::: "memory"); }
