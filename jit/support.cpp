#include "jit/support.hpp"

namespace pto {

Error::Error(const std::string& message) : std::runtime_error(message) {}
Error::~Error() = default;
Error::Internal::~Internal() = default;

namespace jit {

std::string describe_error(std::string_view kernel, const Site& site, std::string_view what) {
  std::string text = "pto: ";
  if (!kernel.empty()) text += fmt::format("kernel '{}': ", kernel);
  if (*site.operation != '\0') text += fmt::format("{}: ", site.operation);
  text += what;
  if (site.file != nullptr) text += fmt::format(" ({}:{})", site.file, site.line);
  return text;
}

void internal_error(std::string_view what, std::source_location here) {
  throw Error::Internal{describe_error({}, {"internal error, please report it", here}, what)};
}

void reword(const Error& error, const std::string& message) {
  if (dynamic_cast<const Error::Internal*>(&error) != nullptr) throw Error::Internal{message};
  throw Error{message};
}

}  // namespace jit
}  // namespace pto
