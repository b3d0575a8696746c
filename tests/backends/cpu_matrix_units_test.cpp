// AMX tiles and AVX-512 dot products. The code around their instructions runs on any processor with
// AVX2, through stand-ins. The instructions themselves run only where PTO_CPU_ISA can choose them.
#include <pto/export.hpp>

#include "tests/support/cpu_stand_ins.hpp"
#include "tests/support/gemm.hpp"

namespace pto::test {
namespace {

template <class T>
bool has_unit(const Device& device) {
  const Tensor<T> x{device, {32, 32}};
  const std::string text =
      tiled<T, 32, 32, 32>().explain(device, x, x, Tensor<accum_t<T>>{device, {32, 32}});
  return contains(text, {"on AMX tiles"}) || contains(text, {"on AVX-512 dot products"});
}

Device stand_in(std::string_view name) { return cpu_stand_in(name).value(); }

void require_cpu(const Device& device) {
  if (device.name() != "cpu") skip("only the CPU has these units");
  if (!cpu_stand_in("amx-stand-in")) skip("it needs a CPU with AVX2");
}

/// A test whose body runs on each stand-in, and on the processor's own unit.
#define UNIT_TEST(name)                                                                     \
  void PTO_JOIN(unit_test_, __LINE__)(const Device& device);                                \
  DEVICE_TEST(name, "[matrix]") {                                                           \
    require_cpu(device);                                                                    \
    for (const char* unit : {"avx512_dot-stand-in", "amx-stand-in"}) {                      \
      CAPTURE(unit);                                                                        \
      PTO_JOIN(unit_test_, __LINE__)(stand_in(unit));                                       \
    }                                                                                       \
    if (!has_unit<BF16>(device))                                                            \
      skip("the stand-ins ran, but PTO_CPU_ISA has not chosen this processor's own units"); \
    PTO_JOIN(unit_test_, __LINE__)(device);                                                 \
  }                                                                                         \
  void PTO_JOIN(unit_test_, __LINE__)(const Device& device)

/// Every value of a byte, or small integers.
template <class T>
Matrix any_elements(Int rows, Int cols, unsigned seed) {
  if (detail::is_float(T::dtype)) return exact_matrix(rows, cols, seed);
  return {rows, cols, [&](Int i, Int j) {
            return (((i * 37) + (j * j * 11) + seed) % 256) - (T::dtype == DType::INT8 ? 128 : 0);
          }};
}

/// Two products that start anywhere around the factors. The second has computed factors.
template <class T, int Rows, int Cols, int Depth>
void windows(In<T, M, K> a, In<T, V, N> b, Out<accum_t<T>, 2, Rows, Cols> c, Scalar<INT64> row,
             Scalar<INT64> col, Scalar<INT64> a_depth, Scalar<INT64> b_depth) {
  const auto left = load<Rows, Depth>(a, {row, a_depth}, {.fill = 0});
  const auto right = load<Depth, Cols>(b, {b_depth, col}, {.fill = 0});
  const Tile<Rows, Cols, accum_t<T>> first = matmul(left, right);
  store(first, {0, 0, 0}, c);
  store(matmul_acc(first, maximum(left, 1), minimum(right, 5)), {1, 0, 0}, c);
}

template <class T, int Rows, int Cols, int Depth>
void check_windows(const Device& device, const std::vector<Storage>& storages) {
  static const auto multiply = kernel("windows", windows<T, Rows, Cols, Depth>);
  const Matrix left = any_elements<T>(Rows, Depth, 1);
  const Matrix right = any_elements<T>(Depth, Cols, 2);
  constexpr std::array<Int, 4> kStarts[] = {
      {0, 0, 0, 0},         {-3, -5, -1, -1},     {17, 1, 3, 2},      {1, 17, -6, 7},
      {0, 0, 1 - Depth, 0}, {0, 0, 9, 9 - Depth}, {Rows, 0, 0, Depth}};
  for (const Storage& storage : storages)
    for (const auto& start : kStarts) {
      CAPTURE(Rows, Cols, Depth, storage, start);
      const auto product_on = [&](const Device& on) {
        const Tensor<accum_t<T>> c{on, {2, Rows, Cols}};
        multiply(on, Stored<T>{on, left, storage}.view(), Stored<T>{on, right, storage}.view(), c,
                 start[0], start[1], start[2], start[3]);
        return values_of(c);
      };
      CHECK(is_equal(product_on(device), product_on(Device{"ref"})));
    }
}

UNIT_TEST("a matrix unit matches ref in windows that cut its groups and tiles") {
  for_types<BF16, INT8, UINT8>(device, [&]<class T>(T) {
    REQUIRE(has_unit<T>(device));
    check_windows<T, 117, 75, 135>(device, {{.gap = 3}, {.by_columns = true, .lead = 1}});
  });
  check_windows<BF16, 48, 16, 64>(device, {{}});
  check_windows<INT8, 32, 40, 64>(device, {{.step = 2}});
  check_windows<UINT8, 19, 18, 11>(device, {{}});
}

UNIT_TEST("a matrix unit adds up a loop of ragged products, on every thread") {
  for_types<BF16, INT8>(device, [&]<class T>(T) {
    CHECK(multiplies(device, tiled<T, 64, 64, 64>(), {301, 203, 333, {}, {.by_columns = true}}));
  });
  CHECK(threads_holding_tiles() == 0);
}

UNIT_TEST("a matrix unit takes subnormal factors and sums as zero") {
  const auto product = [&](double left, double right) {
    const Tensor<FP32> c{device, {32, 32}};
    tiled<BF16, 32, 32, 32>()(device, filled<BF16>(device, {32, 1}, left),
                              filled<BF16>(device, {1, 32}, right), c);
    return values_of(c);
  };
  CHECK(is_equal(product(0x1p-126, 0x1p100), 0x1p-26));
  CHECK(is_equal(product(0x1p-127, 0x1p100), 0));
  CHECK(is_equal(product(0x1p-64, 0x1p-64), 0));
  CHECK(is_equal(product(kInf, 0x1p-127), kNaN));
}

DEVICE_TEST("a kernel that fails gives its tiles back", "[matrix]") {
  require_cpu(device);
  const Device amx = stand_in("amx-stand-in");
  const auto square = kernel("square", [](In<BF16, M, 32> a, Out<FP32, 32, 32> c) {
    store(matmul(load<32, 32>(a, {0, 0}), load<32, 32>(a, {0, 0})), {0, 0}, c);
    check(size(M) > 32, "too few rows");
  });
  CHECK(throws([&] { square(amx, Tensor<BF16>{amx, {32, 32}}, Tensor<FP32>{amx, {32, 32}}); },
               {"too few rows"}));
  CHECK(threads_holding_tiles() == 0);
}

template <class T>
std::string disassembled(bool uses_tiles) {
  return sapphire_rapids_code(uses_tiles, [](const Device& target) {
    const Tensor<T> x{target, {64, 64}};
    tiled<T, 64, 64, 64>()(target, x, x, Tensor<accum_t<T>>{target, {64, 64}});
  });
}

DEVICE_TEST("LLVM gives a Sapphire Rapids each unit's instructions", "[runtime]") {
  require_cpu(device);
  CHECK(contains(disassembled<BF16>(true), {"ldtilecfg", "tileloadd", "tdpbf16ps", "tilezero",
                                            "tilestored", "tilerelease", "%tmm7"}));
  CHECK(contains(disassembled<INT8>(true), {"tdpbssd"}));
  CHECK(contains(disassembled<UINT8>(true), {"tdpbuud"}));
  CHECK(contains(disassembled<BF16>(false), {"vdpbf16ps"}));
  CHECK(contains(disassembled<INT8>(false), {"vpdpbusd"}));
  CHECK(!contains(disassembled<UINT8>(false), {"tmm"}));
  CHECK(!contains(disassembled<FP32>(true), {"tmm"}));
}

template <class T, int Depth>
std::string explained(const Device& device) {
  const Tensor<T> x{device, {32, 32}};
  return tiled<T, 32, 32, Depth>().explain(device, x, x, Tensor<accum_t<T>>{device, {32, 32}});
}

DEVICE_TEST("explain says which of a CPU's units a product gets, and why", "[runtime]") {
  require_cpu(device);
  const Device amx = stand_in("amx-stand-in");
  CHECK(contains(explained<BF16, 32>(amx), {"runs at a depth of 32 on AMX tiles."}));
  CHECK(contains(explained<BF16, 8>(amx), {"on AVX-512 dot products", "too shallow"}));
  CHECK(contains(explained<FP16, 32>(amx), {"on FP32 multiply-adds", "only BF16, INT8 and UINT8"}));
  CHECK(contains(explained<INT8, 32>(stand_in("avx512_dot-stand-in")),
                 {"on AVX-512 dot products", "rules out AMX"}));
  const Tensor<FP32> x{device, {32, 32}};
  CHECK(contains(tiled<FP32, 4, 32, 32>().explain(device, x, x, Tensor<FP32>{device, {32, 32}}),
                 {"reads its right factor where it lies", "on FP32 multiply-adds."}));
  if (!has_unit<BF16>(device))
    CHECK(contains(explained<BF16, 32>(device), {"on FP32 multiply-adds", "PTO_CPU_ISA"}));
}

DEVICE_TEST("each unit has its own cache entries", "[runtime]") {
  require_cpu(device);
  const TemporaryFolder cache;
  const ScopedVariable folder{"PTO_CACHE_DIR", cache.path()};
  const Gemm<BF16> multiply{"gemm", gemm<BF16, 32, 32, 32>};
  for (const char* unit : {"avx512_dot-stand-in", "amx-stand-in"})
    CHECK(multiplies(stand_in(unit), multiply, {32, 32, 32}));
  CHECK(cache.files().size() == 2);
}

DEVICE_TEST("a unit is refused where the processor lacks it, and is never exported", "[runtime]") {
  require_cpu(device);
  const std::string processor = read_file("/proc/cpuinfo");
  for (const auto& [isa, flag] : {std::pair{"amx", "amx_tile"}, {"avx512_dot", "avx512_vnni"}}) {
    const ScopedVariable chosen{"PTO_CPU_ISA", isa};
    const TemporaryFolder folder;
    const Tensor<INT8> x{device, {32, 32}};
    const auto write = [&] {
      export_kernel(tiled<INT8, 32, 32, 32>(), {folder / "gemm"}, device, x, x,
                    Tensor<INT32>{device, {32, 32}});
    };
    if (!contains(processor, {flag})) {
      CHECK(throws(write, {"PTO_CPU_ISA is '" + std::string{isa}, "this processor", "lacks"}));
      continue;
    }
    write();
    const std::string code = disassembly_of(folder / "gemm.o");
    CHECK(!contains(code, {"tmm"}));
    CHECK(!contains(code, {"vpdpbusd"}));
  }
}

}  // namespace
}  // namespace pto::test
