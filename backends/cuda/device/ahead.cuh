// Loads that run some trips ahead of their loop. Each batch of trips has a stage in a ring of
// shared memory, which asynchronous copies fill. A thread reads only what it copied, so there are
// no barriers.

// The ring takes the end of shared memory. The launch gives it 2, 4 or 8 stages.
template <int Start, int StageBytes>
struct Lookahead {
  unsigned count;
  unsigned base = shared_address(shared_memory);

  INLINE Lookahead() {
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(count));
    count = (count - Start) / StageBytes;
    // Seeing through this, the compiler would read a slow special register for every copy.
    asm("" : "+r"(base));
  }

  // As an offset into shared memory.
  INLINE unsigned of_batch(unsigned batch) const {
    return Start + (batch & count - 1) * StageBytes;
  }

  static INLINE void close_batch() { asm volatile("cp.async.commit_group;" ::: "memory"); }

  // The oldest of the `count` batches that were last closed.
  INLINE void await_batch() const {
    asm volatile(
        "{ .reg .pred few; cp.async.wait_group 7;"
        "  setp.le.u32 few, %0, 4; @few cp.async.wait_group 3;"
        "  setp.le.u32 few, %0, 2; @few cp.async.wait_group 1; }" ::"r"(count)
        : "memory");
  }
};

// One load's part of a stage. No copy is smaller than a word, so a narrower element comes in the
// word around it. Whatever cannot be copied is loaded when it is needed.
template <class T, int ColSlots, int Width>
struct Staged {
  static constexpr int kBytes = sizeof(T) * Width < 4 ? 4 : sizeof(T) * Width;

  unsigned start;
  Footprint tensor;

  template <class A>
  INLINE unsigned slot(A at) const {
    return start +
           ((at.row_slot * ColSlots + at.col_slot) * (kGroups * kGroupThreads) + threadIdx.x) *
               kBytes;
  }

  template <class Access, class A>
  static INLINE int place_in_word(const Access& access, A at) {
    return sizeof(T) < 4 && Width == 1 ? u64(access.address(at)) % 4 : 0;
  }

  template <class Access, class A>
  static INLINE const char* source(const Access& access, A at) {
    return reinterpret_cast<const char*>(access.address(at)) - place_in_word(access, at);
  }

  template <class Access, class A>
  INLINE bool is_copied(const Access& access, A at) const {
    if constexpr (Width > 1)
      return access.is_one_piece(at);
    else
      return access.mask(at) != 0 && (sizeof(T) >= 4 || tensor.covers(source(access, at), 4));
  }

  template <class Access, class A>
  INLINE void copy(const Access& access, A at, unsigned base) const {
    if (!is_copied(access, at)) return;
#pragma unroll
    for (int byte = 0; byte < kBytes; byte += 16) {
      const unsigned to = base + slot(at) + byte;
      const u64 from = __cvta_generic_to_global(source(access, at)) + byte;
      if constexpr (kBytes >= 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
      else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from), "n"(kBytes)
                     : "memory");
    }
  }

  template <class Access, class A>
  INLINE Pack<T, Width> take(const Access& access, A at, T fill) const {
    if (!is_copied(access, at)) return access.load(at, fill);
    const T* arrived =
        reinterpret_cast<const T*>(shared_memory + slot(at) + place_in_word(access, at));
    if constexpr (Width > 1)
      return read_pack<Width, false>(arrived);
    else
      return {*arrived};
  }
};
