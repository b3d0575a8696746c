// Files, environment variables, mappings and processes that a test owns and cleans up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <pto/host/device.hpp>

namespace pto::test {

class Pinned {
 public:
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;

 protected:
  Pinned() = default;
  ~Pinned() = default;
};

class TemporaryFolder : Pinned {
 public:
  TemporaryFolder();
  ~TemporaryFolder();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  /// The paths of what it holds, sorted.
  [[nodiscard]] std::vector<std::string> files() const;

 private:
  std::string path_;
};

class ScopedVariable : Pinned {
 public:
  ScopedVariable(const char* name, const std::string& value);
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> previous_;
};

/// This executable, running one hidden test on `device` with the present environment.
class ChildTest : Pinned {
 public:
  ChildTest(const std::string& test, const Device& device, const std::string& cache);
  ~ChildTest();

  /// Waits, requires that the test passed, and returns what it printed.
  std::string finish();
  /// Waits, and returns its status as `waitpid` gives it.
  int wait();

 private:
  TemporaryFolder folder_;
  int process_ = 0;
};

std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& contents);

/// What `action` writes to standard output.
std::string printed_by(const std::function<void()>& action);

/// How often this thread has called operator new.
std::int64_t allocation_count();
/// In use by the whole process.
std::int64_t heap_bytes();

}  // namespace pto::test
