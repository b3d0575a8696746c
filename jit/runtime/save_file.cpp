#include "jit/runtime/save_file.hpp"

#include <cerrno>
#include <fstream>
#include <optional>

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

namespace pto::jit {
namespace {

namespace fs = std::filesystem;
using Parts = std::initializer_list<std::string_view>;

std::error_code write_parts(const fs::path& file, Parts parts,
                            std::optional<fs::perms> permissions = std::nullopt) {
  std::error_code error;
  errno = 0;
  std::ofstream stream{file, std::ios::binary};
  if (stream && permissions) fs::permissions(file, *permissions, error);
  for (const std::string_view part : parts) stream << part;
  stream.close();
  return stream ? error : std::error_code{errno != 0 ? errno : EIO, std::generic_category()};
}

/// Where the links at `path` end, whether or not anything is there. Nothing for those of /proc,
/// such as /dev/stdout, which stand for an open file and not for its name.
std::optional<fs::path> behind_links(fs::path path) {
  std::error_code ignored;
  while (fs::is_symlink(path, ignored)) {
    const fs::path folder = fs::canonical(fs::absolute(path, ignored).parent_path(), ignored);
    if (folder.string().starts_with("/proc/")) return std::nullopt;
    path = folder / fs::read_symlink(path, ignored);
  }
  return path;
}

/// Whether a new file in its place need differ in nothing but its contents.
bool is_replaceable(const struct stat& file) {
  return S_ISREG(file.st_mode) && file.st_nlink == 1 && file.st_uid == geteuid();
}

}  // namespace

std::error_code save_file(const fs::path& path, Parts parts) {
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) return {errno, std::generic_category()};
  // By its bits, since neither a rename nor the superuser would be stopped.
  if (exists && S_ISREG(old.st_mode) && (old.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0)
    return std::make_error_code(std::errc::permission_denied);
  const std::optional<fs::path> file = behind_links(path);
  if (!file || (exists && !is_replaceable(old))) return write_parts(path, parts);

  const fs::path draft = file->parent_path() / fmt::format(".pto-{}-{}.draft", getpid(), gettid());
  std::error_code error =
      write_parts(draft, parts,
                  exists ? std::optional{fs::perms{old.st_mode} & fs::perms::mask} : std::nullopt);
  if (!error && exists && chown(draft.c_str(), old.st_uid, old.st_gid) != 0)
    error = std::make_error_code(std::errc::permission_denied);
  if (!error) fs::rename(draft, *file, error);
  if (!error) return {};
  std::error_code ignored;
  fs::remove(draft, ignored);
  // The file may be writable in a folder that is not, have a group that is not ours, or be mounted
  // by itself.
  const bool is_fixed = error == std::errc::permission_denied ||
                        error == std::errc::read_only_file_system ||
                        error == std::errc::device_or_resource_busy;
  return exists && is_fixed ? write_parts(path, parts) : error;
}

}  // namespace pto::jit
