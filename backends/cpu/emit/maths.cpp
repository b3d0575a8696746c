#include "backends/cpu/emit/maths.hpp"

#include <cmath>
#include <numbers>
#include <vector>

#include "backends/cpu/emit/scaling.hpp"

namespace pto::jit::cpu {
namespace {

using llvm::Intrinsic::ID;

/// `factor * 2^x` in FP32, minimax on [0, 1).
std::vector<double> exp2_fit(double factor) {
  std::vector<double> fit = {1,           0.693151295, 0.240164444, 0.0557999127, 0.00901702978,
                             0.0018671304};
  for (double& coefficient : fit) coefficient *= factor;
  return fit;
}

double inverse_factorial(int n) { return 1 / std::tgamma(n + 1); }

/// Arithmetic in the float type and width of one value.
class Maths {
 public:
  Maths(Code& code, Lanes model)
      : code_(code),
        type_(model->getType()),
        bits_type_(type_->getWithNewType(code.getIntNTy(type_->getScalarSizeInBits()))),
        is_double_(type_->getScalarType()->isDoubleTy()),
        mantissa_(is_double_ ? 52 : 23),
        bias_(is_double_ ? 1023 : 127) {}

  Lanes exp(Lanes x) {
    x = at_most(x, (bias_ + 2) * std::numbers::ln2);
    const Reduced parts = reduce_by_ln2(x);
    return scaled(exp_near_zero(parts.remainder), parts.multiple.real,
                  not_below(x, -(bias_ + mantissa_ + 1) * std::numbers::ln2));
  }

  /// 2^t with t = x log2(e), rounded once.
  Lanes exp_difference(Lanes x, bool decays) {
    if (is_double_) return exp(x);
    const Lanes t = mul(x, real(std::numbers::log2e));
    return decays && !has_scaling(code_, t) ? exp2_of_negative(t) : exp2(t);
  }

  Lanes exp2(Lanes x) {
    const std::vector<double> fit = exp2_fit(1);
    const Lanes keep = not_below(x, -(bias_ + mantissa_ + 1));
    if (!is_double_ && has_scaling(code_, x))
      return emit_scale(code_, polynomial(emit_fraction(code_, x), fit), x, keep);
    x = at_most(x, bias_ + 2);
    const Lanes whole =
        is_double_ ? round(add(x, rounder())).real : unary(llvm::Intrinsic::floor, x);
    const Lanes rest = sub(x, whole);
    return scaled(
        is_double_ ? exp_near_zero(mul(rest, real(std::numbers::ln2))) : polynomial(rest, fit),
        whole, keep);
  }

  /// With no overflow to allow for, one power of two reaches the subnormals if the fit is scaled
  /// down to meet it. The lowest has an exponent field of 0, and so is zero.
  Lanes exp2_of_negative(Lanes x) {
    const int lift = mantissa_ + 1;
    x = at_least(x, -(bias_ + lift));
    const Lanes whole = unary(llvm::Intrinsic::floor, x);
    const Lanes field = to_bits(add(whole, add(rounder(), real(bias_ + lift))));
    return mul(polynomial(sub(x, whole), exp2_fit(std::ldexp(1.0, -lift))),
               from_bits(code_.CreateShl(field, mantissa_)));
  }

  /// It reaches the subnormals as `exp2_of_negative` does.
  Lanes exp_of_negative(Lanes x) {
    if (has_scaling(code_, x)) return exp(x);
    const int lift = mantissa_ + 1;
    const double one = std::ldexp(1.0, -lift);
    const auto [multiple, r] = reduce_by_ln2(at_least(x, -(bias_ + lift) * std::numbers::ln2));
    return mul(fma(fma(exp_tail(r, one), r, real(one)), r, real(one)),
               power_of_two(code_.CreateAdd(multiple.integer, integer(lift))));
  }

