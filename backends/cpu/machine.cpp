#include "backends/cpu/machine.hpp"

#include <cstdlib>
#include <set>

#include <fmt/ranges.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>
#include <unistd.h>

#include "jit/support.hpp"

namespace pto::jit::cpu {
namespace {

constexpr int kCurrentRounding = 4;

struct Level {
  const char* name;
  /// Those that every C compiler can ask about.
  std::vector<const char*> features;
};

bool is_x86() { return llvm::Triple{llvm::sys::getProcessTriple()}.isX86(); }

Level level_of(const Machine& machine) {
  if (machine.vector_bytes == 64)
    return {"x86-64-v4", {"avx512vl", "avx512bw", "avx512dq", "avx512cd"}};
  if (machine.vector_bytes == 32) return {"x86-64-v3", {"avx2", "fma", "bmi2"}};
  return {"x86-64-v2", {"sse4.2", "popcnt"}};
}

/// Applies an AVX-512 instruction to each register of `model`. A short vector is padded, so that a
/// value has the same bits in sweeps of any width.
template <class Emit>
llvm::Value* by_register(const Machine& machine, llvm::IRBuilderBase& builder, llvm::Value* model,
                         const Emit& emit) {
  if (!machine.scales(model)) return nullptr;
  auto* type = llvm::cast<llvm::FixedVectorType>(model->getType());
  const unsigned lanes = 512 / type->getScalarSizeInBits();
  const unsigned count = type->getNumElements();

  llvm::SmallVector<llvm::Value*> results;
  for (unsigned first = 0; first < count; first += lanes) {
    const auto part = [&](llvm::Value* whole) {
      llvm::SmallVector<int> chosen;
      for (unsigned lane = 0; lane < lanes; ++lane)
        chosen.push_back(static_cast<int>((first + lane) % count));
      return builder.CreateShuffleVector(whole, chosen);
    };
    results.push_back(emit(part, lanes));
  }
  if (results.size() > 1) return llvm::concatenateVectors(builder, results);
  return builder.CreateShuffleVector(results[0], llvm::createSequentialMask(0, count, 0));
}

}  // namespace

Machine Machine::detect() {
  std::set<std::string> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures())
    features.insert((feature.second ? "+" : "-") + feature.first().str());
  const bool has_avx2 = features.contains("+avx2") && features.contains("+fma");
  const bool has_avx512 = has_avx2 && features.contains("+avx512vl") &&
                          features.contains("+avx512bw") && features.contains("+avx512dq");

  Machine machine{llvm::sys::getHostCPUName().str(), fmt::format("{}", fmt::join(features, ","))};
  if (has_avx2) machine.vector_bytes = has_avx512 ? 64 : 32;
  machine.cache_bytes = std::max<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10);
  machine.shared_cache_bytes = std::max<std::int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE), 32 << 20);
  machine.converts_fp16 = !is_x86() || features.contains("+f16c");

  const char* setting = std::getenv("PTO_CPU_ISA");
  const std::string_view cap = setting != nullptr && *setting != '\0' ? setting : "avx512";
  if (cap != "avx512" && cap != "avx2" && cap != "sse")
    fail({}, {}, "PTO_CPU_ISA is '{}', but must be avx512, avx2 or sse", cap);
  const int widest = cap == "sse" ? 16 : cap == "avx2" ? 32 : 64;
  if (machine.vector_bytes <= widest) return machine;
  machine.vector_bytes = widest;
  return machine.generic();
}

Machine Machine::generic() const {
  const char* level = is_x86() ? level_of(*this).name : "generic";
  return {
      level, "", vector_bytes, cache_bytes, shared_cache_bytes, !is_x86() || vector_bytes >= 32};
}

std::string Machine::test_in_c() const {
  if (!is_x86()) return "1";
  return fmt::format("__builtin_cpu_supports(\"{}\")",
                     fmt::join(level_of(*this).features, "\") && __builtin_cpu_supports(\""));
}

std::string Machine::key() const {
  return fmt::format("{} {} {} {}", cpu, features, vector_bytes, cache_bytes);
}

bool Machine::scales(const llvm::Value* model) const {
  return vector_bytes == 64 && model->getType()->isVectorTy();
}

llvm::Value* Machine::fraction(llvm::IRBuilderBase& builder, llvm::Value* value) const {
  constexpr int kFloorQuietly = 9;
  const auto instruction = value->getType()->getScalarType()->isFloatTy()
                               ? llvm::Intrinsic::x86_avx512_mask_reduce_ps_512
                               : llvm::Intrinsic::x86_avx512_mask_reduce_pd_512;
  return by_register(*this, builder, value, [&](const auto& part, unsigned lanes) {
    llvm::Value* x = part(value);
    return builder.CreateIntrinsic(
        x->getType(), instruction,
        {x, builder.getInt32(kFloorQuietly), x, builder.getIntN(lanes, (1U << lanes) - 1),
         builder.getInt32(kCurrentRounding)});
  });
}

llvm::Value* Machine::scale(llvm::IRBuilderBase& builder, llvm::Value* value, llvm::Value* exponent,
                            llvm::Value* keep) const {
  const auto instruction = value->getType()->getScalarType()->isFloatTy()
                               ? llvm::Intrinsic::x86_avx512_mask_scalef_ps_512
                               : llvm::Intrinsic::x86_avx512_mask_scalef_pd_512;
  return by_register(*this, builder, value, [&](const auto& part, unsigned lanes) {
    llvm::Value* x = part(value);
    // Masking the instruction itself spares the slow path that an underflowing lane would take.
    return builder.CreateIntrinsic(x->getType(), instruction,
                                   {x, part(exponent), llvm::Constant::getNullValue(x->getType()),
                                    builder.CreateBitCast(part(keep), builder.getIntNTy(lanes)),
                                    builder.getInt32(kCurrentRounding)});
  });
}

}  // namespace pto::jit::cpu
