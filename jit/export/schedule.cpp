#include "jit/export/schedule.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "jit/export/embedded_floats.hpp"
#include "jit/export/embedded_temporaries.hpp"
#include "jit/export/host_function.hpp"

namespace pto::jit {
namespace {

/// A stage knows only the words that had been appended when it was made.
int count_words(const Stages& stages) {
  int count = 1;
  for (const Stage& stage : stages.all)
    count = std::max(count, stage.program.signature->word_count);
  for (const auto& extent : stages.extents) count = std::max(count, extent.first + 1);
  for (const Temporary& temporary : stages.temporaries)
    count = std::max(count, temporary.end_word());
  return count;
}

class ScheduleWriter {
 public:
  explicit ScheduleWriter(const Stages& stages) : stages_(stages) {}

  std::string write() {
    define_extents();
    define_temporaries();
    define_conditions();
    return fmt::format("enum {{ NAME_word_count = {}, NAME_stage_count = {} }};\n\n{}{}{}",
                       count_words(stages_), stages_.all.size(), kExportTemporaries,
                       has_floats_ ? kExportFloats : "", functions_);
  }

 private:
  /// Returns a call of the function.
  std::string define(const std::string& name, const HostValue& value) {
    has_floats_ |= !value.is_certain();
    functions_ += define_host_function(name, value);
    return name + "(words)";
  }

  void define_extents() {
    std::string body;
    for (const auto& [word, value] : stages_.extents)
      body += fmt::format("  words[{}] = {};\n", word,
                          define(fmt::format("NAME_extent_in_word{}", word), value));
    functions_ += fmt::format(
        "static inline void NAME_append_extents(int64_t* words) {{\n  (void)words;\n{}}}\n\n",
        body);
  }

  void define_temporaries() {
    std::string body;
    for (const Temporary& temporary : stages_.temporaries) {
      std::vector<std::string> extents;
      for (const Size size : temporary.extents)
        extents.push_back(size.is_named() ? fmt::format("words[{}]", size.dim)
                                          : std::to_string(size.number));
      const int bytes = bytes_of(temporary.dtype);
      body += fmt::format(
          "  const NAME_temporary_tensor tensor{0} = {{{1}, {2}, {3}, {4}, {{{5}}}}};\n"
          "  address = NAME_place_temporary(&tensor{0}, address, &words[{0}]);\n",
          temporary.word, bytes, kAlignedBytes / bytes, temporary.rank(), temporary.unit_axis,
          fmt::join(extents, ", "));
    }
    functions_ += fmt::format(
        "static inline uint64_t NAME_place_temporaries(int64_t* words, uint64_t address) {{\n"
        "  (void)words;\n{}  return address;\n}}\n\n",
        body);
  }

  void define_conditions() {
    std::string body;
    for (std::size_t stage = 0; stage < stages_.all.size(); ++stage) {
      // As in Stage::runs, a condition that the host cannot work out holds.
      const std::optional<HostValue>& condition = stages_.all[stage].condition;
      if (condition && condition->is_known())
        body += fmt::format("  if (stage == {}) return {} != 0;\n", stage,
                            define(fmt::format("NAME_stage{}_condition", stage), *condition));
    }
    functions_ += fmt::format(
        "static inline bool NAME_stage_runs(int stage, const int64_t* words) {{\n"
        "  (void)stage, (void)words;\n{}  return true;\n}}\n",
        body);
  }

  const Stages& stages_;
  std::string functions_;
  bool has_floats_ = false;
};

}  // namespace

std::string write_schedule(const Stages& stages) { return ScheduleWriter{stages}.write(); }

}  // namespace pto::jit
