#pragma once

#include <cstdint>
#include <filesystem>

namespace pto::jit {

/// Is told of each entry written. Removes those used longest ago while the folder is over
/// PTO_CACHE_MB, and the drafts of processes that died. Other files are left alone.
void keep_within_limit(const std::filesystem::path& folder, std::int64_t bytes_added);

}  // namespace pto::jit
