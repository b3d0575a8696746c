#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>
#include <system_error>

namespace pto::jit {

/// Writes `parts` in turn. A reader sees the old contents or the new, even after a crash, and an
/// old file keeps its permissions.
std::error_code replace_file(const std::filesystem::path& file,
                             std::initializer_list<std::string_view> parts);

}  // namespace pto::jit
