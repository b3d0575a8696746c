// The rules that can fail while a kernel runs, worded once for every device. Each `{}` shows one
// run-time value.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "jit/ir/program.hpp"

namespace pto::jit {

inline constexpr int kMaxFaultValues = 6;

/// The valid extent of an axis that is valid everywhere and adopts its partner's.
inline constexpr std::int64_t kUnbounded = -1;

inline constexpr const char* kRegionsDiffer =
    "the operands' valid regions [{}, {}] and [{}, {}] differ; say what the missing elements are "
    "with fillpad, or load with .fill";
inline constexpr const char* kItemNotValid = "the tile's only element is outside its valid region";
inline constexpr const char* kGridTooLarge =
    "a grid of several axes must have fewer than 2^58 iterations; check its bounds";
inline constexpr std::int64_t kTooManyIterations = std::int64_t{1} << 58;

std::string offset_outside(int parameter, int axis);
std::string offset_negative(int parameter, int axis, bool is_load);
/// For a negative step. It shows the offset and the size.
std::string offset_past_end(int parameter, int axis, bool is_load);

/// What compiled code reports: the number of a Check, and its values.
struct Fault {
  std::int64_t check = 0;
  std::int64_t values[kMaxFaultValues] = {};
};

/// Gives each Check of a program the number that a `Fault` reports.
std::map<Value, int> number_checks(const Program& program);

/// Puts `values` in place of the first `{}`s of `text`.
std::string fill_in(std::string text, std::span<const std::int64_t> values);

/// A whole message, in which only the first `holes` of the `{}`s of `text` stand for values. Every
/// other opening brace is doubled.
std::string describe_pattern(std::string_view kernel, Site site, std::string_view text,
                             std::size_t holes);

std::string with_launch_site(std::string_view message, const char* file, std::int64_t line);

/// Turns a program's faults into messages, after the program is gone.
class FaultTable {
 public:
  explicit FaultTable(const Program& program);
  [[nodiscard]] std::string describe(const Fault& fault) const;
  /// Each check's `describe_pattern`.
  [[nodiscard]] std::vector<std::string> patterns() const;

 private:
  struct Entry {
    Site site;
    std::string text;
    std::size_t value_count;
  };
  std::string kernel_;
  std::vector<Entry> entries_;
};

}  // namespace pto::jit
