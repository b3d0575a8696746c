// Correctly rounded division of a pack by one number. The operator finds a reciprocal and tests for
// unusual operands at every element, and the branches keep the lanes from overlapping.

template <int N>
__device__ __noinline__ Pack<float, N> divide_rarely(Pack<float, N> dividends, float divisor) {
#pragma unroll
  for (int lane = 0; lane < N; ++lane) dividends.set(lane, dividends[lane] / divisor);
  return dividends;
}

// The steps are the operator's own. They hold while nothing overflows and the remainder is normal,
// and a zero keeps its sign if the divisor is positive.
template <int N>
INLINE Pack<float, N> divide(const Pack<float, N>& dividends, float divisor) {
  if constexpr (N == 1) return {dividends[0] / divisor};
  // Magnitudes in order, but with zero last.
  const auto rank = [](float x) { return 2 * to_bits(x) - 1; };
  const float rough = rough_reciprocal(divisor);
  const float reciprocal = fmaf(rough, fmaf(rough, -divisor, 1), rough);
  unsigned least = ~0u;
  float greatest = 0;
  Pack<float, N> quotients;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    const float dividend = dividends[lane], estimate = dividend * reciprocal;
    quotients.set(lane, fmaf(-fmaf(estimate, divisor, -dividend), reciprocal, estimate));
    least = min(least, rank(dividend));
    greatest = fmaxf(greatest, fabsf(dividend));
  }
  const bool is_usual = (least >= rank(0x1p-80f)) & (greatest <= 0x1p80f) & (divisor >= 0x1p-40f) &
                        (divisor <= 0x1p40f);
  return is_usual ? quotients : divide_rarely(dividends, divisor);
}
