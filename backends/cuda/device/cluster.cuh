// The exchange between the blocks of a cluster. Each block pushes its state into every block's
// shared memory and waits only for its own mail, which is much cheaper than a cluster barrier.

INLINE unsigned shared_address(const void* pointer) {
  return unsigned(__cvta_generic_to_shared(pointer));
}

#if PTO_CLUSTER
struct Link {
  struct Mailbox {
    alignas(16) char states[kBlocks * kStateBytes];
    u64 arrived;
  };

  static INLINE Mailbox& mailbox(int exchange) {
    __shared__ Mailbox mailboxes[2];
    return mailboxes[exchange % 2];
  }

  // No block may write to another that has not started. Arriving now and waiting only before the
  // first such write hides that barrier behind the loads.
  bool all_started = false;

  INLINE explicit Link(u64*) {
    if (threadIdx.x == 0) {
      for (int turn = 0; turn < 2; ++turn)
        asm volatile(
            "mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(&mailbox(turn).arrived))
            : "memory");
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    asm volatile("barrier.cluster.arrive.relaxed;");
  }

  INLINE ~Link() { await_start(); }

  INLINE void await_start() {
    if (!all_started) asm volatile("barrier.cluster.wait;" ::: "memory");
    all_started = true;
  }

  INLINE void sync() {
    await_start();
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  }

  static INLINE unsigned in_block(const void* pointer, int rank) {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(shared_address(pointer)), "r"(rank));
    return address;
  }

  // The first warp holds the block's state.
  template <class State, class Merge>
  INLINE void all_reduce(State& state, const Merge& merge, int exchange) {
    Mailbox& box = mailbox(exchange);
    auto* of_block = reinterpret_cast<State*>(box.states);
    const unsigned arrived = shared_address(&box.arrived);
    await_start();
    if (threadIdx.x == 0)
      asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(arrived),
                   "n"(kBlocks * int(sizeof(State)))
                   : "memory");
    if (threadIdx.x < kBlocks) {
      unsigned words[sizeof(State) / 4];
      memcpy(words, &state, sizeof state);
#pragma unroll
      for (int at = 0; at < sizeof(State) / 4; at += 4)
        asm volatile(
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, "
            "%4}, [%5];" ::"r"(in_block(&of_block[blockIdx.x % kBlocks], threadIdx.x) + 4 * at),
            "r"(words[at]), "r"(words[at + 1]), "r"(words[at + 2]), "r"(words[at + 3]),
            "r"(in_block(&box.arrived, threadIdx.x))
            : "memory");
    }
    asm volatile(
        "{ .reg .pred done; retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done "
        "bra retry; }" ::"r"(arrived),
        "r"(exchange / 2 % 2)
        : "memory");
    state = of_block[threadIdx.x % kBlocks];
    merge(Count<kBlocks>{}, state);
  }
};
#endif
