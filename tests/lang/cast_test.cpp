#include "tests/support/test.hpp"

namespace pto::test {
namespace {

/// Holds every element type exactly.
using Exact = long double;

/// Ties of each narrower type, numbers that two roundings get wrong, and the ends of each range.
std::vector<Exact> edge_values() {
  std::vector<Exact> edges;
  for (const Exact magnitude : std::initializer_list<Exact>{0,
                                                            0.5,
                                                            0.999,
                                                            1,
                                                            1.5,
                                                            2.5,
                                                            127,
                                                            127.9,
                                                            128,
                                                            129,
                                                            255,
                                                            256,
                                                            257,
                                                            259,
                                                            2049,
                                                            2051,
                                                            65504,
                                                            65519,
                                                            65520,
                                                            16777217,
                                                            16777219,
                                                            0x1p24 + 0x1p16 + 1,
                                                            0x1p31 - 1,
                                                            0x1p31,
                                                            0x1p32 + 5,
                                                            0x1p53L + 1,
                                                            0x1p60L + 0x1p36L + 1,
                                                            0x1p60L + 0x1p52L + 1,
                                                            0x1p63L - 1,
                                                            0x1p63,
                                                            1 + 0x1p-8 + 0x1p-40,
                                                            1 + 0x1p-11 + 0x1p-40,
                                                            0x1p-24,
                                                            0x1p-25,
                                                            0x1.8p-24,
                                                            1e-40,
                                                            0x1p-149,
                                                            0x1.fffffep127,
                                                            1e300,
                                                            1e-300,
                                                            kInf,
                                                            kNaN})
    edges.insert(edges.end(), {magnitude, -magnitude});
  return edges;
}

template <class To>
Exact converted(Exact value, bool from_float) {
  using Host = typename To::host;
  if constexpr (FloatElement<To>) {
    return rounded(value, To::dtype);
  } else if constexpr (To::dtype == DType::Bool) {
    return value != 0 ? 1 : 0;
  } else {
    if (!from_float) return static_cast<Host>(static_cast<Int>(value));
    if (std::isnan(value)) return 0;
    return std::clamp<Exact>(std::trunc(value), std::numeric_limits<Host>::min(),
                             std::numeric_limits<Host>::max());
  }
}

void check_exact(Exact given, Exact got, Exact want, DType to) {
  INFO("cast<" << detail::name_of(to) << ">(" << std::to_string(given) << ") is "
               << std::to_string(got) << ", not " << std::to_string(want));
  const bool signs_agree = !detail::is_float(to) || std::signbit(got) == std::signbit(want);
  CHECK((std::isnan(want) ? std::isnan(got) : got == want && signs_agree));
}

template <class From, class... Tos>
void check_casts(const Device& device) {
  std::vector<typename From::host> given;
  for (const Exact edge : edge_values())
    given.push_back(static_cast<typename From::host>(converted<From>(edge, true)));
  const Int count = std::ssize(given);

  const auto casts = kernel("casts", [](In<From, V> x, Out<Tos, V>... outs) {
    (store(cast<Tos>(load<1, V>(x, {0})), {0}, outs), ...);
  });
  const auto check_one = [&]<class To>(const Tensor<To>& out) {
    const auto got = out.to_vector();
    for (Int k = 0; k < count; ++k)
      check_exact(given[k], got[k], converted<To>(given[k], FloatElement<From>), To::dtype);
  };
  [&](const Tensor<Tos>&... outs) {
    casts(device, Tensor<From>{device, {count}, given}, outs...);
    (check_one(outs), ...);
  }(Tensor<Tos>{device, {count}}...);
}

DEVICE_TEST("every cast rounds once, saturates or wraps as documented", "[elementwise]") {
  for_types<FP64, FP32, FP16, BF16, INT8, UINT8, INT32, INT64, Bool>(device, [&]<class From>(From) {
    check_casts<From, FP32, FP16, BF16, INT8, UINT8, INT32, INT64, Bool>(device);
    if (supports(device, DType::FP64)) check_casts<From, FP64>(device);
  });
}

DEVICE_TEST("whole vectors of floats are rounded to bytes in the same way", "[elementwise]") {
  constexpr Int kCount = 128;
  const auto to_bytes = kernel("to_bytes", [](In<FP32, kCount> in, Out<INT8, 2, kCount> bytes,
                                              Out<UINT8, 2, kCount> unsigned_bytes) {
    const auto x = load<1, kCount>(in, {0});
    store(cast<INT8>(x), {0, 0}, bytes);
    store(cast<INT8>(rint(x)), {1, 0}, bytes);
    store(cast<UINT8>(x), {0, 0}, unsigned_bytes);
    store(cast<UINT8>(rint(x)), {1, 0}, unsigned_bytes);
  });
  const std::vector<Exact> edges = edge_values();
  const Values x = tabulate(
      1, kCount, [&](Int, Int k) { return rounded(edges[k % edges.size()], DType::FP32); });
  const Tensor<INT8> bytes{device, {2, kCount}};
  const Tensor<UINT8> unsigned_bytes{device, {2, kCount}};
  to_bytes(device, tensor_of<FP32>(device, {kCount}, x), bytes, unsigned_bytes);
  const auto wanted = [&]<class To>(To) {
    return tabulate(2, kCount, [&](Int row, Int k) {
      return static_cast<double>(converted<To>(row == 0 ? x[k] : std::rint(x[k]), true));
    });
  };
  CHECK(is_equal(bytes, wanted(INT8{})));
  CHECK(is_equal(unsigned_bytes, wanted(UINT8{})));
}

DEVICE_TEST("casts of constants and round trips still round", "[elementwise]") {
  const auto round_trips = kernel("round_trips", [](Scalar<FP32> x, Out<FP32, 4> out) {
    store(cast<FP32>(cast<BF16>(full<1, 1, INT32>(259))), {0}, out);
    write(cast<FP32>(cast<BF16>(x)), {1}, out);
    write(cast<FP32>(cast<INT32>(x)), {2}, out);
    write(cast<FP32>(cast<INT8>(cast<INT32>(x))), {3}, out);
  });
  const Tensor<FP32> out{device, {4}};
  round_trips(device, 259.5F, out);
  CHECK(is_equal(out, {260, 260, 259, 3}));
}

}  // namespace
}  // namespace pto::test
