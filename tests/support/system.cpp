#include "tests/support/system.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/catch.hpp"

namespace pto::test {
namespace {

namespace fs = std::filesystem;

void require_success(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error{errno, std::generic_category(), call};
}

class RedirectedOutput : Pinned {
 public:
  explicit RedirectedOutput(const std::string& path) : saved_(dup(STDOUT_FILENO)) {
    const int file = creat(path.c_str(), S_IRUSR | S_IWUSR);
    require_success(file >= 0 && saved_ >= 0, "creat");
    redirect_to(file);
  }
  ~RedirectedOutput() { redirect_to(saved_); }

 private:
  static void redirect_to(int file) {
    static_cast<void>(std::fflush(stdout));
    dup2(file, STDOUT_FILENO);
    close(file);
  }

  int saved_;
};

}  // namespace

TemporaryFolder::TemporaryFolder() : path_(fs::temp_directory_path() / "pto-test-XXXXXX") {
  require_success(mkdtemp(path_.data()) != nullptr, "mkdtemp");
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::vector<std::string> TemporaryFolder::files() const {
  std::vector<std::string> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator{path_})
    paths.push_back(entry.path());
  std::ranges::sort(paths);
  return paths;
}

ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name) {
  if (const char* previous = std::getenv(name)) previous_ = previous;
  setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  if (previous_)
    setenv(name_, previous_->c_str(), 1);
  else
    unsetenv(name_);
}

ChildTest::ChildTest(const std::string& test, const Device& device, const std::string& cache) {
  std::vector<std::string> words = {
      fs::read_symlink("/proc/self/exe"), "--device", device.name(), "--cache", cache, test};
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const RedirectedOutput output{folder_ / "output"};
  errno = posix_spawn(&process_, arguments[0], nullptr, nullptr, arguments.data(), environ);
  require_success(errno == 0, "posix_spawn");
}

ChildTest::~ChildTest() {
  if (process_ != 0) waitpid(process_, nullptr, 0);
}

int ChildTest::wait() {
  int status = -1;
  waitpid(std::exchange(process_, 0), &status, 0);
  return status;
}

std::string ChildTest::finish() {
  const int status = wait();
  std::string output = read_file(folder_ / "output");
  INFO(output);
  REQUIRE(status == 0);
  return output;
}

std::string read_file(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream{path, std::ios::binary}.rdbuf();
  return contents.str();
}

void write_file(const std::string& path, const std::string& contents) {
  std::ofstream{path, std::ios::binary} << contents;
}

std::string printed_by(const std::function<void()>& action) {
  const TemporaryFolder folder;
  {
    const RedirectedOutput output{folder / "output"};
    action();
  }
  return read_file(folder / "output");
}

}  // namespace pto::test
