// The largest kernels that are taken, and the refusal of larger ones while they are traced.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

auto chain(Int length) {
  return kernel("chain", [length](InOut<INT32, 8> x) {
    Tile<1, 8, INT32> sum = load<1, 8>(x, {0});
    const Tile<1, 8, INT32> term = sum;
    for (Int k = 0; k < length; ++k) sum += term;
    store(sum, {0}, x);
  });
}

void nest(int depth, const InOut<INT32, 1>& x) {
  if (depth == 0) return write(read(x, {0}) + 1, {0}, x);
  if (depth % 2 == 0) return when(read(x, {0}) >= 0, [&] { nest(depth - 1, x); });
  for ([[maybe_unused]] const Index k : range(depth < 6 ? 2 : 1)) nest(depth - 1, x);
}

auto nested(int depth) {
  return kernel("nested", [depth](InOut<INT32, 1> x) { nest(depth, x); });
}

DEVICE_TEST("a kernel may have thousands of operations", "[lang]") {
  const Tensor<INT32> x{device, {8}, {1, 1, 1, 1, 1, 1, 1, 1}};
  chain(2000)(device, x);
  CHECK(is_equal(x, 2001));
}

TEST_CASE("a runaway C++ loop is stopped at the limit on operations") {
  CHECK_FALSE(chain(19990).ir().empty());
  CHECK(throws([] { return chain(Int{1} << 60).ir(); },
               {"'chain'", "at most 20000 operations", "range", __FILE__}));
  const auto copies = kernel("copies", [] {
    for (Index a = 0, b = 0;;) a = b;
  });
  CHECK(throws([&] { return copies.ir(); }, {"at most 20000 operations"}));
}

DEVICE_TEST("loops and branches nest 32 deep, and no deeper", "[lang]") {
  const Tensor<INT32> x{device, {1}};
  nested(32)(device, x);
  CHECK(is_equal(x, 8));
  CHECK(throws([&] { nested(1000000)(device, x); }, {"'nested'", "at most 32 deep", __FILE__}));
}

}  // namespace
}  // namespace pto::test
