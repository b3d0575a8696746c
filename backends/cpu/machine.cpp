#include "backends/cpu/machine.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include <fmt/ranges.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "jit/support.hpp"

namespace pto::jit::cpu {
namespace {

/// The values of PTO_CPU_ISA. Each allows the instructions of those before it.
enum class Isa : std::uint8_t { Sse, Avx2, Avx512, Avx512Dot, Amx };
constexpr std::array<std::string_view, 5> kIsaNames = {"sse", "avx2", "avx512", "avx512_dot",
                                                       "amx"};

std::optional<Isa> requested_isa() {
  const char* setting = std::getenv("PTO_CPU_ISA");
  if (setting == nullptr || *setting == '\0') return std::nullopt;
  const auto* const found = std::ranges::find(kIsaNames, setting);
  if (found == kIsaNames.end())
    fail({}, {}, "PTO_CPU_ISA is '{}', but must be one of {}", setting, fmt::join(kIsaNames, ", "));
  return static_cast<Isa>(found - kIsaNames.begin());
}

/// Linux ends a process that uses tiles without asking. Its answer holds for every thread, and for
/// a child of `fork`.
bool obtain_tiles() {
#ifdef SYS_arch_prctl
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

/// Of a processor with AVX-512. Intel's BF16 dot products are slower than its FP32 multiply-adds,
/// so they must be asked for.
MatrixUnits find_units(const std::set<std::string>& features, std::optional<Isa> requested) {
  const Isa isa = requested.value_or(Isa::Amx);
  if (isa < Isa::Avx512Dot) return {};
  const bool has_amx = features.contains("+amx-tile") && features.contains("+amx-bf16") &&
                       features.contains("+amx-int8");
  return {.byte_dots = features.contains("+avx512vnni"),
          .bf16_dots = features.contains("+avx512bf16") && requested.has_value(),
          .tiles = isa == Isa::Amx && has_amx && obtain_tiles()};
}

/// A request for a unit is never met with something else, which would pass for a test of it.
void require_units(const Machine& machine, bool has_amx, Isa isa) {
  if (isa == Isa::Avx512Dot && !machine.units.byte_dots)
    fail({}, {}, "PTO_CPU_ISA is 'avx512_dot', but this processor ({}) lacks AVX-512 VNNI",
         machine.cpu);
  if (isa != Isa::Amx || machine.units.tiles) return;
  if (!has_amx)
    fail({}, {}, "PTO_CPU_ISA is 'amx', but this processor ({}) lacks AMX", machine.cpu);
  fail({}, {},
       "PTO_CPU_ISA is 'amx', but Linux refused this process the tiles; they need version 5.16, "
       "and signal stacks that can hold them");
}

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
  machine.scales_floats = has_avx512;

  const std::optional<Isa> requested = requested_isa();
  if (has_avx512) machine.units = find_units(features, requested);
  if (requested) require_units(machine, features.contains("+amx-tile"), *requested);
  const int widest = requested == Isa::Sse ? 16 : requested == Isa::Avx2 ? 32 : 64;
  if (machine.vector_bytes <= widest) return machine;
  machine.vector_bytes = widest;
  return machine.generic();
}

Machine Machine::generic() const {
  const char* level = is_x86() ? level_of(*this).name : "generic";
  return {.cpu = level,
          .features = "",
          .vector_bytes = vector_bytes,
          .cache_bytes = cache_bytes,
          .shared_cache_bytes = shared_cache_bytes,
          .converts_fp16 = !is_x86() || vector_bytes >= 32,
          .scales_floats = vector_bytes == 64};
}

std::string Machine::test_in_c() const {
  if (!is_x86()) return "1";
  return fmt::format("__builtin_cpu_supports(\"{}\")",
                     fmt::join(level_of(*this).features, "\") && __builtin_cpu_supports(\""));
}

std::string Machine::key() const {
  return fmt::format("{} {} {} {} {:d}{:d}{:d}{}", cpu, features, vector_bytes, cache_bytes,
                     units.byte_dots, units.bf16_dots, units.tiles, stand_ins);
}

}  // namespace pto::jit::cpu
