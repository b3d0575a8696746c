// A few consecutive elements that one thread moves at once. Narrow ones stay packed in words, so a
// held row of BF16 takes half the registers.

template <class T, int N, bool Packed = (sizeof(T) < 4 && sizeof(T) * N >= 4)>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T lanes[N];

  // A single element stands for every lane, which is how a column broadcasts.
  INLINE T operator[](int lane) const { return lanes[N == 1 ? 0 : lane]; }
  INLINE void set(int lane, T x) { lanes[lane] = x; }

  static INLINE Pack from_words(const unsigned* words) {
    Pack pack;
#pragma unroll
    for (int lane = 0; lane < N; ++lane)
      pack.lanes[lane] =
          from_bits(Tag<T>{}, sizeof(T) == 4 ? words[lane]
                                             : words[2 * lane] | u64(words[2 * lane + 1]) << 32);
    return pack;
  }

  INLINE unsigned word(int k) const {
    return sizeof(T) == 4 ? to_bits(lanes[k]) : u64(to_bits(lanes[k / 2])) >> k % 2 * 32;
  }
};

template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack<T, N, true> {
  static constexpr int kPerWord = 4 / sizeof(T);
  unsigned words[N / kPerWord];

  INLINE T operator[](int lane) const {
    return from_bits(Tag<T>{}, words[lane / kPerWord] >> shift(lane));
  }

  // Lanes are set in rising order.
  INLINE void set(int lane, T x) {
    unsigned& word = words[lane / kPerWord];
    word = (shift(lane) == 0 ? 0 : word) | to_bits(x) << shift(lane);
  }

  static INLINE Pack from_words(const unsigned* given) {
    Pack pack;
#pragma unroll
    for (int k = 0; k < N / kPerWord; ++k) pack.words[k] = given[k];
    return pack;
  }

  INLINE unsigned word(int k) const { return words[k]; }

  static INLINE int shift(int lane) { return 8 * sizeof(T) * (lane % kPerWord); }
};

template <class H, int N>
INLINE Pack<H, N> narrow(Tag<H> to, const Pack<float, N>& wide) {
  Pack<H, N> result;
  if constexpr (N == 1) {
    result.set(0, op_cast(to, wide[0]));
  } else if constexpr (sizeof(H) == 1) {
#pragma unroll
    for (int lane = 0; lane < N; lane += 2) {
      const unsigned pair = narrow_pair(to, wide[lane], wide[lane + 1]);
      result.set(lane, from_bits(to, pair));
      result.set(lane + 1, from_bits(to, pair >> 8));
    }
  } else {
#pragma unroll
    for (int pair = 0; pair < N / 2; ++pair)
      result.words[pair] = narrow_pair(to, wide[2 * pair], wide[2 * pair + 1]);
  }
  return result;
}

// The assembler makes one instruction of each pair's rounding, saturation and packing.
#define NARROWING_TO_BYTES(B, suffix)                                                         \
  template <int N>                                                                            \
  INLINE Pack<B, N> narrow(Tag<B> to, const Pack<float, N>& wide) {                           \
    Pack<B, N> result = {};                                                                   \
    if constexpr (N < 4) {                                                                    \
      for (int lane = 0; lane < N; ++lane) result.set(lane, op_cast(to, wide[lane]));         \
    } else {                                                                                  \
      _Pragma("unroll") for (int lane = N - 2; lane >= 0; lane -= 2) asm(                     \
          "cvt.pack.sat." #suffix ".s32.b32 %0, %1, %2, %0;" : "+r"(result.words[lane / 4]) : \
          "r"(__float2int_rz(wide[lane + 1])), "r"(__float2int_rz(wide[lane])));              \
    }                                                                                         \
    return result;                                                                            \
  }
NARROWING_TO_BYTES(i8, s8)
NARROWING_TO_BYTES(u8, u8)

// The largest of some 16-bit floats, found two at a time.
template <class H, int N>
INLINE float largest(const Pack<H, N>& pack) {
  if constexpr (N == 1) {
    return op_cast(Tag<float>{}, pack[0]);
  } else {
    unsigned pair = pack.words[0];
#pragma unroll
    for (int k = 1; k < N / 2; ++k) pair = maximum_of_pairs(Tag<H>{}, pair, pack.words[k]);
    return op_maximum(op_cast(Tag<float>{}, from_bits(Tag<H>{}, pair)),
                      op_cast(Tag<float>{}, from_bits(Tag<H>{}, pair >> 16)));
  }
}

// Takes the lane as a constant in all but name: every caller's loop is unrolled.
template <class T, int N>
INLINE float widen(const Pack<T, N>& pack, int lane) {
  return op_cast(Tag<float>{}, pack[lane]);
}

template <int N>
INLINE float widen(const Pack<bf16, N, true>& pack, int lane) {
  const unsigned word = pack.words[lane / 2];
  return f32(lane % 2 == 0 ? word << 16 : word & 0xffff0000);
}
