#pragma once

#include <stdexcept>
#include <string>

namespace pto {

/// Every failure that pto reports. The message names the operation, the rule, the actual values
/// and the caller's file and line.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message);
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;
  ~Error() override;
};

}  // namespace pto
