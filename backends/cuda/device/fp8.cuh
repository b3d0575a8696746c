// The 8-bit floats. Chips from sm_89 convert two at a time, and earlier ones by hand.

struct e4m3 {
  u8 bits;
};
struct e5m2 {
  u8 bits;
};

INLINE e4m3 from_bits(Tag<e4m3>, u64 bits) { return {u8(bits)}; }
INLINE e5m2 from_bits(Tag<e5m2>, u64 bits) { return {u8(bits)}; }
INLINE unsigned to_bits(e4m3 x) { return x.bits; }
INLINE unsigned to_bits(e5m2 x) { return x.bits; }

// From the two low bytes to two FP16, which hold them exactly.
INLINE unsigned pair_as_f16(Tag<e5m2>, unsigned pair) { return __byte_perm(pair, 0, 0x1404); }
INLINE unsigned pair_as_f16(Tag<e4m3>, unsigned pair) {
  unsigned halves;
#if __CUDA_ARCH__ >= 890
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<unsigned short>(pair)));
#else
  constexpr unsigned kTwo256s = 0x5c005c00, kTwoNegativeZeros = 0x80008000;
  const unsigned high = pair_as_f16(Tag<e5m2>{}, pair), size = high & 0x7f007f00;
  const unsigned nan = (size + 0x01000100 & kTwoNegativeZeros) >> 1;
  asm("fma.rn.f16x2 %0, %1, %2, %3;"
      : "=r"(halves)
      : "r"(high ^ size | size >> 1 | nan), "r"(kTwo256s), "r"(kTwoNegativeZeros));
#endif
  return halves;
}

// Rounds to nearest even. `Overflow` is the bits of a magnitude that is too large.
template <int FractionBits, int Bias, unsigned Overflow>
INLINE unsigned fp8_by_hand(float x) {
  constexpr int kDropped = 23 - FractionBits;
  constexpr unsigned kRebias = 127 - Bias << 23;
  const unsigned size = to_bits(x) & 0x7fffffff;
  const unsigned normal =
      size - kRebias + (1 << kDropped - 1) - 1 + (size >> kDropped & 1) >> kDropped;
  const unsigned subnormal = __float2uint_rn(fabsf(x) * (1 << Bias - 1 + FractionBits));
  const unsigned rounded = size < kRebias + (1 << 23) ? subnormal : min(normal, Overflow);
  return to_bits(x) >> 24 & 0x80 | (x == x ? rounded : 0x7f);
}

INLINE unsigned narrow_pair(Tag<e4m3>, float low, float high) {
#if __CUDA_ARCH__ >= 890
  unsigned short pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return fp8_by_hand<3, 7, 0x7e>(low) | fp8_by_hand<3, 7, 0x7e>(high) << 8;
#endif
}

INLINE unsigned narrow_pair(Tag<e5m2>, float low, float high) {
#if __CUDA_ARCH__ >= 890
  // The instruction saturates, and infinity comes next after the largest number.
  constexpr float kLeastOverflow = 61440;
  unsigned short pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair + (fabsf(low) >= kLeastOverflow ? 1 : 0) +
         (fabsf(high) >= kLeastOverflow ? 0x100 : 0);
#else
  return fp8_by_hand<2, 15, 0x7c>(low) | fp8_by_hand<2, 15, 0x7c>(high) << 8;
#endif
}

#define FP8_CASTS(Q)                                                                      \
  INLINE Q op_cast(Tag<Q> to, float x) { return from_bits(to, narrow_pair(to, x, 0.f)); } \
  INLINE float op_cast(Tag<float> to, Q x) {                                              \
    return op_cast(to, from_bits(Tag<f16>{}, pair_as_f16(Tag<Q>{}, x.bits)));             \
  }
FP8_CASTS(e4m3)
FP8_CASTS(e5m2)
