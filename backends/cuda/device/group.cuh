// The threads that run one grid iteration: part of a warp, a block, or several blocks. They
// form kRowThreads rows of kColThreads * kBlocks. The generated code defines those constants,
// kGroups (groups to a block), kProducerThreads (which follow the group's), kExchangeBytes and
// kStateBytes.

constexpr int kGroupThreads = kRowThreads * kColThreads;

extern __shared__ __align__(kSharedAlignment)
char shared_memory[];

#if !PTO_CLUSTER && !PTO_TEAM
// One block, or several that have nothing to exchange.
struct Link {
  INLINE explicit Link(u64*) {}
  INLINE void sync() {}
  template <class State, class Merge>
  INLINE void all_reduce(State&, const Merge&, int) {}
};
#endif

struct Group {
  const int thread = threadIdx.x % kGroupThreads;
  const int row = thread / kColThreads;
  const int col = blockIdx.x % kBlocks * kColThreads + thread % kColThreads;
  const int in_block = kGroups == 1 ? 0 : threadIdx.x / kGroupThreads;
  const unsigned own_lanes =
      kGroupThreads >= 32 ? ~0u : ((1u << kGroupThreads % 32) - 1) << (threadIdx.x % 32 - thread);
  unsigned lanes = own_lanes;  // Those that take part in a shuffle.
  Link link;
  int exchanges = 0;

  INLINE explicit Group(u64* mail) : link(mail) {}

  INLINE bool leads() const { return row == 0 && col == 0; }
  INLINE i64 index() const { return i64(blockIdx.x / kBlocks) * kGroups + in_block; }
  INLINE i64 count() const { return i64(gridDim.x / kBlocks) * kGroups; }

  // A vote shows the compiler that a branch cannot part the warp. Otherwise it guards every later
  // shuffle, and keeps addresses in each thread's registers. The whole group must be here and
  // agree.
  static INLINE bool uniform(bool condition) {
    return kGroupThreads >= 32 ? __any_sync(~0u, condition) : condition;
  }

  // Groups that give different masks shuffle one after another. So where a warp has many, those
  // that are here whole give one mask between them. It serves until a branch may part them.
  INLINE void meet() {
    if constexpr (kGroupThreads == 2 || kGroupThreads == 4) {
      const unsigned here = __activemask();
      lanes = __all_sync(here, (here & own_lanes) == own_lanes) ? here : own_lanes;
    }
  }

  static INLINE void sync_block() {
    if constexpr (kProducerThreads == 0)
      __syncthreads();
    else
      asm volatile("bar.sync 1, %0;" ::"n"(kGroupThreads) : "memory");
  }

  INLINE void sync() {
    if constexpr (kBlocks > 1)
      link.sync();
    else if constexpr (kGroupThreads > 32)
      sync_block();
    else
      __syncwarp(own_lanes);
  }

  // Combines `x` over the lanes whose numbers differ in the bits from First up to Last / 2.
  template <int First, int Last, class T, class Combine>
  INLINE T butterfly(T x, const Combine& combine) const {
#pragma unroll
    for (int bit = First; bit < Last; bit *= 2) x = combine(x, __shfl_xor_sync(lanes, x, bit));
    return x;
  }

  // Gives every thread of a row the merge of their states. `merge(Count<N>, state)` merges among N
  // neighbouring lanes.
  template <class State, class Merge>
  INLINE void reduce_across(State& state, const Merge& merge) {
    meet();
    merge(Count<(kColThreads < 32 ? kColThreads : 32)>{}, state);
    if constexpr (kColThreads > 32) {
      constexpr int kWarps = kColThreads / 32;
      State* of_warp = next_buffer<State>() + row * kWarps;
      if (thread % 32 == 0) of_warp[thread / 32 % kWarps] = state;
      sync_block();
      if (kBlocks == 1 || thread < 32) {
        state = of_warp[thread % kWarps];
        merge(Count<kWarps>{}, state);
      }
      link.all_reduce(state, merge, exchanges - 1);
    }
  }

  // Gives every thread of a column the combination of their packs.
  template <class T, int N, class Combine>
  INLINE Pack<T, N> reduce_down(Pack<T, N> pack, const Combine& combine) {
    meet();
#pragma unroll
    for (int lane = 0; lane < N; ++lane)
      pack.set(lane, butterfly<kColThreads, (kGroupThreads < 32 ? kGroupThreads : 32)>(pack[lane],
                                                                                       combine));
    if constexpr (kGroupThreads > 32 && kRowThreads > 1) return between_warps(pack, combine);
    return pack;
  }

  // The rest of `reduce_down`, once each warp agrees.
  template <class T, int N, class Combine>
  INLINE Pack<T, N> between_warps(Pack<T, N> pack, const Combine& combine) {
    constexpr int kStep = kColThreads < 32 ? 32 : kColThreads, kLines = kGroupThreads / kStep;
    Pack<T, N>* packs = next_buffer<Pack<T, N>>();
    const int own = thread % kColThreads;
    if (thread % kStep == own) packs[thread / kStep * kColThreads + own] = pack;
    sync_block();
    // Past a few packs, a second barrier costs less than every thread's reading them all.
    if constexpr (kLines * sizeof pack > 64) {
      constexpr int kLength = kColThreads * N;
      T* elements = reinterpret_cast<T*>(packs);
      for (int column = thread; column < kLength; column += kGroupThreads) {
        T result = elements[column];
#pragma unroll
        for (int line = 1; line < kLines; ++line)
          result = combine(result, elements[line * kLength + column]);
        elements[column] = result;
      }
      sync_block();
      return packs[own];
    }
    pack = packs[own];
    for (int line = 1; line < kLines; ++line) {
      const Pack<T, N> theirs = packs[line * kColThreads + own];
#pragma unroll
      for (int lane = 0; lane < N; ++lane) pack.set(lane, combine(pack[lane], theirs[lane]));
    }
    return pack;
  }

  // Two buffers take turns. A thread cannot be two exchanges ahead, so one barrier each is enough.
  template <class T>
  INLINE T* next_buffer() {
    return reinterpret_cast<T*>(shared_memory + exchanges++ % 2 * kExchangeBytes);
  }
};
