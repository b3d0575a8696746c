// A sum's layout gives a warp only 16 or 32 bytes of each row at a time. Stored through this
// buffer, whole rows leave by TMA instead, while the group goes on to its next tile.
#if PTO_HOPPER
template <class T, int Rows, int Cols, int Start>
struct Outlet {
  static constexpr int kRowBytes = Cols * sizeof(T);
  static constexpr int kPitch = kRowBytes + 8 * sizeof(T);

  INLINE ~Outlet() { reserve(); }

  INLINE void reserve() const {
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    __syncwarp();
  }

  template <class A>
  INLINE void store(A at, const Pack<T, 2>& pack) const {
    write_pack<false>(reinterpret_cast<T*>(shared_memory + Start + at.row * kPitch) + at.col, pack);
  }

  INLINE void send(T* origin, i64 row_stride) const {
    publish_shared();
    __syncwarp();
    const int lane = threadIdx.x % 32;
    for (int row = lane / 16 * 2 * kRowThreads + threadIdx.x / 32 * 16 + lane % 16; row < Rows;
         row += 4 * kRowThreads)
      asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(
                       origin + row * row_stride),
                   "r"(shared_address(shared_memory) + Start + row * kPitch), "n"(kRowBytes)
                   : "memory");
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
  }
};
#endif
