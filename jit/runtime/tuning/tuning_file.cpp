#include "jit/runtime/tuning/tuning_file.hpp"

#include <fstream>

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <sys/file.h>
#include <unistd.h>

#include "jit/runtime/replace_file.hpp"

namespace pto::jit {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr const char* kFormat = "pto tuning";
constexpr int kVersion = 1;

/// Writers take turns. The folder is what they lock, because the file is replaced, not changed.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder)
      : descriptor_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    if (descriptor_ >= 0) flock(descriptor_, LOCK_EX);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    if (descriptor_ < 0) return;
    flock(descriptor_, LOCK_UN);  // Closing would leave it with a child forked meanwhile.
    close(descriptor_);
  }

 private:
  int descriptor_;
};

struct Contents {
  Json document;
  const char* problem = nullptr;
};

Contents read(const fs::path& file) {
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  const bool is_file = fs::is_regular_file(status);
  if (status.type() == fs::file_type::not_found || (is_file && fs::is_empty(file, error)))
    return {{{"format", kFormat}, {"version", kVersion}, {"contests", Json::object()}}};
  if (!is_file) return {{}, "it is not a file"};

  Json document = Json::parse(std::ifstream{file}, nullptr, false);
  const bool is_ours = document.is_object() && document["format"] == kFormat;
  if (is_ours && document["version"].is_number() && document["version"] > kVersion)
    return {{}, "a newer pto wrote it"};
  if (!is_ours || document["version"] != kVersion || !document["contests"].is_object())
    return {{}, "it is damaged, or is not a tuning file"};
  return {std::move(document)};
}

Json to_json(const Contest& contest) {
  Json candidates = Json::array();
  for (const Contest::Candidate& candidate : contest.candidates) {
    Json entry{{"id", candidate.id}, {"name", candidate.name}, {"options", candidate.options}};
    if (candidate.seconds)
      entry["seconds"] = *candidate.seconds;
    else
      entry["refused"] = candidate.refusal;
    candidates.push_back(std::move(entry));
  }
  return {{"device", contest.device},
          {"arguments", contest.arguments},
          {"candidates", std::move(candidates)},
          {"winner", contest.winner}};
}

}  // namespace

std::optional<std::string> saved_winner(const fs::path& file, const std::string& key) {
  Contents contents = read(file);
  if (contents.problem != nullptr) return std::nullopt;
  Json& contest = contents.document["contests"][key];
  if (!contest.is_object() || !contest["winner"].is_string()) return std::nullopt;
  return contest["winner"].get<std::string>();
}

std::optional<std::string> save(const fs::path& file, const Contest& contest) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(file, error), error);
  if (error) return error.message();
  const FolderLock lock{target.parent_path()};
  Contents contents = read(target);
  if (contents.problem != nullptr) return contents.problem;
  contents.document["contests"][contest.key] = to_json(contest);
  // A kernel's name may be any bytes.
  const std::string text = contents.document.dump(2, ' ', false, Json::error_handler_t::replace);
  if (replace_file(target, {text, "\n"})) return "it cannot be written";
  return std::nullopt;
}

}  // namespace pto::jit
