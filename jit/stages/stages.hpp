// A kernel in which all of the grid must finish before something else can start is cut into stages:
// programs that are launched in turn, and pass values through temporary tensors. Back ends see only
// ordinary programs, with more parameters than the user wrote.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "jit/ir/host_value.hpp"
#include "jit/stages/striping.hpp"

namespace pto::jit {

struct Stage {
  Program program;
  std::string purpose = {};  ///< As `explain` words it. The kernel itself needs none.
  std::optional<HostValue> condition = {};
  /// A limit that may be lowered to how many of its iterations the device runs at once.
  std::optional<int> concurrency_word = {};

  [[nodiscard]] bool runs(const std::int64_t* words) const {
    return !condition || condition->evaluate(words) != 0;
  }
};

struct Temporary : Parameter {
  int unit_axis = 0;               ///< Its lines run along this.
  int line_bytes = kAlignedBytes;  ///< They start on multiples of this; only a JIT asks for more.
};

struct Stages {
  std::vector<Stage> all;
  /// The appended extents, each of which may depend on those before it.
  std::vector<std::pair<int, HostValue>> extents;
  std::vector<Temporary> temporaries;

  /// Gives an appended extent one value in all launches.
  void fix_extent(int word, std::int64_t value);

  /// Fills in the appended words, with each temporary at its offset in one block. Returns the bytes
  /// of that.
  std::int64_t measure(std::int64_t* words) const;
};

/// Whether a program cannot be one launch. Others may be split only to be faster.
bool needs_stages(const Program& traced);

/// For a traced and specialised program. Nothing if it is one launch as it stands.
std::optional<Stages> split_into_stages(const Program& traced, const Striping& striping);

}  // namespace pto::jit
