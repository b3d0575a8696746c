// Reshaping views, and copies and fills that stay on their device.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("a reshape shares its memory wherever strides can show it", "[host]") {
  const auto t = tensor_of<FP32>(device, {4, 6}, counting(24));
  CHECK(t.reshape({2, -1, 3}).shape() == Dimensions{2, 4, 3});
  CHECK(is_equal(t.reshape({1, 24, 1}), counting(24)));
  const auto part = t.slice(1, 1, 5);
  CHECK(is_equal(part.reshape({2, 2, 2, 2}), part));
  CHECK(is_equal(t.permute({1, 0}).reshape({2, 3, 1, 4}), t.permute({1, 0})));
  part.reshape({4, 2, 2}).slice(1, 1, 2).fill(-1);
  CHECK(is_equal(t.slice(1, 3, 5), -1));
  CHECK(t.slice(0, 0, 0).reshape({0, 5}).size() == 0);

  CHECK(throws([&] { std::ignore = part.reshape({16}); },
               {"reshape", "[4, 4]", "[16]", "copy it", line()}));
  CHECK(throws([&] { std::ignore = part.reshape({2, 8}); }, {"no strides"}));
  CHECK(throws([&] { std::ignore = t.reshape({5, -1}); }, {"24 elements", "[5, -1]"}));
  CHECK(throws([&] { std::ignore = t.reshape({-1, -1}); }, {"only one extent of [-1, -1]"}));
}

DEVICE_TEST("copies and fills take any strides, in the order of their stream", "[host]") {
  const Stream stream{device};
  for_types<FP64, FP32, BF16, INT8>(device, [&]<class T>(T) {
    const Values values = small_integers(Int{3} * 70 * 1100, 1);
    const auto from = tensor_of<T>(device, {3, 70, 1100}, values);
    const Tensor<T> turned{device, {1100, 3, 70}}, padded{device, {3, 70, 1102}};
    turned.permute({1, 2, 0}).copy_from(stream, from);
    padded.fill(stream, 5);
    padded.slice(2, 1, 1101).copy_from(stream, turned.permute({1, 2, 0}));
    padded.slice(2, 0, 1).fill(stream, -3);
    stream.synchronize();
    CHECK(is_equal(padded.slice(2, 1, 1101), values));
    CHECK(is_equal(padded.slice(2, 0, 1), -3));
    CHECK(is_equal(padded.slice(2, 1101, 1102), 5));
    CHECK(is_equal(Tensor<T>{device, turned.permute({1, 2, 0})}, values));
  });
}

DEVICE_TEST("a copy may overlap or repeat its source, and a fill its target", "[host]") {
  const auto t = tensor_of<INT32>(device, {6}, counting(6));
  t.slice(0, 1, 6).copy_from(device, t.slice(0, 0, 5));
  CHECK(is_equal(t, {0, 0, 1, 2, 3, 4}));
  const TensorView<INT32> repeated{device, t.data() + 4, {3, 2}, {0, 1}};
  const Tensor<INT32> out{device, {3, 2}};
  out.copy_from(device, repeated);
  CHECK(is_equal(out, {3, 4, 3, 4, 3, 4}));
  TensorView<INT32>{device, t.data(), {3, 3}, {1, 1}}.fill(device, 9);
  CHECK(is_equal(t, {9, 9, 9, 9, 9, 4}));

  CHECK(throws([&] { out.copy_from(device, t); }, {"copy_from", "[6]", "[3, 2]", line()}));
  CHECK(throws([&] { repeated.copy_from(device, out); }, {"elements overlap"}));
  CHECK(throws([&] { out.fill(device, Int{1} << 40); }, {"fill", "does not fit INT32"}));
  const TensorView<INT32> constant{device, static_cast<const std::int32_t*>(out.data()), {3, 2}};
  CHECK(throws([&] { constant.copy_from(device, repeated); }, {"pointer to const"}));
}

}  // namespace
}  // namespace pto::test
