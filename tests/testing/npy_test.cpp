// .npy files as people save them, and as they should not.
#include "tests/support/test.hpp"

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
  CHECK(throws([&] { return testing::npy_info(folder.path()); }, {"not a plain file"}));
  for (const auto& [contents, reason] : std::vector<std::pair<std::string, std::string>>{
           {"", "truncated"},
           {"1.0, 2.0, 3.0, 4.0", "not a .npy file"},
           {npy_file("|i1", "(2,)", "").substr(0, 40), "truncated"},
           {npy_file("|i1", "(99999999999999,)", "\1"), "truncated"},
           {npy_file("|i1", "(-1,)", ""), "shape"},
           {npy_file("|i1", "(99999999999999999999,)", ""), "absurd"},
           {npy_file("|i1", "(1, 1, 1, 1, 1, 1)", "\1"), "more than 5 dimensions"},
           {npy_file("|i1", "(1,)", "\1", "1"), "fortran_order"},
           {npy_file("<c8", "(1,)", "12345678"), "c8"},
           {npy_file("<u8", "(1,)", std::string(8, '\xff')), "too large"},
           {"PK\3\4" + std::string(60, ' '), ".npz"},
           {"\x93NUMPY\4\0\0\0"s, "version is 4"},
           {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "claims 4294967295 bytes"},
           {npy_file("|O", "(1,)", "12345678"), "object"},
           {npy_file("<f4", "(1,)", "1234"), "holds floats"},
           {npy_file("|u1", "(1,)", "\xc8"), "200"}}) {
    write_file(path, contents);
    CHECK(throws(load_file, {path, reason}));
  }
}

TEST_CASE("npy files of later versions, of every number type, and of no elements are read") {
  const Device device{"ref"};
  const TemporaryFolder folder;
  const std::string path = folder / "x.npy";
  const auto values_in = [&]<class T>(T, const std::string& contents) {
    write_file(path, contents);
    return testing::read_npy<T>(device, path);
  };
  for (const std::string& version : {"\2\0"s, "\3\0"s})
    CHECK(is_equal(values_in(INT64{}, "\x93NUMPY" + version + "\x76\0\0\0"s +
                                          npy_file("<i4", "(1,)", "\x9c\xff\xff\xff").substr(10)),
                   -100));
  CHECK(is_equal(values_in(FP32{}, npy_file("<f2", "(2,)", "\0\x3e\0\xfc"s)), {1.5, -kInf}));
  CHECK(is_equal(values_in(FP32{}, npy_file(">f8", "()", "\xc0\4\0\0\0\0\0\0"s)), -2.5));
  CHECK(is_equal(values_in(INT64{}, npy_file(">i2", "(2,)", "\xff\x9c\1\2")), {-100, 258}));
  CHECK(is_equal(values_in(INT32{}, npy_file("<u2", "(1,)", "\x50\xc4")), 50256));
  CHECK(is_equal(values_in(INT64{}, npy_file("<u4", "(1,)", "\xff\xff\xff\xff")), 4294967295.0));
  CHECK(values_in(Bool{}, npy_file("|b1", "(1,)", "\7")).data()[0] == true);
  CHECK(values_in(FP32{}, npy_file("<f4", "(3, 0)", "", "True")).shape() == Dimensions{3, 0});
  CHECK(throws([&] { values_in(FP32{}, npy_file("<f4", "(0, 4000000000, 4000000000)", "")); },
               {"too many elements"}));
}

}  // namespace
}  // namespace pto::test
