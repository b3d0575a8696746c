#pragma once

#include <string_view>

#include "jit/support.hpp"

namespace pto::jit {

/// C has no 16-bit or 8-bit floats, so those are their bits.
constexpr std::string_view c_type(DType dtype) {
  constexpr std::string_view kTypes[] = {"double", "float",   "uint16_t", "uint16_t",
                                         "int8_t", "uint8_t", "int32_t",  "int64_t",
                                         "bool",   "uint8_t", "uint8_t"};
  return kTypes[static_cast<int>(dtype)];
}

}  // namespace pto::jit
