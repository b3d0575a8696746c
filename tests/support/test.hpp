// What every test file includes.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <pto/kernels.hpp>
#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/guarded_pages.hpp"
#include "tests/support/numbers.hpp"
#include "tests/support/softmax_oracle.hpp"
#include "tests/support/system.hpp"

#define PTO_JOIN_EXPANDED(a, b) a##b
#define PTO_JOIN(a, b) PTO_JOIN_EXPANDED(a, b)

/// A test whose body runs once for each selected `device`. SECTION and GENERATE do not work in it.
#define DEVICE_TEST(name, tags)                                                                \
  void PTO_JOIN(device_test_, __LINE__)(const Device& device);                                 \
  TEST_CASE(name, "[device]" tags) { run_on_devices(name, PTO_JOIN(device_test_, __LINE__)); } \
  void PTO_JOIN(device_test_, __LINE__)(const Device& device)

namespace pto::test {

inline constexpr Dim<"M"> M;
inline constexpr Dim<"N"> N;
inline constexpr Dim<"V"> V;

/// One row width for each way that a back end holds a row, from packed with others to streamed.
inline constexpr Int kRowWidths[] = {7, 100, 781, 4096, 50257, 300000, 1100000};
/// A short, a middling and a long row, for tests that need not meet every regime.
inline constexpr Int kSomeWidths[] = {7, 781, 70000};

/// Calls `body(T{})` for each type that `device` has.
template <Element... Ts, class Body>
void for_types(const Device& device, const Body& body) {
  const auto visit = [&]<class T>(T type) {
    INFO("element type " << detail::name_of(T::dtype));
    if (supports(device, T::dtype)) body(type);
  };
  (visit(Ts{}), ...);
}

template <class Body>
void for_float_types(const Device& device, const Body& body) {
  for_types<FP64, FP32, FP16, BF16>(device, body);
}

}  // namespace pto::test
