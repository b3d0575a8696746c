// For libFuzzer: any bytes are a tensor or an Error.
#include <cstdint>
#include <fstream>
#include <string>

#include <sys/mman.h>

#include <pto/core/error.hpp>
#include <pto/testing/npy.hpp>

namespace {

template <class T>
bool is_readable_as(const std::string& path) {
  try {
    pto::testing::read_npy<T>(pto::Device{"ref"}, path);
    return true;
  } catch (const pto::Error&) {
    return false;
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("npy", 0));
  std::ofstream{path, std::ios::binary}.write(reinterpret_cast<const char*>(data),
                                              static_cast<std::streamsize>(size));
  is_readable_as<pto::BF16>(path);
  is_readable_as<pto::FP64>(path);
  if (is_readable_as<pto::INT8>(path) && !is_readable_as<pto::INT64>(path)) __builtin_trap();
  return 0;
}
