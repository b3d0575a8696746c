#pragma once

#include <string_view>

namespace pto::jit {

bool is_identifier(std::string_view name);

/// Whether C, C++ or a header that an export includes has another use for `name`.
bool is_reserved(std::string_view name);

}  // namespace pto::jit
