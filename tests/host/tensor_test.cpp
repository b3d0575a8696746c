// Tensors, views and DLPack.
#include <pto/host/dlpack.hpp>
#include <pto/temporary.hpp>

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

DEVICE_TEST("a value that does not fit is refused, and nothing is written", "[runtime]") {
  CHECK(throws([&] { Tensor<INT32>{device, {2}, std::vector<long>{1, 5000000000}}; },
               {"value 1 is 5000000000", "INT32", line()}));
  CHECK(throws([&] { Tensor<UINT8>{device, {1}, std::vector{-1}}; }, {"-1", "UINT8"}));
  CHECK(throws([&] { Tensor<INT64>{device, {1}, std::vector{~0UL}}; }, {"INT64"}));
  CHECK(throws([&] { Tensor<FP32>{device, {1}, std::vector{1e39}}; }, {"1e+39", "FP32"}));
  const Tensor<FP16> x{device, {3}, {65519, -INFINITY, NAN}};
  CHECK(throws([&] { x.assign({1, 2, 65536}); }, {"value 2 is 65536", "FP16", line()}));
  CHECK(throws([&] { x.fill(1e5); }, {"100000", "FP16", line()}));
  CHECK(is_equal(x, {65504, -kInf, kNaN}));

  const TemporaryFolder folder;
  testing::write_npy(folder / "wide.npy", Tensor<FP32>{device, {2}, {0, 1e5}});
  CHECK(throws([&] { testing::read_npy<FP16>(device, folder / "wide.npy"); },
               {"element 1", "100000", "FP16"}));
}

DEVICE_TEST("views and queues keep what they were made from alive", "[runtime]") {
  const auto turned = Tensor<FP32>{device, {2, 2}, {1, 2, 3, 4}}.permute({1, 0});
  const TensorView<FP32> whole = Tensor<FP32>{device, {2, 2}, {5, 6, 7, 8}};
  Tensor<FP32> replaced{device, {2, 2}, {9, 10, 11, 12}};
  const auto row = replaced.view().slice(0, 1, 2);
  replaced = filled<FP32>(device, {2, 2}, -1);
  const std::vector<Tensor<FP32>> reusers(8, replaced);
  CHECK(is_equal(turned, {1, 3, 2, 4}));
  CHECK(is_equal(whole, {5, 6, 7, 8}));
  CHECK(is_equal(row, {11, 12}));

  const Queue queue = Stream{device};
  kernels::softmax(queue, replaced, replaced);
  CHECK(is_equal(replaced, 0.5));
}

TEST_CASE("views say whether they share memory, with each other or themselves") {
  const Tensor<FP32> x{Device{"ref"}, {4, 8}};
  CHECK(x.overlaps(x.slice(0, 3, 4)));
  CHECK(x.slice(1, 0, 5).overlaps(x.slice(1, 4, 8).permute({1, 0})));
  CHECK_FALSE(x.slice(1, 0, 4).overlaps(x.slice(1, 4, 8)));
  CHECK_FALSE(x.overlaps(x.slice(0, 2, 2)));
  CHECK(x.overlaps(TensorView<UINT8>{x.device(), static_cast<void*>(x.data() + 31), {1}}));
  CHECK_FALSE(x.permute({1, 0}).may_repeat_elements());
  CHECK(TensorView<FP32>{x.device(), x.data(), {4, 8}, {1, 1}}.may_repeat_elements());
}

DEVICE_TEST("temporary tensors come from the queue's allocator, and go back to it", "[runtime]") {
  struct Counting final : Queue::Allocator {
    mutable std::vector<std::weak_ptr<void>> given;

    std::shared_ptr<void> take(std::size_t bytes, const Queue& queue) const override {
      if (bytes > 1000) return nullptr;
      const auto memory = std::make_shared<Tensor<UINT8>>(filled<UINT8>(queue.device, {bytes}, 7));
      given.emplace_back(memory);
      return {memory, memory->data()};
    }
  } allocator;
  Queue queue{device};
  CHECK(is_equal(TemporaryTensor<FP32>::zeros(queue, {3, 5}), 0));

  queue.allocator = &allocator;
  {
    const TensorView<FP32> row = TemporaryTensor<FP32>::zeros(queue, {2, 4}).slice(0, 1, 2);
    kernels::softmax(queue, row, row);
    CHECK(is_equal(row, 0.25));
    CHECK_FALSE(allocator.given.at(0).expired());
  }
  CHECK(allocator.given.at(0).expired());
  CHECK(throws([&] { TemporaryTensor<FP32>{queue, {251}}; }, {"out of memory", "1004 bytes"}));
}

DEVICE_TEST("a device's traits say what kind it is", "[runtime]") {
  using Kind = Device::Traits::Kind;
  const Device::Traits traits = device.traits();
  const bool is_gpu = device.name().starts_with("cuda");
  CHECK(traits.kind == (is_gpu ? Kind::gpu : is_simulated(device) ? Kind::npu : Kind::cpu));
  CHECK(traits.alignment == (is_gpu ? 16 : 1));
  CHECK(traits.on_chip_bytes >= 64 << 10);
  CHECK(traits.accumulator_bytes >= 64 << 10);
  CHECK(traits.cores >= 1);
}

}  // namespace
}  // namespace pto::test
