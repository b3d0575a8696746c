// An access to a scratch tile in shared memory that is read down its columns. Those would all lie
// in one bank, so the 16-byte vectors of each 128 bytes change places, by the bits from `Shift` on
// of their element's number. `Packs` says that every pack is aligned.
template <class T, int Shift, bool Packs, class RowSpan, class ColSpan>
struct SwizzledAccess {
  static constexpr int kLanes = 16 / sizeof(T);

  T* tensor;
  i64 offset, row_stride, col_stride;
  RowSpan rows;
  ColSpan cols;

  template <class Cols>
  INLINE SwizzledAccess along(const Cols&) const {
    return *this;
  }

  template <class A>
  INLINE T* address(A at, int lane) const {
    const unsigned element =
        int(offset) + at.row * int(row_stride) + (at.col + lane) * int(col_stride);
    return tensor + (element ^ (element >> Shift & 7) * kLanes);
  }

  template <class A>
  INLINE bool covers(A at, int lane) const {
    return rows.covers(at.row) && cols.covers(at.col + lane);
  }

  template <class Tile, class A>
  INLINE void fetch(Tile& tile, A at, T fill) const {
    Pack<T, A::kWidth> pack;
    if constexpr (Packs && sizeof(pack) == 16) {
      pack = read_pack<A::kWidth, false>(address(at, 0));
    } else {
#pragma unroll
      for (int lane = 0; lane < A::kWidth; ++lane)
        pack.set(lane, covers(at, lane) ? *address(at, lane) : fill);
    }
    tile.set(at, pack);
  }

  template <class A>
  INLINE void store(A at, const Pack<T, A::kWidth>& pack) const {
    if constexpr (Packs && sizeof(pack) >= 16) {
#pragma unroll
      for (int k = 0; k < sizeof(pack) / 4; k += 4)
        *reinterpret_cast<uint4*>(address(at, k / 4 * kLanes)) = {
            pack.word(k), pack.word(k + 1), pack.word(k + 2), pack.word(k + 3)};
    } else {
#pragma unroll
      for (int lane = 0; lane < A::kWidth; ++lane)
        if (covers(at, lane)) *address(at, lane) = pack[lane];
    }
  }
};