  /// Past where the 1 stops counting, the power of two in `expm1_of_small` could overflow.
  Lanes expm1(Lanes x) {
    const double far = mantissa_ + 2;
    const Lanes near = at_least(at_most(x, far), -far);
    const Lanes result = code_.CreateCopySign(expm1_of_small(near), x);
    const Lanes is_far = code_.CreateFCmpOGT(x, real(far));
    return code_.guarded(any(is_far), result,
                         [&] { return code_.CreateSelect(is_far, exp(x), result); });
  }

  /// expm1(2x) / (expm1(2x) + 2), which keeps its relative accuracy near zero.
  Lanes tanh(Lanes x) {
    const Lanes size = at_most(unary(llvm::Intrinsic::fabs, x), 20);
    const Lanes grown = expm1_of_small(add(size, size));
    return code_.CreateCopySign(code_.CreateFDiv(grown, add(grown, real(2))), x);
  }

  Lanes log(Lanes x) {
    const Logarithm parts = split_logarithm(x);
    const Lanes correction = fma(parts.exponent, real(kLn2Low), parts.correction);
    return with_corners_of_log(
        x, fma(parts.exponent, real(kLn2High), add(parts.fraction, correction)));
  }

  Lanes log2(Lanes x) {
    const Logarithm parts = split_logarithm(x);
    return with_corners_of_log(
        x, fma(add(parts.fraction, parts.correction), real(std::numbers::log2e), parts.exponent));
  }

  /// For operands that were FP32, whose logarithm FP64 has digits to spare for.
  Lanes pow(Lanes x, Lanes y) {
    const Lanes size = unary(llvm::Intrinsic::fabs, x);
    const auto is_whole = [&](Lanes a) {
      return code_.CreateFCmpOEQ(unary(llvm::Intrinsic::floor, a), a);
    };
    const Lanes is_one =
        code_.CreateOr(code_.CreateFCmpOEQ(size, real(1)), code_.CreateFCmpOEQ(y, real(0)));
    Lanes result = code_.CreateSelect(is_one, real(1), exp(mul(y, log(size))));
    const Lanes is_odd = code_.CreateAnd(is_whole(y), code_.CreateNot(is_whole(mul(y, real(0.5)))));
    result = code_.CreateSelect(is_odd, code_.CreateCopySign(result, x), result);
    const Lanes is_negative =
        code_.CreateAnd(code_.CreateFCmpOLT(x, real(0)), code_.CreateFCmpOLT(size, real(HUGE_VAL)));
    return code_.CreateSelect(code_.CreateAnd(is_negative, code_.CreateNot(is_whole(y))), real(NAN),
                              result);
  }

  /// The logarithm of the rounded 1 + x, and the first-order effect of that rounding.
  Lanes log1p(Lanes x) {
    const Lanes sum = add(x, real(1));
    const Lanes correction = code_.CreateFDiv(sub(x, sub(sum, real(1))), sum);
    const Lanes is_defined = code_.CreateFCmpORD(correction, correction);
    return code_.CreateCopySign(add(log(sum), code_.CreateSelect(is_defined, correction, real(0))),
                                x);
  }

  /// From exp(-|x|), which cannot overflow, so that the lower tail keeps its subnormals.
  Lanes sigmoid(Lanes x) {
    const Lanes small = exp_of_negative(code_.CreateFNeg(unary(llvm::Intrinsic::fabs, x)));
    return code_.CreateFDiv(code_.CreateSelect(code_.CreateFCmpOLT(x, real(0)), small, real(1)),
                            add(small, real(1)));
  }

