// Checks every kernel of the gallery. One that fails does not stop the others.
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>

#include "examples/gallery/checks/checks.hpp"
#include "examples/support/example.hpp"

namespace gallery {
namespace {

void check_all(const pto::Device& device) {
  std::string failed;
  for (const auto& topic :
       {attention_checks(), elementwise_checks(), movement_checks(), product_checks(),
        recurrence_checks(), row_checks(), selection_checks(), total_checks()}) {
    for (const auto& [name, run, not_on_npu] : topic) {
      if (not_on_npu != nullptr && device.traits().kind == pto::Device::Traits::Kind::npu) {
        std::printf("%s is skipped: %s.\n", name, not_on_npu);
        continue;
      }
      try {
        run(device);
        std::printf("%s matches FP64.\n", name);
      } catch (const std::exception& error) {
        std::printf("%s failed: %s\n", name, error.what());
        failed += std::string{" "} + name;
      }
      std::fflush(stdout);
    }
  }
  if (!failed.empty()) throw std::runtime_error{"these kernels failed:" + failed};
}

}  // namespace
}  // namespace gallery

int main(int argc, char** argv) {
  return example::run(argc, argv, "Everyday kernels, checked against FP64", gallery::check_all);
}
