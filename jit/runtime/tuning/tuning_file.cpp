#include "jit/runtime/tuning/tuning_file.hpp"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <set>

#include <fcntl.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <sys/file.h>
#include <unistd.h>

#include "jit/runtime/cache/build_id.hpp"
#include "jit/runtime/cache/disk_cache.hpp"
#include "jit/runtime/save_file.hpp"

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

  std::ifstream text{file};
  if (!text) return {{}, "it cannot be read"};
  // Writing a value back takes time and stack that grow with its depth.
  constexpr int kDeepest = 32;
  bool is_shallow = true;
  Json document = Json::parse(
      text,
      [&](int depth, Json::parse_event_t, const Json&) { return is_shallow &= depth <= kDeepest; },
      false);
  const bool is_ours = is_shallow && document.is_object() && document["format"] == kFormat;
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
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return {{"device", contest.device},       {"machine", contest.machine},
          {"build", digest(build_id())},    {"time", std::chrono::duration<double>{now}.count()},
          {"arguments", contest.arguments}, {"candidates", std::move(candidates)},
          {"winner", contest.winner}};
}

std::set<std::string> ids_of(const Contest& contest) {
  std::set<std::string> ids;
  for (const Contest::Candidate& candidate : contest.candidates) ids.insert(candidate.id);
  return ids;
}

/// Only says which entry a contest replaces. Entries are found by what they hold.
std::string key_of(const Contest& contest) {
  return digest(fmt::format("{}{}\n{}\n{}", contest.device, contest.machine, contest.arguments,
                            ids_of(contest)));
}

struct Entry {
  Contest contest;
  bool is_from_this_build;
  double time;
};

/// Nothing if it makes no sense. One from the first release has no machine, build or time.
std::optional<Entry> entry_of(const Json& json) try {
  Contest contest{
      json.at("device"), json.value("machine", ""), json.at("arguments"), {}, json.at("winner")};
  for (const Json& candidate : json.at("candidates"))
    contest.candidates.push_back(
        {candidate.at("id"), candidate.at("name"), candidate.at("options")});
  return Entry{std::move(contest), json.value("build", "") == digest(build_id()),
               json.value("time", 0.0)};
} catch (const Json::exception&) {
  return std::nullopt;
}

bool is_on_same_problem(const Contest& saved, const Contest& wanted) {
  return saved.device == wanted.device && saved.arguments == wanted.arguments &&
         (saved.machine.empty() || saved.machine == wanted.machine);
}

std::optional<std::size_t> winner_by_id(const Contest& saved, const Contest& wanted) {
  const auto winner = std::ranges::find(wanted.candidates, saved.winner, &Contest::Candidate::id);
  if (winner == wanted.candidates.end() || ids_of(saved) != ids_of(wanted)) return std::nullopt;
  return winner - wanted.candidates.begin();
}

/// Pairs the candidates by name and options. Those that share both pair up in order.
std::optional<std::size_t> winner_by_name(const Contest& saved, const Contest& wanted) {
  if (saved.candidates.size() != wanted.candidates.size()) return std::nullopt;
  std::vector<Contest::Candidate> unpaired = saved.candidates;
  std::optional<std::size_t> winner;
  for (std::size_t position = 0; position < wanted.candidates.size(); ++position) {
    const Contest::Candidate& candidate = wanted.candidates[position];
    const auto twin = std::ranges::find_if(unpaired, [&](const Contest::Candidate& old) {
      return old.name == candidate.name && old.options == candidate.options;
    });
    if (twin == unpaired.end()) return std::nullopt;
    if (twin->id == saved.winner) winner = position;
    unpaired.erase(twin);
  }
  return winner;
}

}  // namespace

std::optional<std::size_t> saved_winner(const fs::path& file, const Contest& contest) {
  const Contents contents = read(file);
  if (contents.problem != nullptr) return std::nullopt;
  std::vector<Entry> entries;
  for (const Json& json : contents.document["contests"])
    if (std::optional<Entry> entry = entry_of(json);
        entry && is_on_same_problem(entry->contest, contest))
      entries.push_back(std::move(*entry));
  std::ranges::sort(entries, std::greater{}, &Entry::time);

  for (const Entry& entry : entries)
    if (const auto winner = winner_by_id(entry.contest, contest)) return winner;
  // Under one build, another id means another kernel. Across builds it may not.
  for (const Entry& entry : entries)
    if (const auto winner = winner_by_name(entry.contest, contest);
        winner && !entry.is_from_this_build)
      return winner;
  return std::nullopt;
}

std::optional<std::string> save(const fs::path& file, const Contest& contest) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(file, error), error);
  if (error) return error.message();
  if (!fs::is_directory(target.parent_path(), error))
    return fmt::format("the folder {} does not exist", target.parent_path().string());
  const FolderLock lock{target.parent_path()};
  Contents contents = read(target);
  if (contents.problem != nullptr) return contents.problem;
  contents.document["contests"][key_of(contest)] = to_json(contest);
  // A kernel's name may be any bytes.
  const std::string text = contents.document.dump(2, ' ', false, Json::error_handler_t::replace);
  error = save_file(target, {text, "\n"});
  if (error) return "it cannot be written: " + error.message();
  return std::nullopt;
}

}  // namespace pto::jit