  /// An odd polynomial below 1, and 1 - erfc above it.
  Lanes erf(Lanes x) {
    const std::vector<double> single_fit = {0.128379166,  -0.376126267,  0.112835947,
                                            -0.026854212, 0.00518908742, -0.000801686429,
                                            7.87587506e-5};
    const std::vector<double> double_fit = {
        0.12837916709551257,    -0.3761263890318354,   0.11283791670945006,
        -0.02686617064323777,   0.0052239776071164227, -0.00085483259753896921,
        0.00012055294904839708, -1.492473690741966e-5, 1.6447424703317362e-6,
        -1.6208483801871706e-7, 1.3720064546777686e-8, -7.7958988270021422e-10};
    const Lanes size = at_most(unary(llvm::Intrinsic::fabs, x), is_double_ ? 6 : 4);
    const Lanes near =
        fma(size, polynomial(mul(size, size), is_double_ ? double_fit : single_fit), size);
    return code_.CreateCopySign(code_.CreateSelect(code_.CreateFCmpOGE(size, real(1)),
                                                   sub(real(1), erfc_from_one(size)), near),
                                x);
  }

  /// exp(-x^2) / (1 + 2|x|), times a fit in (|x| - k) / (|x| + k) that stays near 1.
  Lanes erfc(Lanes x) {
    const std::vector<double> single_fit = {0.276978391,     -0.0927639157, -0.166031324,
                                            0.164053594,     -0.0542054161, -0.00804737348,
                                            0.00863850709,   0.00128016806, -0.00125095371,
                                            -0.000370280981, 2.29956845e-05};
    const std::vector<double> double_fit = {
        0.2329951186255525,      -0.13962111684056253,    0.01537965210261958,
        0.06809705425469352,     -0.10103906603629584,    0.093732834998319636,
        -0.06633036581238401,    0.037167515537953291,    -0.016197734056238172,
        0.0050319699739963765,   -0.00075777329625974785, -0.00019925667414366369,
        0.00015062169570559023,  -2.439928115695222e-05,  -1.122205541934421e-05,
        5.7098679064917742e-06,  2.9382506618195176e-07,  -8.2558044217020066e-07,
        7.4624026709969036e-08,  1.1013209627863077e-07,  -1.7903857865311667e-08,
        -1.4097691451427016e-08, 1.830102785039184e-09,   1.2516495510350196e-09};
    // As in `exp2_of_negative`, the last power of two is zero.
    const int lift = mantissa_ + 1;
    const Lanes a =
        at_most(unary(llvm::Intrinsic::fabs, x), std::sqrt((bias_ + lift) * std::numbers::ln2));
    const Lanes k = real(is_double_ ? 4 : 2);
    const Lanes fit =
        polynomial(code_.CreateFDiv(sub(a, k), add(a, k)), is_double_ ? double_fit : single_fit);

    // The square of the leading half is exact, and the rest joins the exponent once that is small.
    const Lanes high = from_bits(
        code_.CreateShl(code_.CreateLShr(to_bits(a), mantissa_ / 2 + 1), mantissa_ / 2 + 1));
    const auto [multiple, exponent] = round(fma(mul(a, a), real(-std::numbers::log2e), rounder()));
    const Lanes remainder = add(fma(multiple, real(-kLn2High), code_.CreateFNeg(mul(high, high))),
                                fma(multiple, real(-kLn2Low), mul(sub(high, a), add(high, a))));
    const Lanes decay = exp_near_zero(remainder);
    const Lanes divisor = fma(a, real(std::ldexp(2.0, lift)), real(std::ldexp(1.0, lift)));
    const Lanes tail = mul(code_.CreateFDiv(fma(fit, decay, decay), divisor),
                           power_of_two(code_.CreateAdd(exponent, integer(lift))));
    return code_.CreateSelect(code_.CreateFCmpOLT(x, real(0)), sub(real(2), tail), tail);
  }

  /// sin(x + quarter_turns * pi / 2) in FP64, from `terms` terms of each series.
  Lanes sine(Lanes x, int quarter_turns, int terms) {
    // The first three have 33 bits, so their products with a multiple below 2^20 are exact.
    constexpr double kHalfPi[] = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                  0x1.b839a252049c1p-104};
    const Rounded multiple = round(fma(x, real(2 / std::numbers::pi), rounder()));
    Lanes r = x;
    for (const double piece : kHalfPi) r = fma(multiple.real, real(-piece), r);

