// Element types, casts and element-wise operations. `op_x` implements the IR's operation `x`.

using i64 = long long;
using u64 = unsigned long long;
using i8 = signed char;
using u8 = unsigned char;

struct f16 {
  unsigned short bits;
};
struct bf16 {
  unsigned short bits;
};

#define INLINE __device__ __forceinline__

template <class T>
struct Tag {};

template <int N>
struct Count {
  static constexpr int value = N;
};

INLINE float f32(unsigned bits) { return __uint_as_float(bits); }
INLINE double f64(u64 bits) { return __longlong_as_double(bits); }

// The element in the low bits of a word, and the reverse.
template <class T>
INLINE T from_bits(Tag<T>, u64 bits) {
  return T(bits);
}
INLINE bool from_bits(Tag<bool>, u64 bits) { return u8(bits) != 0; }
INLINE f16 from_bits(Tag<f16>, u64 bits) { return {static_cast<unsigned short>(bits)}; }
INLINE bf16 from_bits(Tag<bf16>, u64 bits) { return {static_cast<unsigned short>(bits)}; }
INLINE float from_bits(Tag<float>, u64 bits) { return f32(unsigned(bits)); }
INLINE double from_bits(Tag<double>, u64 bits) { return f64(bits); }
template <class T>
INLINE unsigned to_bits(T x) {
  return u8(x);
}
INLINE unsigned to_bits(f16 x) { return x.bits; }
INLINE unsigned to_bits(bf16 x) { return x.bits; }
INLINE unsigned to_bits(int x) { return x; }
INLINE unsigned to_bits(float x) { return __float_as_uint(x); }
INLINE u64 to_bits(i64 x) { return x; }
INLINE u64 to_bits(double x) { return __double_as_longlong(x); }

template <class To, class From>
INLINE To op_bitcast(Tag<To> to, From x) {
  return from_bits(to, to_bits(x));
}

template <class To, class From>
INLINE To op_cast(Tag<To>, From x) {
  return To(x);
}

// The hardware saturates, but gives the lowest integer for some NaNs.
#define FLOAT_TO_INTEGERS(F, to_int, to_i64)                                              \
  INLINE int op_cast(Tag<int>, F x) { return x == x ? to_int(x) : 0; }                    \
  INLINE i64 op_cast(Tag<i64>, F x) { return x == x ? to_i64(x) : 0; }                    \
  INLINE i8 op_cast(Tag<i8>, F x) { return max(-128, min(127, op_cast(Tag<int>{}, x))); } \
  INLINE u8 op_cast(Tag<u8>, F x) { return max(0, min(255, op_cast(Tag<int>{}, x))); }
FLOAT_TO_INTEGERS(float, __float2int_rz, __float2ll_rz)
FLOAT_TO_INTEGERS(double, __double2int_rz, __double2ll_rz)

