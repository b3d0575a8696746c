// What a program and the library must agree on. Each side takes it from its own copy of these
// headers, and the library compares the two whenever a device or a kernel is made.
#pragma once

#include <cstddef>
#include <string_view>

#include <pto/core/operations.hpp>
#include <pto/core/parameter.hpp>
#include <pto/core/site.hpp>

namespace pto::detail {

#define PTO_ROW(code, ...) #code " "
struct Headers {
  /// Goes up when a structure that crosses into the library changes. It must stay first.
  int revision = 5;
  /// In the order that numbers them.
  std::string_view operations =
      PTO_ELEMENTWISE_OPERATIONS(PTO_ROW) PTO_STRUCTURAL_OPERATIONS(PTO_ROW);
  DType last_element = kLastElement;
  std::size_t options_bytes = sizeof(KernelOptions);
  std::size_t parameter_bytes = sizeof(ParameterType);

  friend bool operator==(const Headers&, const Headers&) = default;
};
#undef PTO_ROW

/// Throws unless `program` is what the library was built with.
void require_same_headers(const Headers& program, const Site& site);

}  // namespace pto::detail
