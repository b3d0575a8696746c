#include "jit/ir/faults.hpp"

namespace pto::jit {
namespace {

/// But for those that open the first `holes` of its `{}`s.
std::string with_braces_doubled(std::string_view text, std::size_t holes) {
  std::string pattern;
  for (; !text.empty(); text.remove_prefix(1)) {
    pattern += text[0];
    if (holes > 0 && text.starts_with("{}"))
      --holes;
    else if (text[0] == '{')
      pattern += '{';
  }
  return pattern;
}

}  // namespace

std::string offset_outside(int parameter, int axis) {
  return fmt::format("offset {{}} is outside dimension {} of argument {}, whose size is {{}}", axis,
                     parameter + 1);
}

std::string offset_negative(int parameter, int axis, bool is_load) {
  return fmt::format("offset {{}} into dimension {} of argument {} is negative{}", axis,
                     parameter + 1, is_load ? "; give .fill to load from before the tensor" : "");
}

std::string offset_past_end(int parameter, int axis, bool is_load) {
  return fmt::format(
      "offset {{}} into dimension {} of argument {} is past its {{}} elements, and the step is "
      "negative{}",
      axis, parameter + 1, is_load ? "; give .fill to load from beyond the tensor" : "");
}

std::map<Value, int> number_checks(const Program& program) {
  std::map<Value, int> numbers;
  for (int number = 0; const Value check : find_all(program.body, Op::Check))
    numbers[check] = number++;
  return numbers;
}

std::string fill_in(std::string text, std::span<const std::int64_t> values) {
  for (const std::int64_t value : values) {
    const std::size_t hole = text.find("{}");
    if (hole == std::string::npos) break;
    text.replace(hole, 2, std::to_string(value));
  }
  return text;
}

std::string describe_pattern(std::string_view kernel, Site site, std::string_view text,
                             std::size_t holes) {
  const std::string file = with_braces_doubled(site.file != nullptr ? site.file : "", 0);
  if (site.file != nullptr) site.file = file.c_str();
  return describe_error(with_braces_doubled(kernel, 0), site, with_braces_doubled(text, holes));
}

std::string with_launch_site(std::string_view message, const char* file, std::int64_t line) {
  return fmt::format("{}, launched at {}:{}", message, file, line);
}

FaultTable::FaultTable(const Program& program) : kernel_(program.signature->kernel) {
  for (const Value check : find_all(program.body, Op::Check))
    entries_.push_back({check->site, check->attributes.text, check->operands.size() - 1});
}

std::vector<std::string> FaultTable::patterns() const {
  std::vector<std::string> messages;
  for (const Entry& entry : entries_)
    messages.push_back(describe_pattern(kernel_, entry.site, entry.text, entry.value_count));
  return messages;
}

std::string FaultTable::describe(const Fault& fault) const {
  const Entry& entry = entries_.at(fault.check);
  return describe_error(kernel_, entry.site,
                        fill_in(entry.text, {fault.values, entry.value_count}));
}

}  // namespace pto::jit
