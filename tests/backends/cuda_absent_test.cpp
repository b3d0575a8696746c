// What a user is told on a machine that lacks part of CUDA. A stand-in plays the driver.
#include <cstdlib>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

TEST_CASE("child: open the GPU", "[.]") {
  CHECK(throws([] { Device{"cuda"}.synchronize(); },
               {std::getenv("PTO_TEST_EXPECTED"), "not available", line()}));
  const Device fallback{"auto"};
  const Tensor<FP32> x{fallback, {1, 4}};
  kernels::softmax(fallback, x, x);
  CHECK(is_equal(x, 0.25));
}

void check_message(const std::string& expected) {
  const ScopedVariable words{"PTO_TEST_EXPECTED", expected};
  const TemporaryFolder cache;
  ChildTest{"child: open the GPU", Device{"ref"}, cache.path()}.finish();
}

DEVICE_TEST("a missing or old driver, GPU or NVRTC is an error that says what to do", "[runtime]") {
  if (!is_stand_in(device)) skip("this is checked on a machine with NVRTC and no GPU");
  check_message("libcuda.so.1 was not found; install an NVIDIA driver for CUDA 12 or later");

  const ScopedVariable driver{"LD_LIBRARY_PATH", PTO_TEST_DRIVER_FOLDER};
  const ScopedVariable no_nvrtc{"PTO_NVRTC", "/no/libnvrtc.so"};
  for (const auto& [machine, expected] : std::vector<std::pair<std::string, std::string>>{
           {"11080 1 80", "the NVIDIA driver is for CUDA 11; install one for CUDA 12 or later"},
           {"12040 0 80", "the NVIDIA driver sees no GPU; check nvidia-smi"},
           {"12040 1 75", "this GPU is sm_75, and pto needs sm_80 (Ampere) or later; install"},
           {"12040 1 80", "/no/libnvrtc.so was not found; install NVRTC from the CUDA toolkit"}}) {
    const ScopedVariable setting{"PTO_TEST_MACHINE", machine};
    check_message(expected);
  }
}

TEST_CASE("child: sum long rows", "[.]") {
  const Device gpu{"cuda"};
  const auto centre = kernel("centre", [](InOut<FP32, V> x) {
    const auto row = load<1, V>(x, {0});
    store(row_expand_sub(row, row_sum(row)), {0}, x);
  });
  for (const Int width : {1 << 17, 1 << 20}) centre(gpu, Tensor<FP32>{gpu, {width}});
}

DEVICE_TEST("a long row takes only as many blocks as the GPU can run together", "[runtime]") {
  if (!is_stand_in(device)) skip("this is checked on a machine with NVRTC and no GPU");
  const ScopedVariable driver{"LD_LIBRARY_PATH", PTO_TEST_DRIVER_FOLDER};
  const TemporaryFolder cache;
  // None of them has memory pools, and a team needs temporary memory.
  for (const auto& [machine, launches] : std::vector<std::pair<std::string, std::string>>{
           {"13000 1 90 16 132 1 0", "16 blocks;64 blocks together;"},
           {"13000 1 90 8 20 1 0", "8 blocks;16 blocks together;"},
           {"13000 1 90 1 132 0 0", "1 blocks;1 blocks;"}}) {
    const ScopedVariable setting{"PTO_TEST_MACHINE", machine};
    CHECK(contains(ChildTest{"child: sum long rows", Device{"ref"}, cache.path()}.finish(),
                   {launches}));
  }
}

DEVICE_TEST("a GPU that NVRTC does not know is not available", "[runtime]") {
  if (!is_stand_in(device)) skip("this is checked on a machine with NVRTC and no GPU");
  const ScopedVariable driver{"LD_LIBRARY_PATH", PTO_TEST_DRIVER_FOLDER};
  const ScopedVariable setting{"PTO_TEST_MACHINE", "13000 1 990"};
  check_message("but not sm_990; a newer CUDA toolkit may");
}

}  // namespace
}  // namespace pto::test
