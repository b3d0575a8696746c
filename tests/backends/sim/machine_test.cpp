// Machine descriptions: the built-in ones, and a user's own.
#include "tests/backends/sim/kernels.hpp"

namespace pto::test {
namespace {

sim::Profile profile_on(const Device& device) {
  const Tensor<FP32> in{device, {128, 64}};
  return sim::profile(
      [&] { kernel("add", add_in_steps)(device, in, in, Tensor<FP32>{device, in.shape()}); });
}

bool is_published(const sim::Profile& profile, const std::string& name) {
  const auto found = std::ranges::find(profile.constants, name, &sim::Constant::name);
  REQUIRE(found != profile.constants.end());
  return found->published;
}

TEST_CASE("sim is a2a3, and each constant says whether it was published") {
  CHECK(Device{"sim"} == Device{"sim:a2a3"});
  CHECK(contains(Device{"sim"}.description(), {"24 cube and 48 vector cores"}));
  CHECK(contains(Device{"sim:a5"}.description(), {"36 cube and 72 vector cores"}));
  const sim::Profile a2a3 = profile_on(Device{"sim"});
  const sim::Profile a5 = profile_on(Device{"sim:a5"});
  CHECK(is_published(a2a3, "constants.clock_ghz"));
  CHECK_FALSE(is_published(a2a3, "constants.scalar_cycles"));
  CHECK_FALSE(is_published(a2a3, "moves.DDR->Mat"));
  CHECK(std::ranges::count(a2a3.constants, true, &sim::Constant::fitted) == 4);
  CHECK(std::ranges::count(a5.constants, true, &sim::Constant::fitted) == 0);
  CHECK(is_published(a5, "buffers.Vec"));
  CHECK(is_published(a5, "constants.clock_ghz"));
  CHECK_FALSE(is_published(a5, "constants.repeat_bytes"));
}

TEST_CASE("a user's machine changes what fits and how long it takes") {
  const TemporaryFolder folder;
  write_file(folder / "small.json", R"({"format": 1, "extends": "a2a3", "name": "small",
    "buffers": {"Vec": {"bytes": 40000}}, "moves": {"DDR->Vec": {"gib_per_second": 10}}})");
  const sim::Profile small = profile_on(Device{"sim:" + folder / "small.json"});
  CHECK(small.machine == "small");
  // There is no room for a second trip's tiles.
  CHECK(small.peak_bytes(MemorySpace::Vec) == 32768);
  CHECK(working_cycles(small) > 5 * working_cycles(profile_on(Device{"sim"})));
}

TEST_CASE("a bad machine file gets an error that names the field") {
  const TemporaryFolder folder;
  const auto refuses = [&](const std::string& contents, const Words& words) {
    write_file(folder / "bad.json", contents);
    return throws([&] { Device{"sim:" + folder / "bad.json"}.synchronize(); }, words);
  };
  const auto changing = [](const std::string& fields) {
    return R"({"format": 1, "extends": "a2a3", )" + fields + "}";
  };
  CHECK(refuses("{", {"bad.json", "not JSON"}));
  CHECK(refuses(changing(R"("moves": {"DDR->Vec": {"pipe": "FIX"}})"),
                {"DDR->Vec", "vector core", "not FIX"}));
  CHECK(refuses("[]", {"the file must be an object"}));
  CHECK(refuses("{}", {"'format' is missing"}));
  CHECK(refuses(R"({"format": 2})", {"'format' must be 1", "not 2"}));
  CHECK(refuses(R"({"format": 1})", {"'name' is missing"}));
  CHECK(refuses(R"({"format": 1, "extends": "a9"})", {"'extends'", "a2a3, a5", "a9"}));
  CHECK(refuses(changing(R"("bufers": {})"), {"'bufers' is not known", "buffers"}));
  CHECK(
      refuses(changing(R"("buffers": {"Vec": {"bytes": -1}})"), {"'buffers.Vec.bytes'", "not -1"}));
  CHECK(refuses(changing(R"("buffers": {"Acc": {"alignment": 48}})"),
                {"'buffers.Acc.alignment'", "power of two"}));
  CHECK(refuses(changing(R"("moves": {"DDR->Vec": null})"), {"'moves.DDR->Vec' is missing"}));
  CHECK(refuses(changing(R"("moves": {"DDR->Mat": {"pipe": "X"}})"),
                {"'moves.DDR->Mat.pipe'", "MTE2"}));
  CHECK(refuses(changing(R"("vector_costs": {"exp": {"basis": "hunch"}})"),
                {"'vector_costs.exp.basis'", "assumed, published"}));
  CHECK(refuses(changing(R"("constants": {"clock_ghz": {"value": "fast"}})"),
                {"'constants.clock_ghz.value'", "a number"}));
  CHECK(refuses(changing(R"("constants": {"vector_types": {"value": ["FP16"]}})"),
                {"'constants.vector_types.value'", "FP32"}));
  CHECK(refuses(changing(R"("constants": {"ddr_gib_per_second": {"value": 0}})"),
                {"'constants.ddr_gib_per_second.value'", "not 0"}));
  CHECK(refuses(changing(R"("constants": {"l2_line_bytes": {"value": 100}})"),
                {"'constants.l2_line_bytes.value'", "power of two"}));
  CHECK(throws([] { Device{"sim:a9"}.synchronize(); }, {"'a9' is neither a2a3, a5 nor a file"}));
}

TEST_CASE("a machine file that nests without end is refused") {
  const TemporaryFolder folder;
  write_file(folder / "deep.json", R"({"format": 1, "extends": "a2a3", "name": )" +
                                       std::string(200000, '[') + std::string(200000, ']') + "}");
  CHECK(throws([&] { Device{"sim:" + folder / "deep.json"}.synchronize(); },
               {"nests more than 16 deep"}));
}

}  // namespace
}  // namespace pto::test
