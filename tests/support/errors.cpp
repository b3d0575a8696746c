#include "tests/support/errors.hpp"

#include <algorithm>

#include <pto/core/error.hpp>

namespace pto::test {

Verdict contains(const std::string& text, const Words& words) {
  const auto missing = std::ranges::find_if(
      words, [&](const std::string& word) { return text.find(word) == std::string::npos; });
  if (missing == words.end()) return {};
  return {"'" + *missing + "' is not in: " + text};
}

Verdict throws(const std::function<void()>& action, const Words& words) {
  try {
    action();
  } catch (const Error& error) {
    return contains(error.what(), words);
  }
  return {"nothing was thrown"};
}

Verdict faults(const Device& device, const std::function<void()>& action, const Words& words) {
  return throws(
      [&] {
        action();
        device.synchronize();
      },
      words);
}

std::string line(int offset, std::source_location here) {
  return std::string{here.file_name()} + ":" +
         std::to_string(static_cast<int>(here.line()) + offset);
}

}  // namespace pto::test
