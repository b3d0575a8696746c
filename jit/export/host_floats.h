#include <fenv.h>

/* A grid's bounds may be found in floats. C lacks the 16-bit types, so every type is held in a
   double, and is named by its bits of exponent and of fraction. */

static inline double NAME_decode_float(int64_t word, int exponent_bits, int fraction_bits) {
  const int bias = (1 << (exponent_bits - 1)) - 1, special = 2 * bias + 1;
  const int exponent = (int)(word >> fraction_bits & special);
  const int64_t one = (int64_t)1 << fraction_bits, fraction = word & (one - 1);
  const double sign = (word >> (exponent_bits + fraction_bits) & 1) != 0 ? -1 : 1;
  if (exponent == special) return fraction != 0 ? __builtin_nan("") : sign * __builtin_inf();
  if (exponent == 0) return __builtin_ldexp(sign * (double)fraction, 1 - bias - fraction_bits);
  return __builtin_ldexp(sign * (double)(one + fraction), exponent - bias - fraction_bits);
}

/* A long double holds every int64_t, so a cast rounds once. */
static inline double NAME_round_float(long double x, int exponent_bits, int fraction_bits) {
  const int bias = (1 << (exponent_bits - 1)) - 1;
  if (x == 0 || !__builtin_isfinite(x)) return (double)x;
  const int exponent = __builtin_ilogbl(x);
  const int last_place = (exponent > -bias ? exponent : 1 - bias) - fraction_bits;
  x = __builtin_ldexpl(__builtin_rintl(__builtin_ldexpl(x, -last_place)), last_place);
  return (double)(x != 0 && __builtin_ilogbl(x) > bias ? x * __builtin_infl() : x);
}

static inline int64_t NAME_saturate_float(double x, int64_t low, int64_t high) {
  if (__builtin_isnan(x)) return 0;
  return x <= (double)low ? low : x >= (double)high ? high : (int64_t)x;
}
