#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>
#include <system_error>

namespace pto::jit {

/// Makes `parts` the contents of what `path` names, which stays the kind of thing it was, with its
/// links, owner and permissions. Wherever that allows, a reader sees the old contents or the new,
/// even after a crash. A read-only file is left alone.
std::error_code save_file(const std::filesystem::path& path,
                          std::initializer_list<std::string_view> parts);

}  // namespace pto::jit
