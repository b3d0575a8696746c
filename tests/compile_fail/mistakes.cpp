// Programs that must not compile, one for each macro.
#include <pto/ad.hpp>
#include <pto/kernels/matmul.hpp>

using namespace pto;

namespace {

[[maybe_unused]] constexpr Dim<"N"> N;
[[maybe_unused]] constexpr Dim<"V"> V;

const auto mistaken = kernel("mistaken", [](In<FP32, 64, 64> a, Out<FP32, 64, 64> out) {
  Tile<64, 64, FP32> x = load<64, 64>(a, {0, 0});
#if defined(HIDDEN_BROADCAST)
  Tile<64, 1, FP32> top = row_max(x);
  x = exp(x - top);
#elif defined(UNEQUAL_SHAPES)
  store(load<8, 16>(a, {0, 0}) + load<8, 32>(a, {0, 0}), {0, 0}, out);
#elif defined(WRONG_TANGENT)
  x = ad::hvp([](const auto& at) { return at * at; }, x, load<64, 32>(a, {0, 0}));
#elif defined(INTEGER_GRADIENT)
  x = cast<FP32>(ad::grad([](const auto& at) { return at * at; }, cast<INT32>(x)));
#elif defined(OUTER_PRODUCT)
  store(load<8, 1>(a, {0, 0}) * load<1, 8>(a, {0, 0}), {0, 0}, out);
#elif defined(MAX_OF_TILE)
  x = max(x, 0);
#elif defined(TILE_AS_CONDITION)
  when(col_max(row_max(x)) > 0, [] {});
#elif defined(FLOAT_IN_CHECK)
  check(x > 0, "the first is {}", read(a, {0, 0}));
#elif defined(SHORT_COMBINER)
  x = std::get<0>(row_scan(std::tuple{x, x}, [](auto first, auto second) { return first + second; }));
#elif defined(UNEQUAL_NAMES)
  store(load<1, V>(a, {0, 0}) + load<1, N>(a, {0, 0}), {0, 0}, out);
#elif defined(MIXED_TYPES)
  x = x + cast<BF16>(x);
#elif defined(FRACTION_WITH_INTEGERS)
  x = cast<FP32>(cast<INT32>(x) * 0.5);
#elif defined(SMALL_SCRATCH)
  store(row_max(load<8, 64>(a, {0, 0}), create_tile<8, 1, FP32>(MemorySpace::Vec)), {0, 0}, out);
#elif defined(INNER_EXTENTS)
  x = matmul(load<64, 16>(a, {0, 0}), load<32, 64>(a, {0, 0}));
#elif defined(NAMED_PRODUCT)
  matmul(load<V, 64>(a, {0, 0}), load<64, V>(a, {0, 0}));
#elif defined(FP8_ARITHMETIC)
  x = cast<FP32>(cast<FP8_E4M3>(x) * 2);
#elif defined(STORE_TO_INPUT)
  store(x, {0, 0}, a);
#elif defined(ATOMIC_ADD_TO_OUTPUT)
  atomic_add(x, {0, 0}, out);
#elif defined(CONCAT_ROWS)
  store(concat(load<8, 16>(a, {0, 0}), load<4, 16>(a, {0, 0})), {0, 0}, out);
#elif defined(RESHAPE_COUNT)
  store(reshape<32, 64>(x), {0, 0}, out);
#elif defined(LARGE_SOURCE)
  store(assemble(load<8, 8>(a, {0, 0}), x, {0, 0}), {0, 0}, out);
#elif defined(SPLIT_ELEMENT)
  store(cast<FP32>(reinterpret_view<FP64>(load<1, 3>(a, {0, 0}))), {0, 0}, out);
#elif defined(BITCAST_SIZE)
  x = cast<FP32>(bitcast<FP16>(x));
#elif defined(FLOAT_INDICES)
  x = gather(x, x);
#elif defined(INDEX_MATRIX)
  x = gather_rows<64>(a, row_index<64, 2>());
#elif defined(FEW_INDICES)
  mscatter(x, col_index<1, 64>(), out);
#elif defined(FLOAT_SHIFT)
  x = x << 1;
#elif defined(TOO_MANY_RANKS)
  store(row_topk<65>(x).values, {0, 0}, out);
#elif defined(INFINITE_INTEGER_PAD)
  x = cast<FP32>(fillpad(cast<INT32>(x), -__builtin_inff()));
#elif defined(ASSIGNED_SLICE)
  slice<1, 1>(x, {0, 0}) = zeros<1, 1, FP32>();
#elif defined(ADDED_TO_SLICE)
  slice<1, 1>(x, {0, 0}) += 1;
#elif defined(ASSIGNED_ELEMENT)
  read(out, {0, 1}) = 9;
#elif defined(NATIVE_IF)
  if (read(a, {0, 0}) > 0) x = -x;
#endif
  store(x, {0, 0}, out);
});

[[maybe_unused]] void launch(const Device& device, const Tensor<FP32>& x) {
#if defined(ARGUMENT_COUNT)
  mistaken(device, x);
#elif defined(ABSENT_ARGUMENT)
  mistaken(device, std::nullopt, x);
#elif defined(SIX_DIMENSIONS)
  mistaken(device, Tensor<FP32>{device, {1, 1, 1, 1, 64, 64}}, x);
#elif defined(ASSIGNED_VIEW)
  x.slice(0, 0, 1) = x.slice(0, 1, 2);
#elif defined(UNSCALED_FP8)
  const Tensor<FP8_E4M3> factor{device, {64, 64}};
  kernels::matmul(device, factor, factor, x);
#elif defined(ARGUMENT_TYPE)
  mistaken(device, Tensor<FP16>{device, {64, 64}}, x);
#else
  mistaken(device, x, x);
#endif
}

}  // namespace
