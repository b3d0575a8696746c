// The helpers that pto gives its users for their own tests.
#include "tests/support/test.hpp"

#include <numeric>

namespace pto::test {
namespace {

using namespace std::string_literals;

/// A version 1 file, padded as NumPy pads it.
std::string npy_file(const std::string& descr, const std::string& shape, const std::string& data,
                     const std::string& fortran_order = "False") {
  std::string header = "{'descr': '" + descr + "', 'fortran_order': " + fortran_order +
                       ", 'shape': " + shape + ", }";
  header.resize(117, ' ');
  return "\x93NUMPY\1\0\x76\0"s + header + "\n" + data;
}

TEST_CASE("assert_close applies its tolerances and names the worst element") {
  using testing::assert_close;
  const auto x = tensor_of<FP32>(Device{"ref"}, {2, 2}, {1, 100, kInf, kNaN});
  CHECK_NOTHROW(assert_close(x, {1, 100, kInf, kNaN}));
  CHECK_NOTHROW(assert_close(x, {1, 101, kInf, kNaN}, {.rtol = 0.01}));
  CHECK_NOTHROW(assert_close(x, {1.5, 100, kInf, kNaN}, {.atol = 0.5}));
  CHECK(
      throws([&] { assert_close(x, {1.5, 100, kInf, kNaN}, {.rtol = 0.01}); }, {"[0, 0]", "1.5"}));
  CHECK(throws([&] { assert_close(x, {2, 103, kInf, kNaN}); }, {"2 of 4", "[0, 1]", line()}));
  CHECK(throws([&] { assert_close(x, {1, 100, -kInf, kNaN}, {.rtol = 9}); }, {"[1, 0]"}));
  CHECK(throws([&] { assert_close(x, {1, 100, kInf, 0}, {.atol = 1e9}); }, {"[1, 1]"}));
  CHECK(throws([&] { assert_close(x, {1, 100}); }, {"4 elements"}));
  CHECK(throws([&] { assert_close(x, Tensor<FP32>{x.device(), {4}}); }, {"[2, 2]", "[4]"}));
}

DEVICE_TEST("randn is standard normal and depends only on its seed", "[runtime]") {
  constexpr Int kCount = 100000;
  const Values x = values_of(testing::randn<FP32>(device, {kCount}, 7));
  CHECK(std::abs(std::accumulate(x.begin(), x.end(), 0.0) / kCount) < 0.02);
  CHECK(std::abs((std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / kCount) - 1) < 0.03);
  CHECK(is_equal(testing::randn<FP32>(Device{"ref"}, {kCount}, 7), x));
  CHECK_FALSE(is_equal(testing::randn<FP32>(device, {kCount}, 8), x));

  const Values drawn = values_of(testing::randint<INT8>(device, {1000}, -3, 4));
  CHECK(std::ranges::min(drawn) == -3);
  CHECK(std::ranges::max(drawn) == 3);
}

DEVICE_TEST("assert_matches_ref launches once on the device and compares outputs", "[runtime]") {
  const auto doubling = kernel("doubling", [](In<FP32, 2> in, Out<FP32, 2> out) {
    store(load<1, 2>(in, {0}) * 2, {0}, out);
  });
  const Tensor<FP32> x{device, {2}, {1, 2}};
  testing::assert_matches_ref(doubling, device, x, x);
  CHECK(is_equal(x, {2, 4}));
}

DEVICE_TEST("npy files round-trip every type and any view", "[runtime]") {
  const TemporaryFolder folder;
  for_types<FP64, FP32, FP16, BF16, INT8, UINT8, INT32, INT64, Bool>(device, [&]<class T>(T) {
    const auto x = tensor_of<T>(device, {2, 3}, counting(6));
    testing::write_npy(folder / "x.npy", x.permute({1, 0}));
    const Tensor<T> back = testing::read_npy<T>(device, folder / "x.npy");
    CHECK(back.shape() == Dimensions{3, 2});
    CHECK(is_equal(back, x.permute({1, 0})));
  });
  CHECK(folder.files().size() == 1);
}

TEST_CASE("npy files have NumPy's bytes, orders and byte orders") {
  const Device device{"ref"};
  const TemporaryFolder folder;
  const std::string path = folder / "x.npy";
  testing::write_npy(path, Tensor<INT32>{device, {2}, {1, 258}});
  CHECK(read_file(path) == npy_file("<i4", "(2,)", "\1\0\0\0\2\1\0\0"s));

  write_file(path, npy_file(">f4", "(1,)", "\x3f\xc0\0\0"s));
  CHECK(is_equal(testing::read_npy<BF16>(device, path), 1.5));
  write_file(path, npy_file("|u1", "(2, 3)", "\1\2\3\4\5\6", "True"));
  CHECK(is_equal(testing::read_npy<INT64>(device, path), {1, 3, 5, 2, 4, 6}));
}

TEST_CASE("a bad npy file is an error that names it") {
  const TemporaryFolder folder;
  const std::string path = folder / "bad.npy";
  const auto load_file = [&] { return testing::read_npy<INT8>(Device{"ref"}, path); };
  CHECK(throws(load_file, {path, "cannot open", line(-1)}));
  for (const auto& [contents, reason] : std::vector<std::pair<std::string, std::string>>{
           {"", "truncated"},
           {"1.0, 2.0, 3.0, 4.0", "not a .npy file"},
           {npy_file("|i1", "(2,)", "").substr(0, 40), "truncated"},
           {npy_file("|i1", "(99999999999999,)", "\1"), "truncated"},
           {npy_file("|i1", "(-1,)", ""), "shape"},
           {npy_file("|O", "(1,)", "12345678"), "object"},
           {npy_file("<f4", "(1,)", "1234"), "FP32"},
           {npy_file("|u1", "(1,)", "\xc8"), "200"}}) {
    write_file(path, contents);
    CHECK(throws(load_file, {path, reason}));
  }
}

}  // namespace
}  // namespace pto::test
