#include "backends/cpu/emit/narrow_floats.hpp"

#include <cmath>

#include "jit/ir/float_formats.hpp"

namespace pto::jit::cpu {
namespace {

Lanes word_like(Lanes model, std::uint32_t bits) {
  return llvm::ConstantInt::get(model->getType(), bits);
}

/// Drops the low `count` bits, rounding to nearest even.
Lanes shifted_out(Code& code, Lanes bits, int count) {
  const Lanes to_even = code.CreateAdd(code.CreateAnd(code.CreateLShr(bits, count), 1),
                                       word_like(bits, (1U << (count - 1)) - 1));
  return code.CreateLShr(code.CreateAdd(bits, to_even), count);
}

/// Multiplying by a power of two moves the bias, and normalises a subnormal.
Lanes fp16_by_hand(Code& code, Lanes half, llvm::Type* single) {
  constexpr SmallFloat kFormat = format_of(DType::FP16);
  const Lanes size = code.CreateAnd(half, 0x7fff);
  const Lanes moved = code.CreateShl(size, kFormat.dropped_bits());
  const Lanes finite =
      code.CreateFMul(code.CreateBitCast(moved, single),
                      llvm::ConstantFP::get(single, std::ldexp(1.0, 127 - kFormat.bias)));
  const Lanes bits = code.CreateSelect(code.CreateICmpUGE(size, word_like(size, kFormat.overflow)),
                                       code.CreateOr(moved, 0x7f800000),
                                       code.CreateBitCast(finite, half->getType()));
  return code.CreateBitCast(code.CreateOr(bits, code.CreateShl(code.CreateXor(half, size), 16)),
                            single);
}

/// Adding a power of two leaves a subnormal's bits, rounded, at the bottom of the mantissa.
Lanes narrowed_by_hand(Code& code, Lanes x, Lanes bits, DType to) {
  const SmallFloat format = format_of(to);
  const Lanes size = code.CreateAnd(bits, 0x7fffffff);
  const Lanes power =
      llvm::ConstantFP::get(x->getType(), std::ldexp(1.0, 23 + format.last_place()));
  const Lanes subnormal = code.CreateSub(
      code.CreateBitCast(code.CreateFAdd(code.CreateBitCast(size, x->getType()), power),
                         bits->getType()),
      code.CreateBitCast(power, bits->getType()));
  const Lanes normal = code.CreateBinaryIntrinsic(
      llvm::Intrinsic::umin,
      shifted_out(code, code.CreateSub(size, word_like(size, format.rebias())),
                  format.dropped_bits()),
      word_like(size, format.overflow));
  const Lanes rounded = code.CreateSelect(
      code.CreateICmpULT(size, word_like(size, format.least_normal())), subnormal, normal);
  return code.CreateOr(
      code.CreateSelect(code.CreateFCmpUNO(x, x), word_like(size, format.nan), rounded),
      code.CreateLShr(code.CreateXor(bits, size), 32 - (8 * bytes_of(to))));
}

/// E5M2 is the high byte of an FP16. E4M3, with its sign spread over the spare bit of the exponent
/// and then cleared from it, is an FP16 that is 256 times too small.
Lanes from_fp8(Code& code, Lanes x, DType from) {
  const Lanes wide = code.CreateSExt(x, Code::like(x, code.getInt16Ty()));
  if (from == DType::FP8_E5M2) return from_narrow(code, code.CreateShl(wide, 8), DType::FP16);
  const Lanes is_nan =
      code.CreateICmpEQ(code.CreateAnd(wide, 0x7f), word_like(wide, format_of(from).nan));
  const Lanes half = code.CreateSelect(is_nan, word_like(wide, format_of(DType::FP16).nan),
                                       code.CreateAnd(code.CreateShl(wide, 7), 0xbfff));
  const Lanes small = from_narrow(code, half, DType::FP16);
  return code.CreateFMul(small, llvm::ConstantFP::get(small->getType(), 256));
}

}  // namespace

Lanes from_narrow(Code& code, Lanes x, DType from) {
  if (is_fp8(from)) return from_fp8(code, x, from);
  llvm::Type* single = Code::like(x, code.getFloatTy());
  // Without the fence LLVM narrows comparisons back to FP16, and then makes them lane by lane.
  if (from == DType::FP16 && code.machine.converts_fp16)
    return code.CreateArithmeticFence(
        code.CreateFPExt(code.CreateBitCast(x, Code::like(x, code.getHalfTy())), single), single);
  const Lanes bits = code.CreateZExt(x, Code::like(x, code.getInt32Ty()));
  return from == DType::FP16 ? fp16_by_hand(code, bits, single)
                             : code.CreateBitCast(code.CreateShl(bits, 16), single);
}

Lanes to_narrow(Code& code, Lanes x, DType to) {
  llvm::Type* narrow = Code::like(x, code.register_type(to));
  if (to == DType::FP16 && code.machine.converts_fp16)
    return code.CreateBitCast(code.CreateFPTrunc(x, Code::like(x, code.getHalfTy())), narrow);
  const Lanes bits = code.CreateBitCast(x, Code::like(x, code.getInt32Ty()));
  if (to != DType::BF16) return code.CreateTrunc(narrowed_by_hand(code, x, bits, to), narrow);
  const Lanes rounded = shifted_out(code, bits, 16);
  return code.CreateTrunc(
      code.CreateSelect(code.CreateFCmpUNO(x, x), word_like(bits, 0x7fc0), rounded), narrow);
}

}  // namespace pto::jit::cpu
