#include "tests/support/cpu_stand_ins.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>

#include <fmt/format.h>

#include "backends/cpu/cpu.hpp"
#include "tests/support/system.hpp"

namespace pto::test {

std::string disassembly_of(const std::string& path) {
  const std::string command = fmt::format("{} -d --no-show-raw-insn '{}'", PTO_TEST_OBJDUMP, path);
  return printed_by([&] {
    if (std::system(command.c_str()) != 0) throw Error{"this failed: " + command};
  });
}

#if PTO_WITH_CPU && defined(__x86_64__)
namespace {

constexpr int kSide = 16;
using Word = std::uint32_t;
using Row = std::array<Word, kSide>;
using TileData = std::array<Row, kSide>;

float flushed(float value) {
  const auto bits = std::bit_cast<Word>(value);
  return std::bit_cast<float>((bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits);
}

/// A product of two BF16 is exact in FP64, so this rounds as a fused multiply-add does.
float add_halves(float sum, Word a, Word b, int half) {
  const auto of = [&](Word pair) {
    return flushed(std::bit_cast<float>(pair >> (16 * half) << 16));
  };
  return flushed(static_cast<float>(flushed(sum) + (static_cast<double>(of(a)) * of(b))));
}

template <class A, class B>
Word dot_of_bytes(Word a, Word b) {
  int sum = 0;
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<A>(a >> shift) * static_cast<B>(b >> shift);
  return sum;
}

void vdpbf16ps(Row& sum, const Row& a, const Row& b) {
  for (int n = 0; n < kSide; ++n)
    sum[n] = std::bit_cast<Word>(
        add_halves(add_halves(std::bit_cast<float>(sum[n]), a[n], b[n], 1), a[n], b[n], 0));
}

void vpdpbusd(Row& sum, const Row& a, const Row& b) {
  for (int n = 0; n < kSide; ++n) sum[n] += dot_of_bytes<std::uint8_t, std::int8_t>(a[n], b[n]);
}

thread_local std::optional<std::array<TileData, 8>> tiles;
std::atomic<int> holders = 0;

/// Where the processor would fault, or do what these functions do not.
void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "AMX stand-in: %s\n", rule);
  std::abort();
}

TileData& tile(std::uint8_t number) {
  require(tiles.has_value(), "this thread has not configured its tiles");
  return tiles.value().at(number);
}

void ldtilecfg(const char* bytes) {
  struct {
    std::uint8_t palette, start_row, reserved[14];
    std::uint16_t row_bytes[16];
    std::uint8_t rows[16];
  } constexpr kWhole{1, 0, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
  require(std::memcmp(bytes, &kWhole, sizeof kWhole) == 0, "the tiles are not all whole");
  if (!tiles) ++holders;
  tiles.emplace();
}

void tilerelease() {
  if (tiles) --holders;
  tiles.reset();
}

void tilezero(std::uint8_t number) { tile(number) = {}; }

void tileloadd(std::uint8_t number, const char* address, std::int64_t stride) {
  for (int m = 0; m < kSide; ++m)
    std::memcpy(&tile(number)[m], address + (m * stride), sizeof(Row));
}

void tilestored(std::uint8_t number, char* address, std::int64_t stride) {
  for (int m = 0; m < kSide; ++m)
    std::memcpy(address + (m * stride), &tile(number)[m], sizeof(Row));
}

/// The even and the odd elements are summed apart, then together, and then added.
void row_of_tdpbf16ps(Row& sum, const Row& a, const TileData& b) {
  float halves[2][kSide] = {};
  for (int half = 0; half < 2; ++half)
    for (int k = 0; k < kSide; ++k)
      for (int n = 0; n < kSide; ++n)
        halves[half][n] = add_halves(halves[half][n], a[k], b[k][n], half);
  for (int n = 0; n < kSide; ++n)
    sum[n] = std::bit_cast<Word>(
        flushed(flushed(std::bit_cast<float>(sum[n])) + flushed(halves[0][n] + halves[1][n])));
}

template <class Byte>
void row_of_tdpb(Row& sum, const Row& a, const TileData& b) {
  for (int k = 0; k < kSide; ++k)
    for (int n = 0; n < kSide; ++n) sum[n] += dot_of_bytes<Byte, Byte>(a[k], b[k][n]);
}

template <auto AddRow>
void tdp(std::uint8_t sum, std::uint8_t a, std::uint8_t b) {
  require(sum != a && sum != b && a != b, "a product's three tiles must differ");
  for (int m = 0; m < kSide; ++m) AddRow(tile(sum)[m], tile(a)[m], tile(b));
}

std::string for_tiles(std::string_view name, std::string_view parameters, auto* function) {
  return fmt::format(R"(
      define void @x86.{0}({1}) {{
        call void inttoptr (i64 {2} to ptr)({1})
        ret void
      }})",
                     name, parameters, std::bit_cast<std::uintptr_t>(function));
}

std::string for_vectors(std::string_view name, std::string_view sum, std::string_view factor,
                        auto* function) {
  return fmt::format(R"(
      define {1} @x86.{0}({1} %sum, {2} %a, {2} %b) {{
        %at_sum = alloca {1}
        %at_a = alloca {2}
        %at_b = alloca {2}
        store {1} %sum, ptr %at_sum
        store {2} %a, ptr %at_a
        store {2} %b, ptr %at_b
        call void inttoptr (i64 {3} to ptr)(ptr %at_sum, ptr %at_a, ptr %at_b)
        %result = load {1}, ptr %at_sum
        ret {1} %result
      }})",
                     name, sum, factor, std::bit_cast<std::uintptr_t>(function));
}

