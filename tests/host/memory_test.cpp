// Memory over a long life, at the limits of what there is, and past 32-bit counts.
#include <fstream>
#include <sstream>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

/// The heap, the pages that hold code, and what a GPU has given out.
Int bytes_in_use(const Device& device) {
  device.synchronize();
  Int bytes = heap_bytes();
  std::ifstream maps{"/proc/self/maps"};
  for (std::string mapping; std::getline(maps, mapping);) {
    std::istringstream fields{mapping};
    std::uint64_t begin = 0, end = 0;
    char dash = 0;
    std::string rights;
    fields >> std::hex >> begin >> dash >> end >> rights;
    if (rights.at(2) == 'x') bytes += static_cast<Int>(end - begin);
  }
  return bytes;
}

auto adder(int addend) {
  return kernel("adder",
                [addend](InOut<INT32, 8> x) { store(load<1, 8>(x, {0}) + addend, {0}, x); });
}

DEVICE_TEST("100,000 launches leave memory flat", "[runtime]") {
  const auto add_one = adder(1);
  const Tensor<INT32> x{device, {8}};
  const auto launch = [&](int count) {
    for (int k = 0; k < count; ++k) add_one(device, x);
  };
  launch(5000);
  const Int before = bytes_in_use(device);
  launch(100000);
  CHECK(bytes_in_use(device) - before < 50000);
  CHECK(is_equal(x, 105000));
}

DEVICE_TEST("2,000 kernels made and destroyed leave memory flat", "[runtime]") {
  if (is_stand_in(device)) skip("it loads no code");
  const Tensor<INT32> x{device, {8}};
  // On a GPU most come from the disk cache, since NVRTC would take minutes.
  const int different = device.uses_host_memory() ? 2000 : 10;
  const auto churn = [&](int first, int count) {
    for (int k = first; k < first + count; ++k) adder(k % different)(device, x);
  };
  churn(0, 100);
  x.fill(0);
  const Int before = bytes_in_use(device);
  churn(100, 2000);
  CHECK(bytes_in_use(device) - before < 50000);
  CHECK(is_equal(x, 1000 * (different - 1)));
}

DEVICE_TEST("a launch or a copy that runs out of memory is an error, and work goes on",
            "[runtime]") {
  if (PTO_SANITIZED) skip("a sanitizer ends the process when operator new fails");
  const Tensor<FP32> one{device, {1}, {1}};
  const TensorView<FP32> vast{device, one.data(), {Int{1} << 26, Int{1} << 26}, {0, 0}};
  CHECK(
      throws([&] { return vast.to_vector(); }, {"out of memory", "[67108864, 67108864]", line()}));

  const auto corner = kernel("corner", [](In<FP32, N, N> in, Out<FP32, 1> out) {
    const auto x = load<N, N>(in, {0, 0}) + 1;
    write(read(transpose(x) * x, {0, 0}), {0}, out);
  });
  CHECK(faults(device, [&] { corner(device, vast, Tensor<FP32>{device, {1}}); },
               {"out of memory", line()}));
  const Tensor<FP32> out{device, {1}};
  corner(device, vast.slice(0, 0, 3).slice(1, 0, 3), out);
  CHECK(is_equal(out, 4));
}

DEVICE_TEST("a tensor may have more than 2^31 elements, in many rows or in one", "[runtime]") {
  require_compiler(device);
  constexpr Int kRows = (1 << 15) + 1, kWidth = 1 << 16, kCount = kRows * kWidth;
  if (device.free_memory() < 2 * kCount) skip("it needs 4 GiB");
  const Tensor<UINT8> x{device, {kRows, kWidth}};
  kernel("number_rows", [](Out<UINT8, N, V> out) {
    for (const Index i : grid(size(N)))
      store(full<1, V, UINT8>(cast<UINT8>(i / 1024)), {i, 0}, out);
  })(device, x);
  CHECK(is_equal(x.slice(0, kRows - 2, kRows - 1), 31));
  CHECK(is_equal(x.slice(0, kRows - 1, kRows), 32));

  const Tensor<INT64> total{device, {1}};
  kernel("bump_and_sum", [](InOut<UINT8, V> all, Out<INT64, 1> out) {
    const auto bumped = load<1, V>(all, {0}) + 1;
    store(bumped, {0}, all);
    store(row_sum(cast<INT64>(bumped)), {0}, out);
  })(device, TensorView<UINT8>{device, x.data(), {kCount}}, total);
  CHECK(total.to_vector()[0] == ((32 * 33 / 2 * 1024) + 33) * kWidth);
  CHECK(is_equal(x.slice(0, kRows - 1, kRows), 33));
}

}  // namespace
}  // namespace pto::test
