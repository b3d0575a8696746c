#include "backends/cpu/emit/arithmetic.hpp"

#include <llvm/Analysis/VectorUtils.h>

#include "backends/cpu/emit/maths.hpp"
#include "backends/cpu/emit/narrow_floats.hpp"

namespace pto::jit::cpu {
namespace {

namespace intrinsic = llvm::Intrinsic;

Lanes integer_like(Lanes model, std::int64_t value) {
  return llvm::ConstantInt::getSigned(model->getType(), value);
}

/// The machine's own maximum is right but for a NaN or zero `bound`. Those are mended by bit masks
/// that are worked out once, outside the loop.
Lanes bounded(Code& code, Op op, Lanes x, Lanes bound) {
  const auto spread = [&](Lanes scalar) {
    return x->getType()->isVectorTy() ? code.splat(scalar, Code::lanes_of(x)) : scalar;
  };
  const Lanes binds =
      op == Op::Max ? code.CreateFCmpOGT(spread(bound), x) : code.CreateFCmpOLT(spread(bound), x);
  const unsigned width = bound->getType()->getScalarSizeInBits();
  Lanes bits = code.CreateBitCast(code.CreateSelect(binds, spread(bound), x),
                                  Code::like(x, code.getIntNTy(width)));

  const Lanes bound_bits = code.CreateBitCast(bound, code.getIntNTy(width));
  const Lanes none = code.getIntN(width, 0);
  const Lanes sign = code.getInt(llvm::APInt::getSignMask(width));
  const Lanes forced_sign =
      code.CreateSelect(code.CreateICmpEQ(bound_bits, op == Op::Max ? none : sign), sign, none);
  bits = op == Op::Max ? code.CreateAnd(bits, spread(code.CreateNot(forced_sign)))
                       : code.CreateOr(bits, spread(forced_sign));
  const Lanes not_a_number = code.CreateSelect(code.CreateFCmpUNO(bound, bound), bound_bits, none);
  return code.CreateBitCast(code.CreateOr(bits, spread(not_a_number)), x->getType());
}

Lanes extreme_of_vectors(Code& code, Op op, Lanes a, Lanes b) {
  const Lanes chosen = emit_combine(code, op, a, b);
  // Equal operands differ at most in the sign of a zero.
  llvm::Type* bits = Code::like(a, code.getIntNTy(a->getType()->getScalarSizeInBits()));
  const Lanes merged =
      code.CreateBinOp(op == Op::Max ? llvm::Instruction::And : llvm::Instruction::Or,
                       code.CreateBitCast(a, bits), code.CreateBitCast(b, bits));
  return code.CreateSelect(code.CreateFCmpOEQ(a, b), code.CreateBitCast(merged, a->getType()),
                           chosen);
}

Lanes extreme(Code& code, Op op, Lanes a, Lanes b) {
  if (llvm::getSplatValue(a) != nullptr) std::swap(a, b);
  const Lanes bound = b->getType()->isVectorTy() ? llvm::getSplatValue(b) : b;
  return bound != nullptr ? bounded(code, op, a, bound) : extreme_of_vectors(code, op, a, b);
}

Lanes on_floats(Code& code, Op op, Lanes a, Lanes b, Lanes c) {
  switch (op) {
    case Op::Neg: return code.CreateFNeg(a);
    case Op::Abs: return code.CreateUnaryIntrinsic(intrinsic::fabs, a);
    case Op::Exp: return emit_exp(code, a);
    case Op::Exp2: return emit_exp2(code, a);
    case Op::Log: return emit_log(code, a);
    case Op::Log2: return emit_log2(code, a);
    case Op::Expm1: return emit_expm1(code, a);
    case Op::Pow: return emit_pow(code, a, b);
    case Op::Sqrt: return code.CreateUnaryIntrinsic(intrinsic::sqrt, a);
    case Op::Rsqrt:
      return code.CreateFDiv(llvm::ConstantFP::get(a->getType(), 1.0),
                             code.CreateUnaryIntrinsic(intrinsic::sqrt, a));
    case Op::Tanh: return emit_tanh(code, a);
    case Op::Sin: return emit_sin(code, a);
    case Op::Cos: return emit_cos(code, a);
    case Op::Erf: return emit_erf(code, a);
    case Op::Erfc: return emit_erfc(code, a);
    case Op::Sigmoid: return emit_sigmoid(code, a);
    case Op::Log1p: return emit_log1p(code, a);
    case Op::Floor: return code.CreateUnaryIntrinsic(intrinsic::floor, a);
    case Op::Rint: return code.CreateUnaryIntrinsic(intrinsic::nearbyint, a);
    case Op::Add: return code.CreateFAdd(a, b);
    case Op::Sub: return code.CreateFSub(a, b);
    case Op::Mul: return code.CreateFMul(a, b);
    case Op::Div: return code.CreateFDiv(a, b);
    case Op::Rem: return code.CreateFRem(a, b);
    case Op::Max:
    case Op::Min: return extreme(code, op, a, b);
    case Op::Eq: return code.CreateFCmpOEQ(a, b);
    case Op::Ne: return code.CreateFCmpUNE(a, b);
    case Op::Lt: return code.CreateFCmpOLT(a, b);
    case Op::Le: return code.CreateFCmpOLE(a, b);
    // Fused wherever the machine can, and never a library call.
    case Op::Fma: return code.CreateIntrinsic(a->getType(), intrinsic::fmuladd, {a, b, c});
    default: internal_error(fmt::format("no CPU code for {} on floats", info(op).name));
  }
}

Lanes quotient(Code& code, Value node, Lanes a, Lanes b) {
  if (divides_unsigned(node)) return code.CreateUDiv(a, b);
  // The two divisors that can trap both give a * b.
  const Lanes traps = code.CreateICmpULE(code.CreateAdd(b, integer_like(b, 1)), integer_like(b, 1));
  return code.CreateSelect(traps, code.CreateMul(a, b),
                           code.CreateSDiv(a, code.CreateSelect(traps, integer_like(b, 1), b)));
}

/// LLVM's shifts are undefined from the width of the type on.
Lanes shifted(Code& code, Op op, Lanes x, Lanes count) {
  const Lanes most = integer_like(x, x->getType()->getScalarSizeInBits() - 1);
  const Lanes bounded_count = code.CreateBinaryIntrinsic(intrinsic::umin, count, most);
  if (op == Op::Shr) return code.CreateAShr(x, bounded_count);
  return code.CreateSelect(code.CreateICmpULE(count, most), code.CreateShl(x, bounded_count),
                           integer_like(x, 0));
}

Lanes on_integers(Code& code, Value node, Lanes a, Lanes b) {
  switch (node->op) {
    case Op::Neg: return code.CreateNeg(a);
    case Op::Abs: return code.CreateBinaryIntrinsic(intrinsic::abs, a, code.getFalse());
    case Op::Not: return code.CreateNot(a);
    case Op::Add: return code.CreateAdd(a, b);
    case Op::Sub: return code.CreateSub(a, b);
    case Op::Mul: return code.CreateMul(a, b);
    case Op::Div: return quotient(code, node, a, b);
    case Op::Rem: return code.CreateSub(a, code.CreateMul(quotient(code, node, a, b), b));
    case Op::Max:
    case Op::Min: return emit_combine(code, node->op, a, b);
    case Op::And: return code.CreateAnd(a, b);
    case Op::Or: return code.CreateOr(a, b);
    case Op::Xor: return code.CreateXor(a, b);
    case Op::Shl:
    case Op::Shr: return shifted(code, node->op, a, b);
    case Op::Eq: return code.CreateICmpEQ(a, b);
    case Op::Ne: return code.CreateICmpNE(a, b);
    case Op::Lt: return code.CreateICmpSLT(a, b);
    case Op::Le: return code.CreateICmpSLE(a, b);
    default: internal_error(fmt::format("no CPU code for {} on integers", info(node->op).name));
  }
}

Lanes saturate(Code& code, Lanes x, DType to) {
  llvm::Type* type = Code::like(x, code.register_type(to));
  Lanes result = to == DType::UINT8 ? code.CreateFPToUI(x, type) : code.CreateFPToSI(x, type);
  for (const bool positive : {false, true}) {
    const Number limit = limit_of(to, positive);
    const Lanes bound = llvm::ConstantFP::get(x->getType(), static_cast<double>(limit.integer()));
    result =
        code.CreateSelect(positive ? code.CreateFCmpOGE(x, bound) : code.CreateFCmpOLE(x, bound),
                          llvm::ConstantInt::get(type, encode(to, limit)), result);
  }
  return code.CreateSelect(code.CreateFCmpUNO(x, x), llvm::Constant::getNullValue(type), result);
}

Lanes reinterpreted(Code& code, Lanes x, DType from, DType to) {
  const auto bits = [&](DType dtype) { return Code::like(x, code.getIntNTy(8 * bytes_of(dtype))); };
  return code.CreateBitCast(code.CreateZExtOrTrunc(code.CreateBitCast(x, bits(from)), bits(to)),
                            Code::like(x, code.register_type(to)));
}

}  // namespace

Lanes emit_cast(Code& code, Lanes x, DType from, DType to) {
  if (is_narrow_float(from)) return from_narrow(code, x, from);
  if (is_narrow_float(to)) return to_narrow(code, x, to);
  llvm::Type* type = Code::like(x, code.register_type(to));
  if (is_float(from)) {
    if (to == DType::Bool) return code.CreateFCmpUNE(x, llvm::Constant::getNullValue(x->getType()));
    return is_float(to) ? code.CreateFPCast(x, type) : saturate(code, x, to);
  }
  if (to == DType::Bool) return code.CreateIsNotNull(x);
  const bool is_signed = from != DType::UINT8 && from != DType::Bool;
  if (is_float(to)) return is_signed ? code.CreateSIToFP(x, type) : code.CreateUIToFP(x, type);
  // With a low half of its own, LLVM finds the high half of a product without widening its lanes.
  const auto* product = llvm::dyn_cast<llvm::BinaryOperator>(x);
  if (product != nullptr && product->getOpcode() == llvm::Instruction::Mul &&
      bytes_of(to) < bytes_of(from))
    return code.CreateMul(code.CreateTrunc(product->getOperand(0), type),
                          code.CreateTrunc(product->getOperand(1), type));
  return code.CreateIntCast(x, type, is_signed);
}

Lanes emit_elementwise(Code& code, Value node, std::span<const Lanes> operands) {
  const auto at = [&](std::size_t position) {
    return position < operands.size() ? operands[position] : nullptr;
  };
  const DType from = node->operands[0]->dtype();
  switch (node->op) {
    case Op::ExpDiff: return emit_exp_difference(code, at(0), node->attributes.decays);
    case Op::Select: return code.CreateSelect(at(0), at(1), at(2));
    case Op::Cast: return emit_cast(code, at(0), from, node->dtype());
    case Op::Bitcast: return reinterpreted(code, at(0), from, node->dtype());
    default:
      return is_float(from) ? on_floats(code, node->op, at(0), at(1), at(2))
                            : on_integers(code, node, at(0), at(1));
  }
}

Lanes emit_combine(Code& code, Op combiner, Lanes a, Lanes b) {
  const bool is_integral = !a->getType()->isFPOrFPVectorTy();
  if (combiner == Op::Mul) return is_integral ? code.CreateMul(a, b) : code.CreateFMul(a, b);
  if (is_integral)
    return combiner == Op::Add ? code.CreateAdd(a, b)
                               : code.CreateBinaryIntrinsic(
                                     combiner == Op::Max ? intrinsic::smax : intrinsic::smin, a, b);
  if (combiner == Op::Add) return code.CreateFAdd(a, b);
  const Lanes b_if_unordered = code.CreateSelect(
      combiner == Op::Max ? code.CreateFCmpOGT(a, b) : code.CreateFCmpOLT(a, b), a, b);
  return code.CreateSelect(code.CreateFCmpUNO(a, a), a, b_if_unordered);
}

Lanes emit_atomic(Code& code, Value node, Lanes pointer, Lanes term) {
  using enum llvm::AtomicRMWInst::BinOp;
  constexpr auto kRelaxed = llvm::AtomicOrdering::Monotonic;
  const DType dtype = node->dtype();
  const Op combiner = node->attributes.combiner;
  const int bytes = bytes_of(dtype) * (term->getType()->isVectorTy() ? Code::lanes_of(term) : 1);
  const llvm::Align alignment(bytes);
  if (!is_float(dtype)) {
    const auto extremes = dtype == DType::UINT8 ? std::array{UMax, UMin} : std::array{Max, Min};
    return code.CreateAtomicRMW(combiner == Op::Add ? Add : extremes[combiner == Op::Max ? 0 : 1],
                                pointer, term, alignment, kRelaxed);
  }
  const auto widened = [&](Lanes x) { return is_half(dtype) ? from_narrow(code, x, dtype) : x; };
  llvm::Type* bits = code.getIntNTy(8 * bytes);
  llvm::BasicBlock* attempt = code.block("attempt");
  llvm::BasicBlock* updated = code.block("updated");
  code.CreateBr(attempt);
  code.SetInsertPoint(attempt);
  // A torn or stale guess only fails the exchange.
  const Lanes seen =
      code.CreateFreeze(code.CreateAlignedLoad(bits, pointer, alignment, /*isVolatile=*/true));
  const Lanes old = code.CreateBitCast(seen, term->getType());
  Lanes result = on_floats(code, combiner, widened(old), widened(term), nullptr);
  if (is_half(dtype)) result = to_narrow(code, result, dtype);
  const Lanes exchange = code.CreateAtomicCmpXchg(pointer, seen, code.CreateBitCast(result, bits),
                                                  alignment, kRelaxed, kRelaxed);
  code.CreateCondBr(code.CreateExtractValue(exchange, 1), updated, attempt);
  code.SetInsertPoint(updated);
  return old;
}

}  // namespace pto::jit::cpu
