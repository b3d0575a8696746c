// For libFuzzer: any bytes are a machine or an Error.
#include "backends/sim/machine.hpp"

#include <sstream>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pto::jit::sim;
  std::istringstream text{std::string{reinterpret_cast<const char*>(data), size}};
  try {
    if (read_machine(text).route(Space::DDR, Space::Vec).empty()) __builtin_trap();
  } catch (const pto::Error&) {
    return 0;
  }
  return 0;
}
