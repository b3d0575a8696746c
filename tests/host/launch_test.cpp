// Devices, streams, and the arguments that a launch accepts or refuses.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

void add_scalar(In<INT32, N, V> in, Scalar<INT32> addend, Out<INT32, N, V> out) {
  for (const Index i : grid(size(N))) store(load<1, V>(in, {i, 0}) + addend, {i, 0}, out);
}

const auto offset = kernel("offset", add_scalar);

TEST_CASE("devices are found by name") {
  CHECK(Device{"ref"} == Device{"ref"});
  CHECK(Device{Device{"auto"}.name()} == Device{"auto"});
  if (Device::available("cuda"))
    CHECK(Device{"auto"} == Device{"cuda"});
  else if (Device::available("cpu"))
    CHECK(Device{"auto"} == Device{"cpu"});
  for (const char* name : {"gpu", "", "cuda:x", "cuda:-1", "cuda:9999"}) {
    CHECK_FALSE(Device::available(name));
    CHECK(throws([&] { Device{name}.synchronize(); }, {name, "not available", line()}));
  }
}

DEVICE_TEST("a bad argument is named, with the caller's line, and nothing is written",
            "[runtime]") {
  const auto in = filled<INT32>(device, {4, 6}, 1);
  const auto out = filled<INT32>(device, {4, 6}, 7);
  using View = TensorView<INT32>;
  const std::string call = line(3);
  const auto refuses = [&](const View& x, Int addend, const View& y, Words words) {
    words.insert(words.end(), {"'offset'", call});
    return throws([&] { offset(device, x, addend, y); }, words);
  };
  const std::int32_t* constant = out.data();
  CHECK(refuses({device, in.data(), {24}}, 1, out, {"argument 1", "[24]", "rank 2"}));
  CHECK(refuses(in.slice(1, 0, 5), 1, out, {"argument 3", "[4, 6]", "V = 5"}));
  CHECK(refuses(in, Int{1} << 31, out, {"argument 2", "2147483648", "INT32"}));
  CHECK(refuses(in, 1, {device, out.data(), {4, 6}, {0, 1}}, {"argument 3", "broadcast"}));
  CHECK(refuses(in, 1, {device, out.data(), {4, 6}, {3, 1}}, {"argument 3", "overlap"}));
  CHECK(refuses(in, 1, {device, constant, {4, 6}}, {"argument 3", "const"}));
  CHECK(refuses(out.slice(1, 0, 5), 1, out.slice(1, 1, 6), {"partly overlaps"}));
  CHECK(refuses(out.slice(1, 0, 4), 1, out.slice(1, 0, 4).permute({1, 0}), {"partly overlaps"}));
  if (!device.uses_host_memory())
    CHECK(refuses(Tensor<INT32>{Device{"ref"}, {4, 6}}, 1, out,
                  {"argument 1", "ref", device.name()}));

  const auto fixed = kernel("fixed", [](Out<INT32, 4, 8> y) { write(1, {0, 0}, y); });
  CHECK(throws([&] { fixed(device, out); }, {"'fixed'", "[4, 6]", "[4, 8]", line()}));
  CHECK(is_equal(out, 7));
}

DEVICE_TEST("interleaved views of one tensor do not count as overlapping", "[runtime]") {
  const auto both = tensor_of<INT32>(device, {2, 4}, counting(8));
  offset(device, both.slice(1, 0, 2), 10, both.slice(1, 2, 4));
  CHECK(is_equal(both, {0, 1, 10, 11, 4, 5, 14, 15}));
  offset(device, TensorView<INT32>{device, both.data(), {2, 2}, {4, 2}}, 2,
         TensorView<INT32>{device, both.data() + 1, {2, 2}, {4, 2}});
  CHECK(is_equal(both, {0, 2, 10, 12, 4, 6, 14, 16}));
  offset(device, both, -1, both);
  CHECK(is_equal(both, {-1, 1, 9, 11, 3, 5, 13, 15}));
}

DEVICE_TEST("scalars of every type arrive intact", "[runtime]") {
  for_types<FP64, FP32, FP16, BF16, INT8, UINT8, INT32, INT64, Bool>(device, [&]<class T>(T) {
    using Host = typename T::host;
    const auto pass =
        kernel("pass", [](Scalar<T> value, Out<T, 1> out) { write(value, {0}, out); });
    const Host limit =
        detail::is_half(T::dtype) ? static_cast<Host>(96) : std::numeric_limits<Host>::max();
    const Tensor<T> out{device, {1}};
    for (const Host value : {limit, Host{0}, static_cast<Host>(-1)}) {
      pass(device, value, out);
      CHECK(out.to_vector() == std::vector<Host>{value});
    }
  });
}

DEVICE_TEST("launches on a stream run in order", "[runtime]") {
  const Stream stream{device};
  const Stream borrowed{device, stream.native_handle()};
  const Tensor<INT32> a{device, {8, 100}};
  const Tensor<INT32> b{device, {8, 100}};
  for (int k = 1; k <= 50; ++k) {
    offset(stream, a, k, b);
    offset(borrowed, b, 1, a);
  }
  stream.synchronize();
  CHECK(is_equal(a, 1325));

  const auto fail = kernel("fail", [](Index k) { check(k > 0, "not positive"); });
  const auto launch_and_wait = [&] {
    fail(stream, 0);
    stream.synchronize();
  };
  CHECK(throws(launch_and_wait, {"not positive"}));
  CHECK_NOTHROW(stream.synchronize());
}

DEVICE_TEST("a library function's errors use its own names for its arguments", "[runtime]") {
  const Tensor<FP32> x{device, {3, 8}};
  CHECK(throws([&] { kernels::softmax(device, x.slice(0, 0, 2), x.slice(0, 1, 3)); },
               {"out partly overlaps x", __FILE__}));
}

}  // namespace
}  // namespace pto::test
