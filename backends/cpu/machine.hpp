// The processor that code is generated for. machine.cpp is the only file that knows about x86.
#pragma once

#include <cstdint>
#include <string>

namespace llvm {
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace pto::jit::cpu {

struct Machine {
  std::string cpu;       ///< As LLVM names it.
  std::string features;  ///< As LLVM lists them.
  int vector_bytes = 16;
  std::int64_t cache_bytes = 0;  ///< The largest cache that a core has to itself.

  /// This processor, capped by PTO_CPU_ISA.
  static Machine detect();

  [[nodiscard]] std::string key() const;

  /// `value * 2^exponent` where `keep` holds and zero elsewhere, with an integral float exponent.
  /// Null if the machine has no instruction for it.
  llvm::Value* scale(llvm::IRBuilderBase& builder, llvm::Value* value, llvm::Value* exponent, llvm::Value* keep) const;
};

inline constexpr int kCacheLine = 64;

}  // namespace pto::jit::cpu
