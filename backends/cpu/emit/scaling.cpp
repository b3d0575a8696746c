#include "backends/cpu/emit/scaling.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

namespace pto::jit::cpu {
namespace {

constexpr int kCurrentRounding = 4;

/// Applies an AVX-512 instruction to each register of `model`. A short vector is padded, so that a
/// value has the same bits in sweeps of any width.
template <class Emit>
Lanes by_register(Code& code, Lanes model, const Emit& emit) {
  auto* type = llvm::cast<llvm::FixedVectorType>(model->getType());
  const unsigned lanes = 512 / type->getScalarSizeInBits();
  const unsigned count = type->getNumElements();

  llvm::SmallVector<Lanes> results;
  for (unsigned first = 0; first < count; first += lanes) {
    const auto part = [&](Lanes whole) {
      llvm::SmallVector<int> chosen;
      for (unsigned lane = 0; lane < lanes; ++lane)
        chosen.push_back(static_cast<int>((first + lane) % count));
      return code.CreateShuffleVector(whole, chosen);
    };
    results.push_back(emit(part, lanes));
  }
  if (results.size() > 1) return llvm::concatenateVectors(code, results);
  return code.CreateShuffleVector(results[0], llvm::createSequentialMask(0, count, 0));
}

}  // namespace

bool has_scaling(const Code& code, Lanes model) {
  return code.machine.scales_floats && model->getType()->isVectorTy();
}

Lanes emit_fraction(Code& code, Lanes value) {
  constexpr int kFloorQuietly = 9;
  return by_register(code, value, [&](const auto& part, unsigned lanes) {
    Lanes x = part(value);
    return code.CreateIntrinsic(
        x->getType(), llvm::Intrinsic::x86_avx512_mask_reduce_ps_512,
        {x, code.getInt32(kFloorQuietly), x, code.getIntN(lanes, (1U << lanes) - 1),
         code.getInt32(kCurrentRounding)});
  });
}

Lanes emit_scale(Code& code, Lanes value, Lanes exponent, Lanes keep) {
  const auto instruction = value->getType()->getScalarType()->isFloatTy()
                               ? llvm::Intrinsic::x86_avx512_mask_scalef_ps_512
                               : llvm::Intrinsic::x86_avx512_mask_scalef_pd_512;
  return by_register(code, value, [&](const auto& part, unsigned lanes) {
    Lanes x = part(value);
    // Masking the instruction itself spares the slow path that an underflowing lane would take.
    return code.CreateIntrinsic(
        x->getType(), instruction,
        {x, part(exponent), llvm::Constant::getNullValue(x->getType()),
         code.CreateBitCast(part(keep), code.getIntNTy(lanes)), code.getInt32(kCurrentRounding)});
  });
}

}  // namespace pto::jit::cpu
