// A library that launches a kernel while the loader, which holds a lock, is initialising it.
#include <cstdio>

#include <pto/kernels.hpp>
#include <pto/pto.hpp>

namespace {

[[gnu::constructor]] void warm_up() {
  const pto::Device device{"auto"};
  const pto::Tensor<pto::FP32> x{device, {1, 4}};
  pto::kernels::softmax(device, x, x);
  std::printf("the plugin got %g\n", x.to_vector()[0]);
}

}  // namespace
