#pragma once

#include <stdexcept>
#include <string>

namespace pto {

/// Every failure that pto reports. The message names the operation, the rule, the actual values
/// and the caller's file and line.
class Error : public std::runtime_error {
 public:
  class Internal;

  explicit Error(const std::string& message);
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;
  ~Error() override;
};

/// A bug in pto, and not in the program that called it. Nothing in pto passes over one.
class Error::Internal : public Error {
 public:
  using Error::Error;
  Internal(const Internal&) = default;
  Internal& operator=(const Internal&) = default;
  ~Internal() override;
};

}  // namespace pto
