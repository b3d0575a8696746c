// No test here depends on a clock: those that need a known winner use the simulator's modelled
// time.
#include <filesystem>
#include <thread>

#include <nlohmann/json.hpp>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

using Json = nlohmann::json;

template <int Width>
void increment(In<FP32, N> x, Out<FP32, N> out) {
  for (const Index i : grid(range(0, size(N), Width))) store(load<1, Width>(x, {i}) + 1, {i}, out);
}

// On the simulated core a tile of one element wastes nearly all of each instruction.
const auto slow = kernel("slow", increment<1>);
const auto fast = kernel("fast", increment<64>);

/// Prints once a launch, so that launches can be counted.
template <int Number>
const auto noisy = kernel("noisy", [](In<FP32, N> x, Out<FP32, N> out) {
  print("launch", Index{Number});
  store(load<1, 64>(x, {0}), {0}, out);
});

Int launches_in(const std::function<void()>& action) {
  return std::ranges::count(printed_by(action), '\n');
}

DEVICE_TEST("tuning leaves every argument as it was", "[tuning]") {
  const Tensor<FP32> x{device, {64}};
  const Stream stream{device};
  const auto best = autotune({.file = "", .trials = 2}, {slow, fast}, stream, x, x);
  CHECK(is_equal(x, 0));
  best(stream, x, x);
  CHECK(is_equal(x, 1));
}

DEVICE_TEST("every trial starts from the caller's values, strides and aliasing", "[tuning]") {
  const auto picky = kernel("picky", [](In<FP32, N> x, InOut<FP32, N> y) {
    const auto expected = cast<FP32>(13 - (3 * col_index<1, 5>()));
    check(load<1, 5>(y, {0}) == expected, "the values are not the caller's");
    store(expected + 1, {0}, y);
    check(load<1, 5>(x, {0}) == expected + 1, "the arguments are no longer one view");
  });
  const Tensor<FP32> memory = tensor_of<FP32>(device, {16}, counting(16));
  const TensorView<FP32> backwards{device, memory.data() + 13, {5}, {-3}};
  CHECK(autotune({.file = "", .trials = 3}, {picky}, device, backwards, backwards).name() ==
        "picky");
  CHECK(is_equal(memory, counting(16)));
}

DEVICE_TEST("a candidate that fails is passed over, unless all do", "[tuning]") {
  const auto whole = kernel("whole", [](In<FP32, N> x, Out<FP32, N> out) {
    check(size(N) % 64 == 0, "{} is ragged", size(N));
    store(load<1, 64>(x, {0}), {0}, out);
  });
  const Tensor<FP32> x{device, {50}};
  CHECK(autotune({.file = "", .trials = 1}, {whole, slow}, device, x, x).name() == "slow");
  CHECK(throws([&] { (void)autotune({.file = ""}, {whole, whole}, device, x, x); },
               {"autotune", "no candidate runs", "candidate 2", "50 is ragged", line()}));
}

TEST_CASE("the fastest candidate wins, and one that does not fit is passed over", "[tuning]") {
  const TemporaryFolder folder;
  const Device device{"sim"};
  const Tensor<FP32> x{device, {4096}};
  const auto huge = kernel("huge", increment<1 << 20>);
  CHECK(autotune({.file = ""}, {slow, huge, fast}, device, x, x).name() == "fast");
  CHECK(autotune({.file = folder / "t.json"}, std::vector{huge, fast, slow}, device, x, x).name() ==
        "fast");

  const Json file = Json::parse(read_file(folder / "t.json"));
  CHECK(file.at("version") == 1);
  const Json& contest = file.at("contests").front();
  const Json& candidates = contest.at("candidates");
  CHECK(contest.at("arguments") ==
        Json{"FP32 [4096] strides [1]", "FP32 [4096] strides [1] as argument 1"});
  CHECK(contains(candidates[0].at("refused"), {"Vec"}));
  CHECK(candidates[1].at("id") == contest.at("winner"));
  CHECK(candidates[1].at("seconds") < candidates[2].at("seconds"));
}

