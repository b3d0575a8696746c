#pragma once

#include <cstdint>
#include <source_location>

namespace pto::detail {

/// An operation as the user spelled it, and where. Errors and reports quote it.
struct Site {
  const char* operation = "";
  const char* file = nullptr;
  std::uint32_t line = 0;

  constexpr Site() = default;
  constexpr explicit Site(const char* name) : operation(name) {}
  constexpr Site(const char* name, const std::source_location& where)
      : operation(name), file(where.file_name()), line(where.line()) {}
};

}  // namespace pto::detail
