// Blocks whose iterations are uneven draw each next one from a counter in global memory. One
// producer warp draws, as soon as it has started the loads of its last, and hands the ticket to the
// block's other `Warps - 1` through a ring of two slots.

template <int Start, int Warps>
struct Tickets {
  static constexpr int kSlots = 2, kSlotBytes = 32;
  unsigned drawn = 0;

  static INLINE SharedBarrier full(unsigned slot) {
    return {shared_address(shared_memory) + Start + slot * kSlotBytes};
  }
  static INLINE SharedBarrier empty(unsigned slot) { return {full(slot).address + 8}; }
  static INLINE volatile i64& ticket(unsigned slot) {
    return *reinterpret_cast<i64*>(shared_memory + Start + slot * kSlotBytes + 16);
  }

  static INLINE void initialise() {
    for (int slot = 0; slot < kSlots; ++slot) {
      full(slot).expect_arrivals(1);
      empty(slot).expect_arrivals(Warps);
    }
  }

  // Each block starts with its own number. A launch has no counter if those are all there are.
  INLINE i64 after(i64 iteration, u64* counter, bool draws) {
    if (counter == nullptr) return iteration + gridDim.x;
    const unsigned slot = drawn % kSlots, phase = drawn / kSlots % 2;
    ++drawn;
    if (draws) {
      empty(slot).await(phase ^ 1);
      if (threadIdx.x % 32 == 0) ticket(slot) = gridDim.x + atomicAdd(counter, 1);
      full(slot).arrive_once(true);
    }
    full(slot).await(phase);
    // The shuffle tells the compiler that the warp agrees.
    const i64 next = __shfl_sync(~0u, i64(ticket(slot)), 0);
    empty(slot).arrive_once(true);
    return next;
  }
};
