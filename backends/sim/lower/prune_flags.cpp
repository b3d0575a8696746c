// Removes each flag that the others imply. Whether they do is a dataflow question: at each point,
// which instructions may a pipe not yet know to have finished, on any path through the stream?
#include <set>
#include <unordered_map>

#include <boost/dynamic_bitset.hpp>

#include "backends/sim/lower/lower.hpp"

namespace pto::jit::sim {
namespace {

/// The analysis runs once per flag, so it is cubic. Longer streams keep their spare flags.
constexpr std::size_t kMostInstructions = 1000;

using Instructions = boost::dynamic_bitset<>;

/// What each pipe, and each raised flag, cannot vouch for.
struct Unfinished {
  PerPipe<Instructions> pipes;
  std::map<int, Instructions> flags;

  void join(const Unfinished& other) {
    for (int pipe = 0; pipe < kPipeCount; ++pipe) pipes.at(pipe) |= other.pipes.at(pipe);
    for (auto& [dependence, set] : flags) set |= other.flags.at(dependence);
  }
  bool operator==(const Unfinished&) const = default;
};

class RaceAnalysis {
 public:
  explicit RaceAnalysis(const Block& body) : body_(body) {
    for_each_instruction(body, [&](const Instruction& instruction) {
      std::vector<Access> touched;
      if (instruction.blocks.empty()) list_accesses(instruction, touched);
      if (touched.empty()) return;
      numbers_[&instruction] = accesses_.size();
      accesses_.push_back(std::move(touched));
    });
    if (!is_affordable()) return;
    rivals_.assign(accesses_.size(), Instructions{accesses_.size()});
    for (std::size_t i = 0; i < accesses_.size(); ++i)
      for (std::size_t j = 0; j < accesses_.size(); ++j)
        for (const Access& first : accesses_[i])
          for (const Access& second : accesses_[j])
            if (first.races_with(second)) rivals_[i].set(j);
  }

  [[nodiscard]] bool is_affordable() const { return accesses_.size() <= kMostInstructions; }

  [[nodiscard]] bool is_safe_without(const std::set<int>& ignored) const {
    Unfinished state;
    state.pipes.fill(Instructions{accesses_.size()});
    return follow(body_, state, ignored);
  }

 private:
  bool follow(const Block& block, Unfinished& state, const std::set<int>& ignored) const {
    for (const Instruction& instruction : block) {
      if (instruction.opcode == Opcode::Loop) {
        if (!follow_loop(instruction.blocks[0], state, ignored)) return false;
      } else if (instruction.opcode == Opcode::Branch) {
        Unfinished otherwise = state;
        if (!follow(instruction.blocks[0], state, ignored) ||
            !follow(instruction.blocks[1], otherwise, ignored))
          return false;
        state.join(otherwise);
      } else if (is_flag(instruction)) {
        if (!ignored.contains(instruction.flag.dependence)) follow_flag(instruction, state);
      } else if (const auto found = numbers_.find(&instruction); found != numbers_.end()) {
        if (state.pipes[instruction.pipe].intersects(rivals_[found->second])) return false;
        issue(found->second, instruction.pipe, state);
      }
    }
    return true;
  }

  /// Leaves the union over every number of trips, from none.
  bool follow_loop(const Block& body, Unfinished& state, const std::set<int>& ignored) const {
    while (true) {
      Unfinished next = state;
      if (!follow(body, next, ignored)) return false;
      next.join(state);
      if (next == state) return true;
      state = std::move(next);
    }
  }

  static void follow_flag(const Instruction& instruction, Unfinished& state) {
    const int dependence = instruction.flag.dependence;
    if (instruction.opcode == Opcode::SetFlag)
      state.flags[dependence] = state.pipes[instruction.pipe];
    else
      state.pipes[instruction.pipe] &= state.flags.extract(dependence).mapped();
  }

  static void issue(std::size_t number, Pipe pipe, Unfinished& state) {
    for (Instructions& unfinished : state.pipes) unfinished.set(number);
    for (auto& [dependence, unfinished] : state.flags) unfinished.set(number);
    state.pipes[pipe].reset(number);
  }

  const Block& body_;
  std::unordered_map<const Instruction*, std::size_t> numbers_;
  std::vector<std::vector<Access>> accesses_;
  std::vector<Instructions> rivals_;
};

}  // namespace

void remove_flag(Block& block, int dependence) {
  std::erase_if(block, [&](const Instruction& instruction) {
    return is_flag(instruction) && instruction.flag.dependence == dependence;
  });
  for (Instruction& instruction : block)
    for (Block& inner : instruction.blocks) remove_flag(inner, dependence);
}

void prune_flags(Stream& stream) {
  const RaceAnalysis analysis{stream.body};
  if (!analysis.is_affordable()) return;
  // Flags of outer blocks are numbered first. They hold back the most, so they get to go first.
  std::set<int> dependences;
  for_each_instruction(stream.body, [&](const Instruction& instruction) {
    if (is_flag(instruction)) dependences.insert(instruction.flag.dependence);
  });
  std::set<int> implied;
  for (const int dependence : dependences) {
    implied.insert(dependence);
    if (!analysis.is_safe_without(implied)) implied.erase(dependence);
  }
  for (const int dependence : implied) remove_flag(stream.body, dependence);
}

}  // namespace pto::jit::sim