std::string stand_ins() {
  constexpr std::string_view kMove = "i8 zeroext %tile, ptr %address, i64 %stride";
  constexpr std::string_view kProduct = "i8 zeroext %sum, i8 zeroext %a, i8 zeroext %b";
  return for_vectors("avx512bf16.dpbf16ps.512", "<16 x float>", "<16 x i32>", vdpbf16ps) +
         for_vectors("avx512.vpdpbusd.512", "<16 x i32>", "<16 x i32>", vpdpbusd) +
         for_tiles("ldtilecfg", "ptr %bytes", ldtilecfg) +
         for_tiles("tilerelease", "", tilerelease) +
         for_tiles("tilezero", "i8 zeroext %tile", tilezero) +
         for_tiles("tileloadd64", kMove, tileloadd) + for_tiles("tileloaddt164", kMove, tileloadd) +
         for_tiles("tilestored64", kMove, tilestored) +
         for_tiles("tdpbf16ps", kProduct, tdp<row_of_tdpbf16ps>) +
         for_tiles("tdpbssd", kProduct, tdp<row_of_tdpb<std::int8_t>>) +
         for_tiles("tdpbuud", kProduct, tdp<row_of_tdpb<std::uint8_t>>);
}

std::unique_ptr<jit::Backend> with_units(const char* cpu, bool uses_tiles, std::string stand_ins) {
  return jit::cpu::make_backend(
      {.cpu = cpu,
       .features = "",
       .vector_bytes = 64,
       .cache_bytes = 2 << 20,
       .shared_cache_bytes = 32 << 20,
       .scales_floats = stand_ins.empty(),
       .units = {.byte_dots = true, .bf16_dots = true, .tiles = uses_tiles},
       .stand_ins = std::move(stand_ins)});
}

class CompilerOnly final : public jit::Backend {
 public:
  explicit CompilerOnly(std::unique_ptr<jit::Backend> cpu) : cpu_(std::move(cpu)) {}

  [[nodiscard]] std::string name() const override { return "cpu-compiler"; }
  [[nodiscard]] std::string description() const override { return name(); }

  std::unique_ptr<jit::Executable> compile(const jit::Program& program,
                                           const KernelOptions& options) override {
    struct Idle final : jit::Executable {
      void launch(const std::int64_t* /*words*/, const Queue& /*queue*/) override {}
    };
    cpu_->compile(program, options);
    return std::make_unique<Idle>();
  }

  jit::GeneratedSource generate(const jit::Program& program, const KernelOptions& options,
                                const jit::Observer& observer) override {
    return cpu_->generate(program, options, observer);
  }

 private:
  std::unique_ptr<jit::Backend> cpu_;
};

}  // namespace

std::optional<Device> cpu_stand_in(std::string_view name) {
  if (!__builtin_cpu_supports("avx2")) return std::nullopt;
  // LLVM divides each 64-byte vector into two registers.
  static const auto dots = with_units("x86-64-v3", false, stand_ins());
  static const auto amx = with_units("x86-64-v3", true, stand_ins());
  if (name == "avx512_dot-stand-in") return Device{*dots};
  if (name == "amx-stand-in") return Device{*amx};
  return std::nullopt;
}

std::string sapphire_rapids_code(bool uses_tiles,
                                 const std::function<void(const Device&)>& launch) {
  // Kernels remember their back ends by address, so none is ever reused.
  static std::deque<CompilerOnly> compilers;
  const TemporaryFolder cache;
  const ScopedVariable folder{"PTO_CACHE_DIR", cache.path()};
  launch(Device{compilers.emplace_back(with_units("sapphirerapids", uses_tiles, ""))});
  const std::string entry = read_file(cache.files().at(0));
  write_file(cache / "kernel.o", entry.substr(entry.find("\177ELF")));
  return disassembly_of(cache / "kernel.o");
}

int threads_holding_tiles() { return holders; }
#else
std::optional<Device> cpu_stand_in(std::string_view /*name*/) { return std::nullopt; }
std::string sapphire_rapids_code(bool /*uses_tiles*/,
                                 const std::function<void(const Device&)>& /*launch*/) {
  return {};
}
int threads_holding_tiles() { return 0; }
#endif

}  // namespace pto::test
