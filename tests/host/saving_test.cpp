// Saving changes what a path holds, and never what it is.
#include <filesystem>
#include <thread>

#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

namespace fs = std::filesystem;

void save(const std::string& path, float value) {
  testing::write_npy(path, Tensor<FP32>{Device{"ref"}, {1}, {value}});
}
Values saved_in(const std::string& path) {
  return values_of(testing::read_npy<FP32>(Device{"ref"}, path));
}

TEST_CASE("a file is written through its links, even before it exists") {
  const TemporaryFolder folder;
  fs::create_symlink("target.npy", folder / "near.npy");
  fs::create_symlink(folder / "near.npy", folder / "far.npy");
  for (const float value : {1, 2}) {
    save(folder / "far.npy", value);
    CHECK(is_equal(saved_in(folder / "target.npy"), value));
  }
  fs::create_hard_link(folder / "target.npy", folder / "hard.npy");
  save(folder / "hard.npy", 3);
  CHECK(is_equal(saved_in(folder / "far.npy"), 3));
  CHECK((fs::is_symlink(folder / "near.npy") && fs::is_symlink(folder / "far.npy")));
  CHECK(folder.files().size() == 4);

  fs::create_symlink("loop.npy", folder / "loop.npy");
  CHECK(throws([&] { save(folder / "loop.npy", 1); }, {"cannot write", "symbolic links"}));
}

TEST_CASE("a pipe and standard output are written through") {
  const TemporaryFolder folder;
  save(folder / "plain.npy", 1);
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  std::string received;
  std::thread reader{[&] { received = read_file(folder / "pipe"); }};
  save(folder / "pipe", 1);
  reader.join();
  CHECK(received == read_file(folder / "plain.npy"));
  CHECK(fs::is_fifo(folder / "pipe"));
  CHECK(printed_by([] { save("/dev/stdout", 1); }) == received);
}

TEST_CASE("a read-only file is left as it is") {
  const TemporaryFolder folder;
  const std::string path = folder / "kept";
  write_file(path, "");
  fs::permissions(path, fs::perms::owner_read);
  CHECK(throws([&] { save(path, 1); }, {"cannot write", path, "Permission denied"}));
  const Tensor<FP32> x{Device{"ref"}, {1}};
  (void)autotune({.file = path}, {kernel("one", [](Out<FP32, 1> out) { write(1, {0}, out); })},
                 x.device(), x);
  CHECK(read_file(path).empty());
  CHECK(fs::status(path).permissions() == fs::perms::owner_read);
}

TEST_CASE("child: tune into a missing folder", "[.]") {
  dup2(STDOUT_FILENO, STDERR_FILENO);
  const TemporaryFolder folder;
  const Tensor<FP32> x{Device{"ref"}, {1}};
  (void)autotune({.file = folder / "absent/t.json"},
                 {kernel("one", [](Out<FP32, 1> out) { write(1, {0}, out); })}, x.device(), x);
}

TEST_CASE("a winner that cannot be saved says why") {
  const TemporaryFolder cache;
  CHECK(
      contains(ChildTest{"child: tune into a missing folder", Device{"ref"}, cache.path()}.finish(),
               {"was not saved", "absent does not exist"}));
}

}  // namespace
}  // namespace pto::test
