// The event model against the figures it was built from, and the files that a profile writes.
// Every cycle count here is simulated, and so the same on every run.
#include <filesystem>

#include <nlohmann/json.hpp>

#include "tests/backends/sim/kernels.hpp"

namespace pto::test {
namespace {

/// Of the one instruction called `name`, in a kernel on one 64 x `Cols` FP32 tile.
template <int Cols = 64, class Operation>
double cycles_of(const std::string& name, Operation operation) {
  const Device device{"sim"};
  const auto single = kernel("single", [=](InOut<FP32, 64, Cols> x) {
    store(operation(load<64, Cols>(x, {0, 0})), {0, 0}, x);
  });
  const sim::Profile profile =
      sim::profile([&] { single(device, Tensor<FP32>{device, {64, Cols}}); }, {.timeline = true});
  REQUIRE(std::ranges::count(profile.timeline, name, &sim::Event::name) == 1);
  return std::ranges::find(profile.timeline, name, &sim::Event::name)->cycles;
}

TEST_CASE("single instructions take the cycles that pto-isa publishes") {
  const auto exponential = [](const auto& x) { return Tile{exp(x)}; };
  const auto maximum = [](const auto& x) { return row_max(x); };
  const auto sum = [](const auto& x) { return row_sum(x); };
  CHECK(is_close(
      {cycles_of("load", exponential) - kTransferStartup,
       cycles_of("store", exponential) - kTransferStartup,
       cycles_of("matmul", [](const auto& x) { return matmul(x, x); }),
       cycles_of("row_max", maximum), cycles_of("row_sum", sum), cycles_of("exp", exponential)},
      {279, 149, 262, 480, 492, 159}, 0, 0.01));
  // The fits for 128 columns: 0.0625 cycles an element, plus 48 and 61.5.
  CHECK(is_close({cycles_of<128>("row_max", maximum), cycles_of<128>("row_sum", sum)}, {560, 573.5},
                 0, 0.05));
}

TEST_CASE("double buffering shortens a streaming loop to the time of its loads") {
  const Device device{"sim"};
  const Tensor<FP32> in{device, {Int{64} * 32, 64}};
  const Tensor<FP32> out{device, in.shape()};
  const auto profile_with = [&](const KernelOptions& options) {
    return sim::profile([&] { kernel("add", add_in_steps, options)(device, in, in, out); });
  };
  const sim::Profile single = profile_with({.double_buffering = false});
  const sim::Profile doubled = profile_with({});
  CHECK(working_cycles(doubled) < 0.8 * working_cycles(single));
  CHECK(doubled.busy_share("MTE2") > 0.95);
  CHECK(doubled.peak_bytes(MemorySpace::Vec) == 2 * single.peak_bytes(MemorySpace::Vec));
  CHECK(doubled.bytes_moved("DDR", "Vec") == Int{2} * 32 * 16384);
  CHECK(contains(doubled.bottleneck, {"Bound by one pipe", "MTE2", "1 of 48 cores"}));
}

TEST_CASE("a K-tiled product keeps the cube busy while the next factors load") {
  const Device device{"sim"};
  const Tensor<FP32> a{device, {128, 2048}};
  const Tensor<FP32> b{device, {2048, 128}};
  const Tensor<FP32> c{device, {128, 128}};
  const sim::Profile profile = sim::profile(
      [&] { kernel("multiply", product_in_steps<128>)(device, a, b, c); }, {.timeline = true});
  CHECK(profile.busy_share("M") > 0.9);
  CHECK(throws([&] { static_cast<void>(profile.busy_share("MTE9")); }, {"'MTE9'", "MTE1"}));
  CHECK(throws([&] { static_cast<void>(profile.bytes_moved("ddr", "Vec")); }, {"'ddr'", "DDR"}));
  CHECK(contains(profile.bottleneck, {"matrix products", "1 of 24 cores"}));
  CHECK(profile.peak_bytes(MemorySpace::Vec) == 0);

  const auto is_hidden_load = [&](const sim::Event& load) {
    return load.pipe == "cube MTE2" &&
           std::ranges::any_of(profile.timeline, [&](const sim::Event& product) {
             return product.name == "matmul" && product.start < load.start + load.cycles &&
                    load.start < product.start + product.cycles;
           });
  };
  CHECK(std::ranges::count_if(profile.timeline, is_hidden_load) >= 60);
}

TEST_CASE("a grid spreads over the cores, and launches add up") {
  const Device device{"sim"};
  const auto profile_of = [&](Int rows, int launches) {
    const Tensor<FP32> x{device, {rows, 20000}};
    return sim::profile([&] {
      for (int launch = 0; launch < launches; ++launch) kernels::softmax(device, x, x);
    });
  };
  const sim::Profile one = profile_of(1, 1);
  CHECK(one.cores == 1);
  CHECK(profile_of(48, 1).cores == 48);
  CHECK(profile_of(2, 1).cycles < 1.05 * one.cycles);
  CHECK(profile_of(49, 1).cores == 25);
  CHECK(profile_of(1, 2).cycles == 2 * one.cycles);
}

TEST_CASE("the trace and the report lead to the user's lines, and keep names as text") {
  const Device device{"sim"};
  const TemporaryFolder folder;
  const std::string name = R"(<script>alert("x")</script>&)";
  const std::string exp_line = line(2);
  const auto named = kernel(name, [](InOut<FP32, 2, 64> x) {
    for (const Index i : grid(2)) store(exp(load<1, 64>(x, {i, 0})), {i, 0}, x);
  });
  sim::profile([&] { named(device, Tensor<FP32>{device, {2, 64}}); },
               {.trace = folder / "trace.json", .report = folder / "report.html"});

  const auto trace = nlohmann::json::parse(read_file(folder / "trace.json"));
  CHECK(trace["otherData"]["kernels"][0] == name);
  std::vector<int> processes;
  for (const auto& event : trace["traceEvents"]) {
    if (event["name"] != "exp") continue;
    processes.push_back(event["pid"]);
    CHECK(event["ph"] == "X");
    CHECK(event["dur"] > 0);
    CHECK(event["args"]["source"] == exp_line);
  }
  CHECK(processes == std::vector{1, 2});

  const std::string report = read_file(folder / "report.html");
  CHECK(contains(report,
                 {"&#60;script&#62;alert(&#34;x&#34;)", "Pipe timeline", "Memory map",
                  R"(<a href="#line0")", R"(<tr id="line0")", "An estimate", "assumed", "fitted"}));
  // The report quotes source lines only where it can read them, which the portable folder cannot.
  if (std::filesystem::exists(__FILE__))
    CHECK(contains(report, {"exp(load&#60;1, 64&#62;(x"}));
  else
    WARN("skipped the quoted source line: this file is not on this machine");
  CHECK_FALSE(contains(report, {"<script"}));
  CHECK_FALSE(contains(report, {"http"}));
}

TEST_CASE("a profile refuses what it cannot cover or write") {
  const auto softmax_on = [](const char* name) {
    const Tensor<FP32> x{Device{name}, {1, 8}};
    kernels::softmax(Device{name}, x, x);
  };
  CHECK(
      throws([&] { sim::profile([&] { softmax_on("ref"); }); }, {"nothing was launched", line()}));
  const auto on_both = [&] {
    softmax_on("sim");
    softmax_on("sim:a5");
  };
  CHECK(throws([&] { sim::profile(on_both); }, {"one machine", "a5", "a2a3"}));
  const TemporaryFolder folder;
  CHECK(throws(
      [&] { sim::profile([&] { softmax_on("sim"); }, {.report = folder / "no/report.html"}); },
      {"cannot write", "no/report.html"}));
}

TEST_CASE("a profile of a product and a row kernel counts the cores of the wider one") {
  const Device device{"sim"};
  const Tensor<FP32> square{device, {64, 64}};
  const Tensor<FP32> rows{device, {43, 8}};
  const sim::Profile profile = sim::profile([&] {
    kernels::matmul(device, square, square, Tensor<FP32>{device, square.shape()});
    kernels::softmax(device, rows, rows);
  });
  CHECK(contains(profile.bottleneck, {"43 of 48 cores"}));
}

}  // namespace
}  // namespace pto::test