    std::vector<double> sine_series;
    std::vector<double> cosine_series;
    for (int k = 0; k < terms; ++k) {
      sine_series.push_back((k % 2 == 0 ? 1 : -1) * inverse_factorial((2 * k) + 1));
      cosine_series.push_back((k % 2 == 0 ? 1 : -1) * inverse_factorial(2 * k));
    }
    const Lanes z = mul(r, r);
    const Lanes quadrant = code_.CreateAdd(multiple.integer, integer(quarter_turns));
    const auto has_bit = [&](int bit) {
      return code_.CreateIsNotNull(code_.CreateAnd(quadrant, integer(bit)));
    };
    const Lanes size = code_.CreateSelect(has_bit(1), polynomial(z, cosine_series),
                                          mul(r, polynomial(z, sine_series)));
    const Lanes result = code_.CreateSelect(has_bit(2), code_.CreateFNeg(size), size);

    const Lanes is_far = code_.CreateFCmpOGT(unary(llvm::Intrinsic::fabs, x), real(1e6));
    return code_.guarded(any(is_far), result, [&] {
      return code_.CreateSelect(
          is_far, unary(quarter_turns == 0 ? llvm::Intrinsic::sin : llvm::Intrinsic::cos, x),
          result);
    });
  }

 private:
  struct Rounded {
    Lanes real;
    Lanes integer;
  };
  struct Reduced {
    Rounded multiple;
    Lanes remainder;
  };

  /// log(x) is `exponent` ln(2) + `fraction` + `correction`.
  struct Logarithm {
    Lanes exponent, fraction, correction;
  };

  /// Short enough that its product with any exponent is exact in either type.
  static constexpr double kLn2High = 0x1.62e4p-1;
  static constexpr double kLn2Low = 0x1.7f7d1cf79abcap-20;

  Lanes real(double value) { return llvm::ConstantFP::get(type_, value); }
  Lanes integer(int value) { return llvm::ConstantInt::get(bits_type_, value); }
  Lanes to_bits(Lanes x) { return code_.CreateBitCast(x, bits_type_); }
  Lanes from_bits(Lanes bits) { return code_.CreateBitCast(bits, type_); }
  Lanes add(Lanes a, Lanes b) { return code_.CreateFAdd(a, b); }
  Lanes sub(Lanes a, Lanes b) { return code_.CreateFSub(a, b); }
  Lanes mul(Lanes a, Lanes b) { return code_.CreateFMul(a, b); }
  Lanes fma(Lanes a, Lanes b, Lanes c) {
    return code_.CreateIntrinsic(type_, llvm::Intrinsic::fmuladd, {a, b, c});
  }
  Lanes unary(ID intrinsic, Lanes x) { return code_.CreateUnaryIntrinsic(intrinsic, x); }

  // These three let NaN through.
  Lanes at_least(Lanes x, double limit) {
    return code_.CreateSelect(code_.CreateFCmpOLT(x, real(limit)), real(limit), x);
  }
  Lanes at_most(Lanes x, double limit) {
    return code_.CreateSelect(code_.CreateFCmpOGT(x, real(limit)), real(limit), x);
  }
  Lanes not_below(Lanes x, double limit) { return code_.CreateFCmpUGE(x, real(limit)); }

  Lanes polynomial(Lanes x, const std::vector<double>& rising) {
    Lanes sum = real(rising.back());
    for (auto coefficient = rising.rbegin() + 1; coefficient != rising.rend(); ++coefficient)
      sum = fma(sum, x, real(*coefficient));
    return sum;
  }

  /// Adding this rounds a small number to an integer, and leaves that in the low bits.
  Lanes rounder() { return real(std::ldexp(1.5, mantissa_)); }
  Rounded round(Lanes plus_rounder) {
    return {sub(plus_rounder, rounder()),
            code_.CreateSub(to_bits(plus_rounder), to_bits(rounder()))};
  }

