#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace pto::jit {

/// An entry's name is a digest and the first of these. Its draft adds the second, made unique.
inline constexpr std::string_view kEntryEnding = ".pto";
inline constexpr std::string_view kDraftEnding = ".XXXXXX";

/// PTO_CACHE_MB in bytes. Throws if that is not a number.
std::int64_t cache_limit();

/// Is told of each entry written. Removes those used longest ago while the folder is over
/// PTO_CACHE_MB, and the drafts of processes that died. Other files are left alone.
void keep_within_limit(const std::filesystem::path& folder, std::int64_t bytes_added);

}  // namespace pto::jit
