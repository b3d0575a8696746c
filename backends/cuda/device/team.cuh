// The exchange between the blocks of a team, which are all resident but share only global memory.
// Each block posts its state there and reads everyone's. Every word travels with the number of its
// turn in one atomic write, so a reader needs no flag and no fence.

#if PTO_TEAM
struct Link {
  static constexpr int kLetterWords = kStateBytes / 4;
  static constexpr int kReadingWarps = (kBlocks + 31) / 32;

  // Zero at launch. Two halves take turns, since no block can be two turns ahead of another.
  u64* const mailbox;
  unsigned turn = 0;

  INLINE explicit Link(u64* mail)
      : mailbox(mail + blockIdx.x / kBlocks * (2 * kBlocks * kLetterWords)) {}

  INLINE u64* letter_of(unsigned block) const {
    return mailbox + (turn % 2 * kBlocks + block % kBlocks) * kLetterWords;
  }

  template <int Words>
  INLINE void post(const unsigned (&words)[Words]) const {
    const u64 tag = u64(turn) << 32;
#pragma unroll
    for (int k = 0; k < Words; k += 2)
      asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(letter_of(blockIdx.x) + k),
                   "l"(tag | words[k]), "l"(tag | words[k + 1])
                   : "memory");
  }

  template <int Words>
  INLINE void collect(unsigned (&words)[Words]) const {
    for (bool is_complete = false; !is_complete;) {
      is_complete = true;
#pragma unroll
      for (int k = 0; k < Words; k += 2) {
        u64 first, second;
        asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                     : "=l"(first), "=l"(second)
                     : "l"(letter_of(threadIdx.x) + k)
                     : "memory");
        words[k] = unsigned(first), words[k + 1] = unsigned(second);
        is_complete &= first >> 32 == turn & second >> 32 == turn;
      }
    }
  }

  INLINE void sync() {
    ++turn;
    unsigned nothing[2] = {};
    __syncthreads();
    if (threadIdx.x < kBlocks) {
      __threadfence();
      if (threadIdx.x == 0) post(nothing);
      collect(nothing);
      __threadfence();
    }
    __syncthreads();
  }

  // The first warp holds the block's state, and the block has just passed a barrier.
  template <class State, class Merge>
  INLINE void all_reduce(State& state, const Merge& merge, int) {
    __shared__ uint4 merged[kReadingWarps * sizeof(State) / 16];
    State* of_warp = reinterpret_cast<State*>(merged);
    ++turn;
    if (threadIdx.x < 32 * kReadingWarps) {
      unsigned words[sizeof(State) / 4];
      memcpy(words, &state, sizeof state);
      if (threadIdx.x == 0) post(words);
      __syncwarp();
      collect(words);
      memcpy(&state, words, sizeof state);
      merge(Count<(kBlocks < 32 ? kBlocks : 32)>{}, state);
      if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = state;
    }
    __syncthreads();
    state = of_warp[threadIdx.x % kReadingWarps];
    merge(Count<kReadingWarps>{}, state);
  }
};
#endif
