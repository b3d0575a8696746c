// An entry is one file: a format line, a digest of the key and the binary, then the binary. It is
// published by rename, so a reader sees all of it or none.
#include "jit/runtime/disk_cache.hpp"

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <pto/host/launch.hpp>

#include "jit/runtime/build_id.hpp"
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

std::optional<std::string> read_entry(const fs::path& folder, const std::string& name) {
  std::ostringstream buffer;
  buffer << std::ifstream{folder / name, std::ios::binary}.rdbuf();
  const std::string contents = std::move(buffer).str();
  const std::size_t header_size = header(name, {}).size();
  if (contents.size() < header_size) return std::nullopt;
  std::string binary = contents.substr(header_size);
  if (!contents.starts_with(header(name, binary))) return std::nullopt;
  return binary;
}

void write_entry(const fs::path& folder, const std::string& name, const std::string& binary) {
  std::string draft = folder / (name + ".XXXXXX");
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return;
  const std::string contents = header(name, binary) + binary;
  const bool written = write(file, contents.data(), contents.size()) == std::ssize(contents);
  if (close(file) != 0 || !written || rename(draft.c_str(), (folder / name).c_str()) != 0)
    unlink(draft.c_str());
}

}  // namespace

// Entries are run as code, so a folder that others can write to is not used.
std::optional<fs::path> cache_folder() {
  std::optional<fs::path> folder = configured_folder();
  if (!folder) return std::nullopt;
  std::error_code ignored;
  if (!folder->has_filename()) folder = folder->parent_path();
  fs::create_directories(folder->parent_path(), ignored);
  mkdir(folder->c_str(), S_IRWXU);
  struct stat status = {};
  const bool is_private = stat(folder->c_str(), &status) == 0 && status.st_uid == geteuid() &&
                          (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return is_private ? folder : std::nullopt;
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
  const std::string name = digest(parts);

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
