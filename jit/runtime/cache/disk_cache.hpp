// Compiled binaries on disk, shared between processes. Any trouble with it only costs a
// compilation.
#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include <pto/core/parameter.hpp>

namespace pto::jit {

/// The binary stored for `key` by this build of pto, or else the result of `compile`, which is then
/// stored. The key must cover the program, the target and the options.
std::string cached_binary(std::initializer_list<std::string_view> key,
                          const std::function<std::string()>& compile);

/// Nothing if the cache is turned off, or is not safe to use.
std::optional<std::filesystem::path> cache_folder();

/// Tuning files hold this text, so a new option may appear in it only when it is not its default.
std::string cache_key(const KernelOptions& options);

/// 32 hexadecimal digits.
std::string digest(std::string_view bytes);

}  // namespace pto::jit