TEST_CASE("candidates may differ in their options alone, and are then traced once", "[tuning]") {
  int traces = 0;
  const auto doubled = kernel("doubled", [&](In<FP32, N> x, Out<FP32, N> out) {
    ++traces;
    for (const Index i : range(0, size(N), 1024)) store(exp(load<1, 1024>(x, {i})), {i}, out);
  });
  const Device device{"sim"};
  const Tensor<FP32> x{device, {16384}};
  const Tensor<FP32> out{device, {16384}};
  const auto best =
      autotune({doubled.with_options({.double_buffering = false}), doubled}, device, x, out);
  CHECK(best.options().double_buffering);
  CHECK(traces == 1);
}

TEST_CASE("a saved winner serves the same contest, and no other", "[tuning]") {
  const TemporaryFolder folder;
  const TuningOptions options{.file = folder / "t.json", .trials = 2};
  const Device device{"ref"};
  const Tensor<FP32> x{device, {130}};
  const auto low = x.slice(0, 0, 64);
  const auto high = x.slice(0, 64, 128);
  const auto launches = [&](const auto& other, const Device& where, const auto& in,
                            const auto& out) {
    return launches_in([&] { (void)autotune(options, {noisy<1>, other}, where, in, out); });
  };
  // One launch to compile, and two trials, for each of two candidates.
  constexpr Int kContest = 6;
  CHECK(launches(noisy<2>, device, low, high) == kContest);
  CHECK(launches(noisy<2>, device, high, low) == 0);
  CHECK(launches_in([&] { (void)autotune(options, {noisy<2>, noisy<1>}, device, low, high); }) ==
        0);

  CHECK(launches(noisy<3>, device, low, high) == kContest);
  CHECK(launches(noisy<2>.with_options({.stages = 2}), device, low, high) == kContest);
  CHECK(launches(noisy<2>, Device{"sim"}, low, high) == kContest);
  CHECK(launches(noisy<2>, device, low, low) == kContest);
  CHECK(launches(noisy<2>, device, low, x.slice(0, 65, 129)) == kContest);
  CHECK(launches(noisy<2>, device, x.slice(0, 0, 8), x.slice(0, 8, 16)) == kContest);
  CHECK(launches(noisy<2>, device, low, high) == 0);

  const TuningOptions again{.file = options.file, .trials = 2, .retune = true};
  CHECK(launches_in([&] { (void)autotune(again, {noisy<1>, noisy<2>}, device, low, high); }) ==
        kContest);
  CHECK(launches_in([&] { noisy<1>(device, low, high); }) == 1);
}

DEVICE_TEST("tune in this process", "[.]") {
  const Tensor<FP32> x{device, {64}};
  (void)autotune({noisy<1>, noisy<2>}, device, x, x);
}

TEST_CASE("a later process finds the winner in the cache folder", "[tuning]") {
  const TemporaryFolder cache;
  const auto tune = [&] {
    return ChildTest{"tune in this process", Device{"ref"}, cache.path()}.finish();
  };
  CHECK(contains(tune(), {"launch"}));
  CHECK(cache.files() == std::vector{cache / "tuning.json"});
  CHECK_FALSE(contains(tune(), {"launch"}));
}

TEST_CASE("a damaged or newer file is neither believed nor changed", "[tuning]") {
  const TemporaryFolder folder;
  const std::string path = folder / "t.json";
  const Device device{"sim"};
  const Tensor<FP32> x{device, {4096}};
  const auto winner = [&] {
    return autotune({.file = path, .trials = 1}, {slow, fast}, device, x, x).name();
  };
  REQUIRE(winner() == "fast");

  Json misleading = Json::parse(read_file(path));
  Json& contest = misleading["contests"].front();
  contest["winner"] = contest["candidates"][0]["id"];
  const std::string text = misleading.dump();
  write_file(path, text);
  REQUIRE(winner() == "slow");

  Json newer = misleading;
  newer["version"] = 2;
  for (const std::string& unusable :
       {newer.dump(), text.substr(0, text.size() - 9), std::string{"[1]"}, std::string{"notes"},
        R"({"deep": )" + std::string(99, '[') + std::string(99, ']') + "," + text.substr(1),
        std::string{R"({"format": "pto tuning", "version": 1, "contests": 3})"}}) {
    write_file(path, unusable);
    CHECK(winner() == "fast");
    CHECK(read_file(path) == unusable);
  }
  CHECK(folder.files() == std::vector{path});

  // One bad entry costs only itself.
  misleading["contests"]["another"] = "kept";
  for (const Json& entry : {Json{{"winner", "unknown"}}, Json{{"winner", 0}}, Json(7)}) {
    contest = entry;
    write_file(path, misleading.dump());
    CHECK(winner() == "fast");
    CHECK(Json::parse(read_file(path))["contests"]["another"] == "kept");
  }
  CHECK(autotune({.file = folder / "missing/t.json"}, {slow, fast}, device, x, x).name() == "fast");
}

