// The processor that code is generated for.
#pragma once

#include <cstdint>
#include <string>

namespace pto::jit::cpu {

/// The instructions for narrow factors that products may use. All need 64-byte vectors.
struct MatrixUnits {
  bool byte_dots = false;
  bool bf16_dots = false;
  bool tiles = false;
};

struct Machine {
  std::string cpu;       ///< As LLVM names it.
  std::string features;  ///< As LLVM lists them.
  int vector_bytes = 16;
  std::int64_t cache_bytes = 0;  ///< The largest cache that a core has to itself.
  std::int64_t shared_cache_bytes = 0;
  bool converts_fp16 = true;  ///< With an instruction.
  bool scales_floats = false;
  MatrixUnits units = {};
  /// LLVM IR with functions to call in place of instructions, so that tests can run code for a
  /// processor that is not here. Each has the name of its intrinsic, less "llvm.".
  std::string stand_ins = {};

  /// This processor, as PTO_CPU_ISA limits it.
  static Machine detect();

  /// Without what sets this model apart from others with vectors as wide, such as `units`.
  [[nodiscard]] Machine generic() const;
  /// A C expression for whether the running processor has all of a `generic` one's instructions.
  [[nodiscard]] std::string test_in_c() const;

  [[nodiscard]] std::string key() const;
  [[nodiscard]] int vector_registers() const { return vector_bytes == 64 ? 32 : 16; }
};

inline constexpr int kCacheLine = 64;
/// The rows of an AMX tile, and the 32-bit words in each.
inline constexpr int kTileSide = 16;
/// What one compare-and-swap can replace.
inline constexpr int kWidestAtomicBytes = 16;

}  // namespace pto::jit::cpu