  Reduced reduce_by_ln2(Lanes x) {
    const Rounded multiple = round(fma(x, real(std::numbers::log2e), rounder()));
    return {multiple, fma(multiple.real, real(-kLn2Low), fma(multiple.real, real(-kLn2High), x))};
  }

  /// (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2: a minimax fit for FP32, Taylor's for FP64.
  Lanes exp_tail(Lanes r, double factor = 1) {
    std::vector<double> series;
    if (is_double_)
      for (int n = 2; n <= 13; ++n) series.push_back(inverse_factorial(n));
    else
      series = {0.49999994, 0.16666520, 0.041668393, 0.0083687808, 0.0013814467};
    for (double& coefficient : series) coefficient *= factor;
    return polynomial(r, series);
  }
  Lanes any(Lanes mask) { return type_->isVectorTy() ? code_.CreateOrReduce(mask) : mask; }

  Lanes expm1_of_small(Lanes x) {
    const Reduced parts = reduce_by_ln2(x);
    const Lanes r = parts.remainder;
    const Lanes power = power_of_two(parts.multiple.integer);
    return fma(power, fma(mul(r, r), exp_tail(r), r), sub(power, real(1)));
  }

  /// x = 2^e (1 + f) with 1 + f near 1, and log(1 + f) = 2 atanh(s) with s = f / (2 + f).
  Logarithm split_logarithm(Lanes x) {
    const Lanes is_subnormal = code_.CreateFCmpOLT(x, real(std::ldexp(1.0, 1 - bias_)));
    const Lanes bits =
        to_bits(code_.CreateSelect(is_subnormal, mul(x, real(std::ldexp(1.0, mantissa_ + 1))), x));
    const Lanes exponent =
        code_.CreateAShr(code_.CreateSub(bits, to_bits(real(std::numbers::sqrt2 / 2))), mantissa_);
    const Lanes f =
        sub(from_bits(code_.CreateSub(bits, code_.CreateShl(exponent, mantissa_))), real(1));
    const Lanes e =
        sub(code_.CreateSIToFP(
                code_.CreateTrunc(exponent, type_->getWithNewType(code_.getInt32Ty())), type_),
            code_.CreateSelect(is_subnormal, real(mantissa_ + 1), real(0)));

    std::vector<double> series;
    for (int k = 1; k <= (is_double_ ? 10 : 4); ++k) series.push_back(2.0 / (2 * k + 1));
    const Lanes s = code_.CreateFDiv(f, add(f, real(2)));
    const Lanes z = mul(s, s);
    return {e, f, mul(s, fma(z, polynomial(z, series), code_.CreateFNeg(f)))};
  }

  Lanes with_corners_of_log(Lanes x, Lanes result) {
    const Lanes below =
        code_.CreateSelect(code_.CreateFCmpOEQ(x, real(0)), real(-HUGE_VAL), real(NAN));
    const Lanes finite = code_.CreateSelect(code_.CreateFCmpOLT(x, real(HUGE_VAL)), result, x);
    return code_.CreateSelect(code_.CreateFCmpOLE(x, real(0)), below, finite);
  }

  Lanes exp_near_zero(Lanes r) { return fma(fma(exp_tail(r), r, real(1)), r, real(1)); }

  /// Accurate in absolute terms, up to where it no longer changes 1 - erfc. The FP32 fit is of the
  /// fourth root, which needs no exponential; the FP64 one of exp(x^2) erfc(x), in (x - 3) / (x +
  /// 3).
  Lanes erfc_from_one(Lanes x) {
    if (!is_double_) {
      const Lanes root = polynomial(
          sub(x, real(1)), {0.629769504, -0.415486336, 0.00433457689, 0.0507638566, -0.00362808397,
                            -0.00560934749, 0.00140184176, -1.65483993e-06, -2.20569873e-05});
      const Lanes square = mul(root, root);
      return mul(square, square);
    }
    const std::vector<double> fit = {
        0.17900115118138995,    -0.32623356004303717,   0.24560380171233194,
        -0.15011593650078744,   0.071665837197748743,   -0.024392499318273193,
        0.0042691363475082564,  0.00070774644439015373, -0.00059706235170932843,
        4.5254726354833541e-5,  6.4061820735305467e-5,  -1.2848894512523529e-5,
        -8.0080213194126843e-6, 2.0236031796417566e-6,  1.2801900862962662e-6};
    return mul(exp_of_negative(code_.CreateFNeg(mul(x, x))),
               polynomial(code_.CreateFDiv(sub(x, real(3)), add(x, real(3))), fit));
  }

