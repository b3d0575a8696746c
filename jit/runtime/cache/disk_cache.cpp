// An entry is one file: a format line, a digest of the key and the binary, then the binary. It is
// published by rename, so a reader sees all of it or none.
#include "jit/runtime/cache/disk_cache.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <pto/host/launch.hpp>

#include "jit/runtime/cache/build_id.hpp"
#include "jit/runtime/cache/cache_limit.hpp"
#include "jit/support.hpp"

namespace pto {
namespace jit {
namespace {

namespace fs = std::filesystem;

std::atomic<std::int64_t> compilations = 0;
std::atomic<std::int64_t> disk_hits = 0;

std::optional<fs::path> configured_folder() {
  if (const char* folder = std::getenv("PTO_CACHE_DIR"))
    return *folder != '\0' ? std::optional<fs::path>{folder} : std::nullopt;
  if (const char* xdg = std::getenv("XDG_CACHE_HOME"); xdg != nullptr && *xdg == '/')
    return fs::path{xdg} / "pto";
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0')
    return fs::path{home} / ".cache" / "pto";
  return std::nullopt;
}

std::string header(const std::string& name, std::string_view binary) {
  return fmt::format("pto cache entry 1\n{}\n", digest(name + digest(binary)));
}

using File = std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })>;

// Entries are run as code, so nothing is used that another user could have written.
bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::optional<std::string> read_entry(const fs::path& folder, const std::string& name) {
  constexpr off_t kLargestEntry = 256 << 20;
  // The open file is what gets checked, since the folder's path may lead elsewhere by now.
  const int descriptor =
      open((folder / name).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  const File file{descriptor >= 0 ? fdopen(descriptor, "rb") : nullptr};
  struct stat status = {};
  if (!file || fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || !is_private(status) ||
      status.st_size > kLargestEntry)
    return std::nullopt;

  std::string contents(status.st_size, '\0');
  contents.resize(std::fread(contents.data(), 1, contents.size(), file.get()));
  std::string binary = contents.substr(std::min(header(name, {}).size(), contents.size()));
  if (!contents.starts_with(header(name, binary))) return std::nullopt;
  futimens(descriptor, nullptr);  // Marks it as recently used.
  return binary;
}

void write_entry(const fs::path& folder, const std::string& name, const std::string& binary) {
  std::string draft = folder / (name + std::string{kDraftEnding});
  const int descriptor = mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0) return;
  const std::string contents = header(name, binary) + binary;
  const File file{fdopen(descriptor, "wb")};
  if (!file || std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() ||
      std::fflush(file.get()) != 0 || rename(draft.c_str(), (folder / name).c_str()) != 0)
    unlink(draft.c_str());
  keep_within_limit(folder, std::ssize(contents));
}

}  // namespace

std::optional<fs::path> cache_folder() {
  std::optional<fs::path> folder = configured_folder();
  if (!folder) return std::nullopt;
  std::error_code ignored;
  if (!folder->has_filename()) folder = folder->parent_path();
  fs::create_directories(folder->parent_path(), ignored);
  mkdir(folder->c_str(), S_IRWXU);
  struct stat status = {};
  return stat(folder->c_str(), &status) == 0 && is_private(status) ? folder : std::nullopt;
}

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string cache_key(const KernelOptions& options) {
  return fmt::format("approximate_functions={} double_buffering={} tf32={} warps={} stages={}",
                     options.approximate_functions, options.double_buffering, options.tf32,
                     options.warps, options.stages);
}

std::string cached_binary(std::initializer_list<std::string_view> key,
                          const std::function<std::string()>& compile) {
  std::string parts = digest(build_id());
  for (const std::string_view part : key) parts += digest(part);
  const std::string name = digest(parts) + std::string{kEntryEnding};
  cache_limit();  // A bad setting is reported on a hit too.

  const std::optional<fs::path> folder = build_id().empty() ? std::nullopt : cache_folder();
  if (folder) {
    if (std::optional<std::string> binary = read_entry(*folder, name)) {
      ++disk_hits;
      return *std::move(binary);
    }
  }
  std::string binary = compile();
  ++compilations;
  if (folder) write_entry(*folder, name, binary);
  return binary;
}

}  // namespace jit

JitStatistics jit_statistics() { return {jit::compilations, jit::disk_hits}; }

}  // namespace pto
