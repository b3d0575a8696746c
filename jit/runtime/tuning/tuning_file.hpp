// The winners of past contests, in a JSON file that processes share. docs/tuning.md has its format.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace pto::jit {

/// Only `key` and `winner` are ever read back. The rest is for people.
struct Contest {
  struct Candidate {
    std::string id;  ///< A digest of its program and options.
    std::string name;
    std::string options;
    std::optional<double> seconds = {};
    std::string refusal = {};
  };

  std::string key;
  std::string device;
  std::vector<std::string> arguments;
  std::vector<Candidate> candidates;
  std::string winner;
};

/// The id of the winner that `file` holds for `key`.
std::optional<std::string> saved_winner(const std::filesystem::path& file, const std::string& key);

/// Adds `contest` to what `file` holds. A file that this version cannot read is left as it is.
/// Returns why nothing was saved, if so.
std::optional<std::string> save(const std::filesystem::path& file, const Contest& contest);

}  // namespace pto::jit