  Lanes power_of_two(Lanes exponent) {
    return from_bits(code_.CreateShl(code_.CreateAdd(exponent, integer(bias_)), mantissa_));
  }

  /// `value * 2^exponent` where `keep` holds, and zero elsewhere. The exponent is a whole number.
  Lanes scaled(Lanes value, Lanes exponent, Lanes keep) {
    if (has_scaling(code_, value)) return emit_scale(code_, value, exponent, keep);
    // Two steps, since neither a subnormal nor infinity can be built from an exponent alone. The
    // low bits of this are the sum of their exponent fields, and the shifts drop the high ones.
    const Lanes both = code_.CreateSelect(
        keep, to_bits(add(exponent, add(rounder(), real(2 * bias_)))), integer(0));
    const Lanes half = code_.CreateLShr(both, 1);
    return mul(
        mul(code_.CreateSelect(keep, value, real(0)), from_bits(code_.CreateShl(half, mantissa_))),
        from_bits(code_.CreateShl(code_.CreateSub(both, half), mantissa_)));
  }

  Code& code_;
  llvm::Type* type_;
  llvm::Type* bits_type_;
  bool is_double_;
  int mantissa_;
  int bias_;
};

Lanes emit_sine(Code& code, Lanes x, int quarter_turns) {
  const Lanes wide = code.CreateFPExt(x, Code::like(x, code.getDoubleTy()));
  return code.CreateFPTrunc(Maths{code, wide}.sine(wide, quarter_turns, wide == x ? 9 : 6),
                            x->getType());
}

}  // namespace

Lanes emit_exp(Code& code, Lanes x) { return Maths{code, x}.exp(x); }
Lanes emit_exp_difference(Code& code, Lanes x, bool decays) {
  return Maths{code, x}.exp_difference(x, decays);
}
Lanes emit_exp2(Code& code, Lanes x) { return Maths{code, x}.exp2(x); }
Lanes emit_log(Code& code, Lanes x) { return Maths{code, x}.log(x); }
Lanes emit_log2(Code& code, Lanes x) { return Maths{code, x}.log2(x); }
Lanes emit_expm1(Code& code, Lanes x) { return Maths{code, x}.expm1(x); }
Lanes emit_pow(Code& code, Lanes x, Lanes y) {
  llvm::Type* wide = Code::like(x, code.getDoubleTy());
  if (x->getType() == wide) return code.CreateBinaryIntrinsic(llvm::Intrinsic::pow, x, y);
  const Lanes base = code.CreateFPExt(x, wide);
  return code.CreateFPTrunc(Maths{code, base}.pow(base, code.CreateFPExt(y, wide)), x->getType());
}
Lanes emit_log1p(Code& code, Lanes x) { return Maths{code, x}.log1p(x); }
Lanes emit_erf(Code& code, Lanes x) { return Maths{code, x}.erf(x); }
Lanes emit_erfc(Code& code, Lanes x) { return Maths{code, x}.erfc(x); }
Lanes emit_sigmoid(Code& code, Lanes x) { return Maths{code, x}.sigmoid(x); }
Lanes emit_tanh(Code& code, Lanes x) { return Maths{code, x}.tanh(x); }
Lanes emit_sin(Code& code, Lanes x) { return emit_sine(code, x, 0); }
Lanes emit_cos(Code& code, Lanes x) { return emit_sine(code, x, 1); }

}  // namespace pto::jit::cpu
