#include "jit/runtime/replace_file.hpp"

#include <cerrno>
#include <cstdio>
#include <fstream>

#include <fmt/core.h>
#include <unistd.h>

namespace pto::jit {

namespace fs = std::filesystem;

std::error_code replace_file(const fs::path& file, std::initializer_list<std::string_view> parts) {
  const fs::path draft = fmt::format("{}.{}.draft", file.string(), gettid());
  std::error_code ignored;
  const fs::file_status old = fs::status(file, ignored);
  std::ofstream stream{draft, std::ios::binary};
  if (stream && fs::exists(old)) fs::permissions(draft, old.permissions(), ignored);
  for (const std::string_view part : parts) stream << part;
  stream.close();
  if (stream && std::rename(draft.c_str(), file.c_str()) == 0) return {};
  const std::error_code error{errno != 0 ? errno : EIO, std::generic_category()};
  fs::remove(draft, ignored);
  return error;
}

}  // namespace pto::jit
