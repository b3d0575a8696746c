#include "jit/runtime/cache/cache_limit.hpp"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <vector>

#include "jit/support.hpp"

namespace pto::jit {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kDigestLength = 32;
/// Listing the folder is slow, so a process does it once for each such share of the limit.
constexpr int kListingsPerLimit = 16;

struct Entry {
  fs::file_time_type used;
  std::int64_t bytes;
  fs::path path;
};

/// Other processes change the folder meanwhile, so no error here matters.
void trim(const fs::path& folder, std::int64_t limit) {
  const auto abandoned = fs::file_time_type::clock::now() - std::chrono::hours{1};
  std::vector<Entry> entries;
  std::error_code ended, ignored;
  for (fs::directory_iterator file{folder, ended}; !ended && file != end(file);
       file.increment(ended)) {
    const std::string name = file->path().filename();
    const auto bytes = static_cast<std::int64_t>(file->file_size(ignored));
    const fs::file_time_type used = file->last_write_time(ignored);
    if (bytes < 0 || name.find_first_not_of("0123456789abcdef") != kDigestLength) continue;
    const std::string_view ending = std::string_view{name}.substr(kDigestLength);
    if (ending == kEntryEnding)
      entries.push_back({used, bytes, file->path()});
    else if (ending.starts_with(kEntryEnding) &&
             ending.size() == kEntryEnding.size() + kDraftEnding.size() && used < abandoned)
      fs::remove(file->path(), ignored);
  }
  std::ranges::sort(entries, std::greater{}, &Entry::used);
  for (std::int64_t total = 0; const Entry& entry : entries)
    if ((total += entry.bytes) > limit) fs::remove(entry.path, ignored);
}

}  // namespace

std::int64_t cache_limit() {
  const char* setting = std::getenv("PTO_CACHE_MB");
  const std::string_view text = setting != nullptr && *setting != '\0' ? setting : "1024";
  double megabytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  if (error != std::errc{} || end != text.end() || !(megabytes >= 0))
    fail({}, {}, "PTO_CACHE_MB is '{}', but must be a number of mebibytes", text);
  return static_cast<std::int64_t>(std::min(megabytes * 0x1p20, 0x1p60));
}

void keep_within_limit(const fs::path& folder, std::int64_t bytes_added) {
  // A short-lived process would never reach its share, so the first entry starts with a full one.
  static std::atomic<std::int64_t> unlisted_bytes = std::int64_t{1} << 60;
  const std::int64_t limit = cache_limit();
  const std::int64_t share = limit / kListingsPerLimit;
  if ((unlisted_bytes += bytes_added) <= share) return;
  unlisted_bytes = 0;
  trim(folder, limit - share);
}

}  // namespace pto::jit