TEST_CASE("contests that end together all reach the file", "[tuning]") {
  const TemporaryFolder folder;
  std::vector<std::jthread> threads;
  for (Int thread = 0; thread < 4; ++thread)
    threads.emplace_back([&, thread] {
      for (Int length = 1; length <= 8; ++length) {
        const Tensor<FP32> x{Device{"ref"}, {(8 * thread) + length}};
        (void)autotune({.file = folder / "t.json", .trials = 1}, {fast}, x.device(), x, x);
      }
    });
  threads.clear();
  CHECK(Json::parse(read_file(folder / "t.json")).at("contests").size() == 32);
}

TEST_CASE("mistakes in tuning and in options are refused", "[tuning]") {
  const Device device{"ref"};
  const Tensor<FP32> x{device, {8}};
  const std::vector<std::remove_const_t<decltype(fast)>> none;
  CHECK(throws([&] { (void)autotune(none, device, x, x); }, {"no candidates", line()}));
  CHECK(throws([&] { (void)autotune({.trials = 0}, {fast}, device, x, x); }, {"trials is 0"}));
  CHECK(
      throws([&] { (void)autotune({fast}, device, x, x.slice(0, 0, 3)); }, {"argument 2", "[3]"}));
  CHECK(throws([] { kernel("odd", increment<8>, {.warps = 3}); }, {"'odd'", "warps is 3", line()}));
  CHECK(throws([] { (void)fast.with_options({.warps = -4}); }, {"warps is -4", "12, 16", line()}));
  CHECK(throws([] { (void)fast.with_options({.stages = 9}); }, {"stages is 9", "0 to 8", line()}));
  CHECK(throws([] { (void)fast.with_options({.stages = -1}); }, {"stages is -1"}));
}

TEST_CASE("machines with one description and other costs have a contest each", "[tuning]") {
  const TemporaryFolder folder;
  const auto by_adding = kernel("adding", [](InOut<FP32, 64> x) {
    const auto a = load<1, 64>(x, {0});
    store(a + a, {0}, x);
  });
  const auto by_scaling =
      kernel("scaling", [](InOut<FP32, 64> x) { store(load<1, 64>(x, {0}) * 2, {0}, x); });
  for (const auto& [costly, winner] :
       {std::pair<std::string, std::string>{"add", "scaling"}, {"muls", "adding"}}) {
    const Json machine{
        {"format", 1}, {"extends", "a2a3"}, {"vector_costs", {{costly, {{"startup", 1e6}}}}}};
    write_file(folder / costly, machine.dump());
    const Tensor<FP32> x{Device{"sim:" + folder / costly}, {64}};
    CHECK(autotune({.file = folder / "t.json"}, {by_adding, by_scaling}, x.device(), x).name() ==
          winner);
  }
}

TEST_CASE("another build's winner is found by name and options, until it is retuned", "[tuning]") {
  const TemporaryFolder folder;
  const std::string path = folder / "t.json";
  const Tensor<FP32> x{Device{"sim"}, {4096}};
  const auto winner = [&](const auto& other, bool retune = false) {
    return autotune({.file = path, .trials = 1, .retune = retune}, {other, slow}, x.device(), x, x)
        .name();
  };
  REQUIRE(winner(fast) == "fast");
  Json file = Json::parse(read_file(path));
  Json contest = file["contests"].front();
  contest["build"] = "an earlier one";
  contest["candidates"][0]["id"] = "traced differently";
  contest["winner"] = contest["candidates"][1]["id"] = "and this too";
  file["contests"] = {{"its key", contest}};
  write_file(path, file.dump());

  CHECK(winner(fast) == "slow");
  CHECK(winner(fast.with_options({.stages = 2})) == "fast");
  CHECK(winner(fast, true) == "fast");
  CHECK(winner(fast) == "fast");
}

}  // namespace
}  // namespace pto::test
