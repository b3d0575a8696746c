// What commit 13d44d5 stored must open whole. The files beside this one are never edited.
#include <filesystem>

#include <nlohmann/json.hpp>

#include <pto/sim.hpp>

#include "tests/released/contests.hpp"
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

const std::filesystem::path kFolder = std::filesystem::path{__FILE__}.parent_path();

/// Of the figures in a machine file, by the names that a profile gives them.
void check_constants(const std::string& file) {
  const Device device{"sim:" + file};
  const Tensor<FP32> x{device, {1, 4}};
  const sim::Profile profile = sim::profile([&] { kernels::softmax(device, x, x); });
  CHECK(is_equal(x, 0.25));

  const auto document = nlohmann::json::parse(read_file(file));
  CHECK(profile.machine == document.at("name").get<std::string>());
  for (const auto& [group, entries] : document.items()) {
    if (!entries.is_object()) continue;
    for (const auto& [key, entry] : entries.items()) {
      const std::string name = group + "." + key;
      CAPTURE(name);
      const auto found = std::ranges::find(profile.constants, name, &sim::Constant::name);
      REQUIRE((found == profile.constants.end()) == entry.is_null());
      for (const auto& [field, figure] : entry.items()) {
        const auto read = nlohmann::json::parse(found->value);
        if (field == "basis")
          CHECK(found->published == (figure == "published"));
        else
          CHECK((field == "value" ? read : read.at(field)) == figure);
      }
    }
  }
}

TEST_CASE("a released machine file opens whole") {
  check_constants(kFolder / "whole_machine.json");
  check_constants(kFolder / "a5_machine.json");
  check_constants(kFolder / "small_machine.json");
}

TEST_CASE("a released machine file that extends nothing has none of the later costs") {
  const Device device{"sim:" + (kFolder / "whole_machine.json").string()};
  const auto profile_of = [&](Int rows) {
    const Tensor<FP32> x{device, {rows, 4096}};
    return sim::profile([&] { kernels::softmax(device, x, x); });
  };
  CHECK(profile_of(1).launch_cycles == 0);
  CHECK(profile_of(48).cycles == profile_of(1).cycles);
}

TEST_CASE("a released tuning file gives its winners with no timing, even if the IR has changed") {
  const TemporaryFolder folder;
  const std::string file = folder / "tuning.json";
  const std::string released = read_file(kFolder / "tuning.json");
  write_file(file, released);
  for (const auto run : {released::run_contests<0>, released::run_contests<1>}) {
    std::vector<int> winners;
    CHECK(printed_by([&] { winners = run(file, kFolder / "small_machine.json"); }).empty());
    CHECK(winners == std::vector{2, 1, 0, 1, 1});
  }
  CHECK(read_file(file) == released);

  // A new contest joins the old ones, and leaves them as they were.
  const Tensor<FP32> x{Device{"ref"}, {3}};
  printed_by([&] {
    (void)autotune({.file = file}, {kernel("new", released::scale<8, 2>)}, x.device(), x, 2, x, x);
  });
  const auto contests = nlohmann::json::parse(read_file(file)).at("contests");
  const auto old = nlohmann::json::parse(released).at("contests");
  CHECK(contests.size() == old.size() + 1);
  for (const auto& [key, contest] : old.items()) CHECK(contests.at(key) == contest);
}

}  // namespace
}  // namespace pto::test
