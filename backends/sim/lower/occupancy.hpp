// Which bytes of one buffer are taken, and when.
#pragma once

#include <cstdint>
#include <map>

namespace pto::jit::sim {

/// A tree that halves time at each level, so that a question about a lifetime reads a few nodes
/// however many tiles it meets.
class Occupancy {
 public:
  /// The positions `first` to `last`. An unused tile has -1 for both.
  struct Period {
    int first, last;
  };

  explicit Occupancy(int instructions) : whole_{-1, instructions} {}

  /// Takes `bytes` at the lowest address where they are free for all of `life`.
  std::int64_t take(Period life, std::int64_t bytes);

 private:
  /// From the start of each run of taken bytes to its end. No two runs touch.
  using Runs = std::map<std::int64_t, std::int64_t>;

  struct Node {
    Runs throughout;  ///< Taken for all of its period, and not for all of its parent's.
    Runs at_times;    ///< Those of this node and of all below it.
  };

  /// Visits the nodes that meet `life`, down to those that lie within it.
  template <class Visit>
  void descend(Period life, Period period, int number, const Visit& visit);

  Period whole_;
  std::map<int, Node> nodes_;  ///< The children of n are 2n and 2n + 1.
};

}  // namespace pto::jit::sim
