// The winners of past contests, in a JSON file that processes share. docs/tuning.md has its format.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace pto::jit {

struct Contest {
  struct Candidate {
    std::string
        id;  ///< A digest of its program and options, which another build may trace differently.
    std::string name;
    std::string options;
    std::optional<double> seconds = {};
    std::string refusal = {};
  };

  std::string device;
  std::string machine;  ///< The back end's `identity`.
  std::vector<std::string> arguments;
  std::vector<Candidate> candidates;
  std::string winner;
};

/// The position among the candidates of the winner that `file` holds for this contest.
std::optional<std::size_t> saved_winner(const std::filesystem::path& file, const Contest& contest);

/// Adds `contest` to what `file` holds. A file that this version cannot read is left as it is.
/// Returns why nothing was saved, if so.
std::optional<std::string> save(const std::filesystem::path& file, const Contest& contest);

}  // namespace pto::jit
