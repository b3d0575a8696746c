#include "jit/ir/faults.hpp"

namespace pto::jit {

std::string offset_outside(int parameter, int axis) {
  return fmt::format("offset {{}} is outside dimension {} of argument {}, whose size is {{}}", axis,
                     parameter + 1);
}

std::string offset_negative(int parameter, int axis, bool is_load) {
  return fmt::format("offset {{}} into dimension {} of argument {} is negative{}", axis,
                     parameter + 1, is_load ? "; give .fill to load from before the tensor" : "");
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
    messages.push_back(describe_error(kernel_, entry.site, entry.text));
  return messages;
}

std::string FaultTable::describe(const Fault& fault) const {
  const Entry& entry = entries_.at(fault.check);
  return describe_error(kernel_, entry.site,
                        fill_in(entry.text, {fault.values, entry.value_count}));
}

}  // namespace pto::jit
