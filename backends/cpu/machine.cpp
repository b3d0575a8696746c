#include "backends/cpu/machine.hpp"

#include <cstdlib>
#include <set>

#include <fmt/ranges.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/TargetParser/Host.h>
#include <unistd.h>

#include "jit/support.hpp"

namespace pto::jit::cpu {

Machine Machine::detect() {
  std::set<std::string> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures()) features.insert((feature.second ? "+" : "-") + feature.first().str());
  const bool has_avx2 = features.contains("+avx2") && features.contains("+fma");
  const bool has_avx512 = has_avx2 && features.contains("+avx512vl") && features.contains("+avx512bw") && features.contains("+avx512dq");

  Machine machine{llvm::sys::getHostCPUName().str(), fmt::format("{}", fmt::join(features, ","))};
  if (has_avx2) machine.vector_bytes = has_avx512 ? 64 : 32;
  machine.cache_bytes = std::max<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10);

  const char* setting = std::getenv("PTO_CPU_ISA");
  const std::string_view cap = setting != nullptr && *setting != '\0' ? setting : "avx512";
  if (cap != "avx512" && cap != "avx2" && cap != "sse") fail({}, {}, "PTO_CPU_ISA is '{}', but must be avx512, avx2 or sse", cap);
  if (cap == "avx2" && has_avx512) return {"x86-64-v3", "", 32, machine.cache_bytes};
  if (cap == "sse" && has_avx2) return {"x86-64-v2", "", 16, machine.cache_bytes};
  return machine;
}

std::string Machine::key() const { return fmt::format("{} {} {} {}", cpu, features, vector_bytes, cache_bytes); }

llvm::Value* Machine::scale(llvm::IRBuilderBase& builder, llvm::Value* value, llvm::Value* exponent, llvm::Value* keep) const {
  auto* type = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  if (vector_bytes != 64 || type == nullptr) return nullptr;
  const unsigned lanes = 512 / type->getScalarSizeInBits();
  if (type->getNumElements() < lanes) return nullptr;

  constexpr int kCurrentRounding = 4;
  const auto instruction = lanes == 16 ? llvm::Intrinsic::x86_avx512_mask_scalef_ps_512 : llvm::Intrinsic::x86_avx512_mask_scalef_pd_512;
  llvm::SmallVector<llvm::Value*> parts;
  for (unsigned first = 0; first < type->getNumElements(); first += lanes) {
    const auto part = [&](llvm::Value* whole) { return builder.CreateShuffleVector(whole, llvm::createSequentialMask(first, lanes, 0)); };
    llvm::Value* scaled = part(value);
    // Masking the instruction itself spares the slow path that an underflowing lane would take.
    parts.push_back(builder.CreateIntrinsic(scaled->getType(), instruction,
                                            {scaled, part(exponent), llvm::Constant::getNullValue(scaled->getType()),
                                             builder.CreateBitCast(part(keep), builder.getIntNTy(lanes)), builder.getInt32(kCurrentRounding)}));
  }
  return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(builder, parts);
}

}  // namespace pto::jit::cpu
