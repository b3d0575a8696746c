// Tensors, views and DLPack.
#include <pto/host/dlpack.hpp>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

DEVICE_TEST("a tensor starts as zeros, owns its memory and rounds what it is given", "[runtime]") {
  for (int reuse = 0; reuse < 2; ++reuse) {
    const Tensor<FP32> fresh{device, {3, 1000}};
    CHECK(is_identical(fresh, 0));
    fresh.fill(5);
  }
  Tensor<BF16> original{device, {3}, {259, 257, 1}};
  const Tensor<BF16> copy = original;
  original.fill(2);
  const Tensor<BF16> moved = std::move(original);
  CHECK(is_equal(copy, {260, 256, 1}));
  CHECK(is_equal(moved, 2));
  CHECK(is_equal(Tensor<FP16>{device, {3}, {2049, 65520, 0x1p-24F}}, {2048, kInf, 0x1p-24}));
  CHECK(Tensor<FP32>{device, {0, 4}}.to_vector().empty());
}

DEVICE_TEST("views read and write only their own elements", "[runtime]") {
  const auto base = tensor_of<INT32>(device, {3, 4}, counting(12));
  CHECK(is_equal(base.permute({1, 0}).slice(0, 1, 3), {1, 5, 9, 2, 6, 10}));
  CHECK(is_equal(TensorView<INT32>{device, base.data() + 3, {2, 2}, {0, -2}}, {3, 1, 3, 1}));
  base.slice(1, 1, 2).fill(-1);
  base.slice(1, 2, 4).slice(0, 0, 2).permute({1, 0}).assign({20, 21, 22, 23});
  CHECK(is_equal(base, {0, -1, 20, 22, 4, -1, 21, 23, 8, -1, 10, 11}));
}

DEVICE_TEST("impossible tensors and views are refused", "[runtime]") {
  using Floats = Tensor<FP32>;
  using View = TensorView<FP32>;
  const Floats x{device, {2, 3}};
  const void* odd = reinterpret_cast<const char*>(x.data()) + 1;
  const float* null = nullptr;
  CHECK(throws([&] { return Floats(device, {2, -1}); }, {"[2, -1]", line()}));
  CHECK(throws([&] { return Floats(device, {2, 2}, {1, 2, 3}); }, {"4 values", "3", line()}));
  CHECK(throws([&] { return Floats(device, std::vector<int>(6, 1)); }, {"at most 5", line()}));
  CHECK(throws([&] { return Floats(device, {1LL << 40, 1LL << 40}); }, {"too many", line()}));
  CHECK(throws([&] { return View(device, null, {2}); }, {"null", line()}));
  CHECK(throws([&] { return View(device, odd, {2}); }, {"4 bytes", line()}));
  CHECK(throws([&] { return View(device, x.data(), {2, 3}, {1}); }, {"strides", line()}));
  CHECK(throws([&] { return x.slice(1, 2, 4); }, {"slice", "[2, 3]", line()}));
  CHECK(throws([&] { return x.permute({0, 0}); }, {"permute", "[0, 0]", line()}));
  CHECK(throws([&] { Tensor<INT8>{device, {1}}.fill(128); }, {"128", "INT8", line()}));
  if (const float on_host = 0; !device.uses_host_memory())
    CHECK(throws([&] { return View(device, &on_host, {1}); }, {device.name(), line()}));
}

DEVICE_TEST("running out of memory is an error that gives the size", "[runtime]") {
  CHECK(throws([&] { return Tensor<INT8>(device, {1LL << 56}); },
               {"out of memory", "72057594037927936 bytes"}));
  CHECK(is_equal(filled<FP32>(device, {2}, 1), 1));
}

DEVICE_TEST("an exported tensor shares its memory and outlives its owner", "[runtime]") {
  DLManagedTensor* exported = to_dlpack(tensor_of<BF16>(device, {2, 3}, counting(6)));
  const DLTensor& described = exported->dl_tensor;
  CHECK(described.device.device_type == (device.uses_host_memory() ? kDLCPU : kDLCUDA));
  CHECK((described.dtype.code == kDLBfloat && described.dtype.bits == 16));
  REQUIRE(described.ndim == 2);
  CHECK(std::vector(described.shape, described.shape + 2) == std::vector<Int>{2, 3});
  CHECK(std::vector(described.strides, described.strides + 2) == std::vector<Int>{3, 1});

  const auto reuses_freed_memory = filled<BF16>(device, {2, 3}, 9);
  const TensorView<BF16> imported = from_dlpack<BF16>(described);
  CHECK(imported.data() == described.data);
  CHECK(is_equal(imported, counting(6)));
  CHECK(throws([&] { from_dlpack<FP16>(described); }, {"FP16", line()}));
  exported->deleter(exported);
}

DEVICE_TEST("an imported tensor may have a byte offset and no strides", "[runtime]") {
  const auto base = tensor_of<FP32>(device, {2, 4}, counting(8));
  DLManagedTensor* exported = to_dlpack(base.permute({1, 0}));
  CHECK(is_equal(from_dlpack<FP32>(exported->dl_tensor), {0, 4, 1, 5, 2, 6, 3, 7}));

  DLTensor dense = exported->dl_tensor;
  Int shape[] = {2, 2};
  dense.shape = shape;
  dense.strides = nullptr;
  dense.byte_offset = 12;
  kernels::softmax(device, from_dlpack<FP32>(dense), from_dlpack<FP32>(dense));
  const double low = 1 / (1 + std::exp(1.0));
  CHECK(is_close(base, {0, 1, 2, low, 1 - low, low, 1 - low, 7}, 1e-6));
  exported->deleter(exported);
}

}  // namespace
}  // namespace pto::test
