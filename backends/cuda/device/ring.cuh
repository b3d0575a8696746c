// Panels on their way from the producer warps, which run ahead, to the group, which multiplies
// them. Each load of the kernel has a ring of slots, and each slot a barrier that says it is full
// and one that says it is empty.

struct SharedBarrier {
  unsigned address;

  INLINE void expect_arrivals(int count) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(count) : "memory");
  }

  INLINE void arrive() const {
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(address)
                 : "memory");
  }

  // One arrival for the whole warp. A branch here would make the compiler take the warp as
  // diverged.
  INLINE void arrive_once(bool wanted) const {
    __syncwarp();
    asm volatile(
        "{ .reg .pred p; .reg .b64 state; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared.b64 "
        "state, [%0]; }" ::"r"(address),
        "r"(int(wanted && threadIdx.x % 32 == 0))
        : "memory");
  }

  // Also holds the barrier until this thread's cp.async have landed.
  INLINE void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(address) : "memory");
    arrive();
  }

  INLINE void await(unsigned phase) const {
    asm volatile(
        "{ .reg .pred done; retry: mbarrier."
#if PTO_HOPPER
        "try_wait"
#else
        "test_wait"
#endif
        ".parity.shared.b64 done, [%0], %1; @!done bra retry; }" ::"r"(address),
        "r"(phase)
        : "memory");
  }
};

#if PTO_HOPPER
// True in one lane. The compiler knows it, so what follows runs on the warp's uniform registers.
INLINE bool is_elected() {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}
#endif

struct alignas(64) TensorMap {
  u64 bits[16];
};

// A kernel's second parameter. launch/plan.h has the host's side.
template <int Count>
struct TensorMaps {
  u64 usable;
  TensorMap maps[Count];

  INLINE const TensorMap* find(int number) const {
    return usable >> number & 1 ? &maps[number] : nullptr;
  }
};

// A tile's place in the five axes of a tensor map, the contiguous one first.
struct Box {
  const TensorMap* map;  // Null if TMA cannot take this tensor.
  i64 corner[5];
  i64 sizes[2], extents[2];  // Of the tensor and the tile, along the first two axes.
  bool may_overrun[2];       // Whether anything at all may stand past the window.

  // TMA gives zeros past the tensor, and knows of no other window.
  template <class T, bool Aligned>
  INLINE bool is_window_of(const Source<T, Aligned>& source) const {
    // A window lies inside its tile and its tensor, so unless it is empty 32 bits are enough.
    const auto ends_with_tensor = [&](Span span, int axis) {
      const int end = span.end;
      return (int(span.begin) == 0) & (end > 0) &
             (may_overrun[axis] | (end == extents[axis]) |
              (int(sizes[axis] - end) == int(corner[axis])));
    };
    return (map != nullptr) & ends_with_tensor(source.elements, 0) &
           ends_with_tensor(source.lines, 1) & (Aligned || corner[0] * sizeof(T) % 16 == 0);
  }
};

// The producer warp `Driver` drives TMA, or copies a line. With -1, all the producers
// copy by cp.async.
// Whoever touches a slot arrives in person, but a warp does so as one for what wgmma has read.
template <class P, int Stages, int Start, int SlotBytes, int Barriers, int Driver,
          bool IsReadByThreads>
struct Ring {
  static constexpr bool kHasDriver = Driver >= 0;
  static constexpr int kFillers = kHasDriver ? 32 : kProducerThreads;
  unsigned slot = 0, phase = 0;
  int in_use = -1;   // The slot that the group acquired last.
  int retired = -1;  // One whose products have all been issued, but may still be running.

  static INLINE SharedBarrier full(unsigned slot) {
    return {shared_address(shared_memory) + Barriers + 16 * slot};
  }
  static INLINE SharedBarrier empty(unsigned slot) { return {full(slot).address + 8}; }

  static INLINE void initialise() {
    for (int slot = 0; slot < Stages; ++slot) {
      full(slot).expect_arrivals(kFillers);
      empty(slot).expect_arrivals(IsReadByThreads ? kGroupThreads : kGroupThreads / 32);
    }
  }

  INLINE P panel() const { return {Start + slot * SlotBytes}; }
  INLINE void advance() {
    slot = slot + 1 == Stages ? 0 : slot + 1;
    phase ^= slot == 0;
  }

  // The group's side.

  INLINE P acquire() {
    full(slot).await(phase);
    if constexpr (!kHasDriver) publish_shared();
    const P acquired = panel();
    in_use = slot;
    advance();
    return acquired;
  }
  INLINE void retire() { retired = in_use; }
  INLINE void release_retired() {
    if constexpr (!IsReadByThreads)
      empty(retired).arrive_once(retired >= 0);
    else if (retired >= 0)
      empty(retired).arrive();
    retired = -1;
  }
  INLINE void release() {
    retire();
    release_retired();
  }

  // The producers' side.

  static INLINE bool is_filled_by(int warp) {
    return !kHasDriver || warp == kGroupThreads / 32 + Driver;
  }

  // A block must not end with a copy on its way, and the group may have left without waiting.
  INLINE void settle(int warp) const {
    if (!kHasDriver || !is_filled_by(warp)) return;
    for (unsigned earlier = 0; earlier < Stages; ++earlier)
      full(earlier).await(earlier < slot ? phase : phase ^ 1);
  }

  template <class S>
  INLINE void fill(const S& source) {
    empty(slot).await(phase ^ 1);
    source.template copy_to<kFillers>(panel(), (threadIdx.x - kGroupThreads) % kFillers);
    full(slot).arrive_after_copies();
    advance();
  }

#if PTO_HOPPER
  template <class S>
  INLINE void fill(const S& source, const Box& box) {
    empty(slot).await(phase ^ 1);
    // A lane that lagged by two phases would take the later one for its own.
    __syncwarp();
    if (!box.is_window_of(source)) {
      // Waiting here spares the group a fence at every slot.
      source.template copy_to<kFillers>(panel(), (threadIdx.x - kGroupThreads) % kFillers);
      await_fetches();
      if constexpr (P::kRounds) panel().round_to_tf32();
      publish_shared();
      full(slot).arrive();
    } else if (is_elected()) {
      // This lane arrives for all 32.
      asm volatile(
          "mbarrier.arrive.shared.b64 _, [%0], 31; mbarrier.arrive.expect_tx.shared.b64 _, [%0], "
          "%1;" ::"r"(full(slot).address),
          "n"(P::kBytes)
          : "memory");
#pragma unroll
      for (int strip = 0; strip < P::kStrips; ++strip)
        asm volatile(
            "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
            "[%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(panel().address(0, strip * P::kSwizzle)),
            "l"(box.map), "r"(full(slot).address),
            "r"(int(box.corner[0]) + strip * P::kSwizzle / int(sizeof(typename P::Element))),
            "r"(int(box.corner[1])), "r"(int(box.corner[2])), "r"(int(box.corner[3])),
            "r"(int(box.corner[4]))
            : "memory");
    }
    advance();
  }
#endif
};

// For a load that no producer could foresee.
template <class P, class S>
INLINE P copy_together(Group& group, P panel, const S& source) {
  group.sync();
  source.template copy_to<kGroupThreads>(panel, threadIdx.x);
  await_fetches();
  publish_shared();
  group.sync();
  return panel;
}