INLINE float op_cast(Tag<float>, bf16 x) { return f32(unsigned(x.bits) << 16); }
INLINE float op_cast(Tag<float>, f16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

// One instruction rounds two values, and at a higher rate than the one that rounds one.
#define NARROWING(H)                                                           \
  INLINE unsigned narrow_pair(Tag<H>, float low, float high) {                 \
    unsigned pair;                                                             \
    asm("cvt.rn." #H "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low)); \
    return pair;                                                               \
  }                                                                            \
  INLINE H op_cast(Tag<H> to, float x) { return from_bits(to, narrow_pair(to, x, 0.f)); }
NARROWING(f16)
NARROWING(bf16)

#define PAIR_MAXIMUM(H)                                              \
  INLINE unsigned maximum_of_pairs(Tag<H>, unsigned a, unsigned b) { \
    asm("max.NaN." #H "x2 %0, %0, %1;" : "+r"(a) : "r"(b));          \
    return a;                                                        \
  }
PAIR_MAXIMUM(f16)
PAIR_MAXIMUM(bf16)

template <class T>
INLINE T op_where(bool mask, T a, T b) {
  return mask ? a : b;
}
template <class T>
INLINE bool op_eq(T a, T b) {
  return a == b;
}
template <class T>
INLINE bool op_ne(T a, T b) {
  return a != b;
}
template <class T>
INLINE bool op_lt(T a, T b) {
  return a < b;
}
template <class T>
INLINE bool op_le(T a, T b) {
  return a <= b;
}
template <class T>
INLINE T op_and(T a, T b) {
  return a & b;
}
template <class T>
INLINE T op_or(T a, T b) {
  return a | b;
}
template <class T>
INLINE T op_xor(T a, T b) {
  return a ^ b;
}
INLINE bool op_not(bool a) { return !a; }

// Unsigned arithmetic wraps, where signed overflow would be undefined.
#define INTEGER_OPERATIONS(I, U)                                             \
  INLINE I op_add(I a, I b) { return U(a) + U(b); }                          \
  INLINE I op_sub(I a, I b) { return U(a) - U(b); }                          \
  INLINE I op_mul(I a, I b) { return U(a) * U(b); }                          \
  INLINE I op_neg(I a) { return -U(a); }                                     \
  INLINE I op_abs(I a) { return a < 0 ? op_neg(a) : a; }                     \
  INLINE I op_div(I a, I b) { return U(b) + 1 <= 1 ? op_mul(a, b) : a / b; } \
  INLINE I op_rem(I a, I b) { return op_sub(a, op_mul(op_div(a, b), b)); }   \
  INLINE I op_div_unsigned(I a, I b) { return U(a) / U(b); }                 \
  INLINE I op_rem_unsigned(I a, I b) { return U(a) % U(b); }                 \
  INLINE I op_shl(I a, I b) { return U(b) < 8 * sizeof(I) ? U(a) << b : 0; } \
  INLINE I op_shr(I a, I b) { return a >> min(U(b), U(8 * sizeof(I) - 1)); } \
  INLINE I op_maximum(I a, I b) { return max(a, b); }                        \
  INLINE I op_minimum(I a, I b) { return min(a, b); }
INTEGER_OPERATIONS(int, unsigned)
INTEGER_OPERATIONS(i64, u64)

#define FLOAT_OPERATIONS(F, suffix)                               \
  INLINE F op_add(F a, F b) { return a + b; }                     \
  INLINE F op_sub(F a, F b) { return a - b; }                     \
  INLINE F op_mul(F a, F b) { return a * b; }                     \
  INLINE F op_div(F a, F b) { return a / b; }                     \
  INLINE F op_neg(F a) { return -a; }                             \
  INLINE F op_abs(F a) { return fabs##suffix(a); }                \
  INLINE F op_rem(F a, F b) { return fmod##suffix(a, b); }        \
  INLINE F op_fma(F a, F b, F c) { return fma##suffix(a, b, c); } \
  INLINE F op_sqrt(F a) { return sqrt##suffix(a); }               \
  INLINE F op_rsqrt(F a) { return rsqrt##suffix(a); }             \
  INLINE F op_exp(F a) { return exp##suffix(a); }                 \
  INLINE F op_exp2(F a) { return exp2##suffix(a); }               \
  INLINE F op_log(F a) { return log##suffix(a); }                 \
  INLINE F op_log2(F a) { return log2##suffix(a); }               \
  INLINE F op_expm1(F a) { return expm1##suffix(a); }             \
  INLINE F op_pow(F a, F b) { return pow##suffix(a, b); }         \
  INLINE F op_log1p(F a) { return log1p##suffix(a); }             \
  INLINE F op_erf(F a) { return erf##suffix(a); }                 \
  INLINE F op_erfc(F a) { return erfc##suffix(a); }               \
  INLINE F op_floor(F a) { return floor##suffix(a); }             \
  INLINE F op_rint(F a) { return rint##suffix(a); }               \
  INLINE F op_tanh(F a) { return tanh##suffix(a); }               \
  INLINE F op_sin(F a) { return sin##suffix(a); }                 \
  INLINE F op_cos(F a) { return cos##suffix(a); }
FLOAT_OPERATIONS(float, f)
FLOAT_OPERATIONS(double, )

#define FLOAT_INSTRUCTION(name, instruction) \
  INLINE float name(float a) {               \
    asm(instruction " %0, %0;" : "+f"(a));   \
    return a;                                \
  }
FLOAT_INSTRUCTION(op_exp2_approximate, "ex2.approx.ftz.f32")
FLOAT_INSTRUCTION(op_tanh_approximate, "tanh.approx.f32")
INLINE float op_exp_approximate(float a) { return op_exp2_approximate(a * 1.44269504f); }
INLINE float op_log_approximate(float a) { return __logf(a); }
INLINE float op_sin_approximate(float a) { return __sinf(a); }
INLINE float op_cos_approximate(float a) { return __cosf(a); }

// From exp(-|a|), which cannot overflow. The divisor is then in [1, 2], so one correction of the
// hardware's reciprocal does for a division.
FLOAT_INSTRUCTION(rough_reciprocal, "rcp.approx.ftz.f32")
INLINE float op_sigmoid(float a) {
  const float small = expf(-fabsf(a));
  const float dividend = a < 0 ? small : 1.f, divisor = 1 + small;
  const float reciprocal = rough_reciprocal(divisor), quotient = dividend * reciprocal;
  return fmaf(fmaf(-divisor, quotient, dividend), reciprocal, quotient);
}
INLINE double op_sigmoid(double a) {
  const double small = exp(-fabs(a));
  return (a < 0 ? small : 1.) / (1 + small);
}

INLINE float op_exp_diff(float a) { return __expf(a); }
INLINE double op_exp_diff(double a) { return exp(a); }
INLINE float op_exp_diff_approximate(float a) { return op_exp_approximate(a); }

#define FLOAT_EXTREME(name, which)                         \
  INLINE float name(float a, float b) {                    \
    asm(#which ".NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); \
    return a;                                              \
  }                                                        \
  INLINE double name(double a, double b) { return a == a && b == b ? f##which(a, b) : a + b; }
FLOAT_EXTREME(op_maximum, max)
FLOAT_EXTREME(op_minimum, min)

// What a running maximum subtracts: a stretch of -inf must add zeros, not exp(-inf + inf).
template <class F>
INLINE F shift_for(F maximum) {
  return maximum == F(f32(0xff800000)) ? F(0) : maximum;
}

// A sum of exponentials taken against one maximum, restated against a larger one.
template <class F>
INLINE F rescaled(F sum, F from, F to, F rate) {
  return from == to || from == F(f32(0xff800000)) ? sum : sum * op_exp_diff((from - to) * rate);
}

// The type that an element is computed in.
template <class T>
INLINE auto widened(T x) {
  if constexpr (sizeof(T) == 1)
    return int(x);
  else if constexpr (sizeof(T) == 2)
    return op_cast(Tag<float>{}, x);
  else
    return x;
}
