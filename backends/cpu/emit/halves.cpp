#include "backends/cpu/emit/halves.hpp"

#include <cmath>

namespace pto::jit::cpu {
namespace {

/// FP32 has this many more bits of mantissa than FP16, and a bias that is this much larger.
constexpr int kExtraBits = 13;
constexpr int kExtraBias = 112;
constexpr std::uint32_t kFp16Infinity = 0x7c00;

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
  const Lanes size = code.CreateAnd(half, 0x7fff);
  const Lanes moved = code.CreateShl(size, kExtraBits);
  const Lanes finite = code.CreateFMul(code.CreateBitCast(moved, single),
                                       llvm::ConstantFP::get(single, std::ldexp(1.0, kExtraBias)));
  const Lanes bits = code.CreateSelect(code.CreateICmpUGE(size, word_like(size, kFp16Infinity)),
                                       code.CreateOr(moved, 0x7f800000),
                                       code.CreateBitCast(finite, half->getType()));
  return code.CreateBitCast(code.CreateOr(bits, code.CreateShl(code.CreateXor(half, size), 16)),
                            single);
}

/// Adding a half leaves a subnormal's bits, rounded, at the bottom of the mantissa.
Lanes to_fp16_by_hand(Code& code, Lanes x, Lanes bits) {
  const Lanes size = code.CreateAnd(bits, 0x7fffffff);
  const Lanes half = llvm::ConstantFP::get(x->getType(), 0.5);
  const Lanes subnormal = code.CreateSub(
      code.CreateBitCast(code.CreateFAdd(code.CreateBitCast(size, x->getType()), half),
                         bits->getType()),
      code.CreateBitCast(half, bits->getType()));
  const Lanes normal = code.CreateBinaryIntrinsic(
      llvm::Intrinsic::umin,
      shifted_out(code, code.CreateSub(size, word_like(size, kExtraBias << 23)), kExtraBits),
      word_like(size, kFp16Infinity));
  const Lanes rounded = code.CreateSelect(
      code.CreateICmpULT(size, word_like(size, (kExtraBias + 1) << 23)), subnormal, normal);
  return code.CreateOr(
      code.CreateSelect(code.CreateFCmpUNO(x, x), word_like(size, 0x7e00), rounded),
      code.CreateLShr(code.CreateXor(bits, size), 16));
}

}  // namespace

Lanes from_half(Code& code, Lanes x, DType from) {
  llvm::Type* single = Code::like(x, code.getFloatTy());
  // Without the fence LLVM narrows comparisons back to FP16, and then makes them lane by lane.
  if (from == DType::FP16 && code.machine.converts_fp16)
    return code.CreateArithmeticFence(
        code.CreateFPExt(code.CreateBitCast(x, Code::like(x, code.getHalfTy())), single), single);
  const Lanes bits = code.CreateZExt(x, Code::like(x, code.getInt32Ty()));
  return from == DType::FP16 ? fp16_by_hand(code, bits, single)
                             : code.CreateBitCast(code.CreateShl(bits, 16), single);
}

Lanes to_half(Code& code, Lanes x, DType to) {
  llvm::Type* narrow = Code::like(x, code.getInt16Ty());
  if (to == DType::FP16 && code.machine.converts_fp16)
    return code.CreateBitCast(code.CreateFPTrunc(x, Code::like(x, code.getHalfTy())), narrow);
  const Lanes bits = code.CreateBitCast(x, Code::like(x, code.getInt32Ty()));
  if (to == DType::FP16) return code.CreateTrunc(to_fp16_by_hand(code, x, bits), narrow);
  const Lanes rounded = shifted_out(code, bits, 16);
  return code.CreateTrunc(
      code.CreateSelect(code.CreateFCmpUNO(x, x), word_like(bits, 0x7fc0), rounded), narrow);
}

}  // namespace pto::jit::cpu
