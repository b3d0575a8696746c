// Reads a machine description. docs/simulator.md gives the format.
#include <bit>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "backends/sim/embedded.hpp"
#include "backends/sim/json_field.hpp"
#include "backends/sim/machine.hpp"
#include "jit/runtime/cache/disk_cache.hpp"

namespace pto::jit::sim {
namespace {

constexpr int kFormat = 1;
constexpr std::string_view kBuiltInNames[] = {"a2a3", "a5"};
constexpr std::string_view kBuiltInTexts[] = {kA2a3Json, kA5Json};
constexpr std::string_view kBases[] = {"assumed", "published", "fitted"};
constexpr std::string_view kTypeNames[] = {"FP32",  "FP16",  "BF16", "INT8",
                                           "UINT8", "INT32", "INT64"};
constexpr double kMostCycles = 1e9;
constexpr std::int64_t kLargestCache = std::int64_t{1} << 40;
constexpr double kSlowest = 1e-3;

/// FP64 comes first among the types, and no machine has it.
DType type_at(std::ptrdiff_t position) { return static_cast<DType>(position + 1); }

/// The document with what it extends filled in. What was published of one machine is only an
/// assumption about another.
Json completed(const Json& document) {
  const JsonField root{document};
  const JsonField format = root["format"];
  format.require(format.json() == kFormat, fmt::format("{}, the format this pto reads", kFormat));
  if (!document.contains("extends")) return document;
  Json merged = completed(Json::parse(kBuiltInTexts[root["extends"].choice(kBuiltInNames)]));
  for (Json& group : merged)
    if (group.is_object())
      for (Json& entry : group) entry["basis"] = "assumed";
  merged.merge_patch(document);
  merged.erase("extends");
  return merged;
}

std::vector<std::string> instruction_names() {
  std::vector<std::string> names = {
      "default", "where",      "cast",     "copy",    "fillpad", "iota",     "row_sum",  "row_max",
      "row_min", "row_expand", "col_sum",  "col_max", "col_min", "row_prod", "col_prod", "bitcast",
      "extract", "transpose",  "restride", "gather",  "scatter", "sort32",   "mrgsort",  "unzip"};
  for (const detail::OpInfo& operation : detail::kOpTable) {
    if (operation.arity > 0) names.emplace_back(operation.name);
    if (operation.arity == 2) names.push_back(names.back() + "s");
  }
  return names;
}

class MachineReader {
 public:
  Machine read(const JsonField& root) {
    root.allow_only({"format", "name", "description", "timing_model", "constants", "buffers",
                     "moves", "cube_cycles_per_fractal", "vector_costs"});
    machine_.name = root["name"].text();
    machine_.description = root["description"].text();
    machine_.timing_model = root["timing_model"].text();
    read_constants(root["constants"]);
    read_buffers(root["buffers"]);
    read_moves(root["moves"]);
    for (const JsonField& entry : root["cube_cycles_per_fractal"].members(kCubeTypeNames)) {
      const DType dtype = type_at(std::ranges::find(kTypeNames, entry.key()) - kTypeNames);
      machine_.cube_cycles_per_fractal[dtype] = value_of(entry).number(0, kMostCycles);
    }
    read_costs(root["vector_costs"]);
    return std::move(machine_);
  }

 private:
  static constexpr std::span kCubeTypeNames = std::span{kTypeNames}.first<5>();

  /// Lists an entry among the machine's constants.
  void note(const JsonField& entry) {
    const std::string_view basis = kBases[entry["basis"].choice(kBases)];
    Json figures = entry.json();
    figures.erase("basis");
    machine_.constants.push_back({entry.path(), figures.value("value", figures).dump(),
                                  basis == "published", basis == "fitted"});
  }

  JsonField value_of(const JsonField& entry) {
    entry.allow_only({"value", "basis"});
    note(entry);
    return entry["value"];
  }

  void read_constants(const JsonField& all) {
    all.allow_only({"clock_ghz", "cube_cores", "vector_cores", "flag_ids", "flag_cycles",
                    "repeat_bytes", "gather_bytes", "cube_startup_cycles", "scalar_cycles",
                    "scalar_tensor_cycles", "vector_types", "launch_cycles",
                    "transfer_startup_cycles", "ddr_gib_per_second", "l2_gib_per_second",
                    "l2_bytes", "l2_line_bytes", "l2_miss_cycles"});
    const auto count = [&](const char* name) { return value_of(all[name]).integer(1, 4096); };
    const auto cycles = [&](const char* name) {
      return value_of(all[name]).number(0, kMostCycles);
    };
    machine_.clock_ghz = value_of(all["clock_ghz"]).number(kSlowest, 1000);
    machine_.cube_cores = count("cube_cores");
    machine_.vector_cores = count("vector_cores");
    machine_.repeat_bytes = count("repeat_bytes");
    machine_.gather_bytes = count("gather_bytes");
    machine_.flag_ids = value_of(all["flag_ids"]).integer(1, 32);
    machine_.flag_cycles = cycles("flag_cycles");
    machine_.cube_startup_cycles = cycles("cube_startup_cycles");
    machine_.scalar_cycles = cycles("scalar_cycles");
    machine_.scalar_tensor_cycles = cycles("scalar_tensor_cycles");
    const JsonField types = value_of(all["vector_types"]);
    for (const JsonField& type : types.elements())
      machine_.vector_types.push_back(type_at(type.choice(kTypeNames)));
    if (!machine_.has_vector_type(DType::FP32) || !machine_.has_vector_type(DType::INT32))
      types.refuse("must include FP32 and INT32, which other types are widened to");
    read_optional_constants(all);
  }

  /// A machine that leaves one out does not have that cost or limit.
  void read_optional_constants(const JsonField& all) {
    const auto read = [&](const char* name, auto& figure, const auto& reader) {
      if (all.json().contains(name)) figure = reader(value_of(all[name]));
    };
    const auto cycles = [](const JsonField& field) { return field.number(0, kMostCycles); };
    const auto rate = [&](const JsonField& field) { return bytes_per_cycle(field); };
    const auto size = [](const JsonField& field) { return field.integer(0, kLargestCache); };
    read("launch_cycles", machine_.launch_cycles, cycles);
    read("transfer_startup_cycles", machine_.transfer_startup_cycles, cycles);
    read("ddr_gib_per_second", machine_.memory.ddr_bytes_per_cycle, rate);
    read("l2_gib_per_second", machine_.memory.l2_bytes_per_cycle, rate);
    read("l2_bytes", machine_.memory.l2_bytes, size);
    read("l2_line_bytes", machine_.memory.line_bytes, byte_multiple);
    read("l2_miss_cycles", machine_.memory.miss_cycles, cycles);
  }

  [[nodiscard]] double bytes_per_cycle(const JsonField& gib_per_second) const {
    return gib_per_second.number(kSlowest, 1e9) * (0x1p30 / (machine_.clock_ghz * 1e9));
  }

  static std::int64_t byte_multiple(const JsonField& field) {
    const std::int64_t bytes = field.integer(8, 1 << 16);
    field.require(std::has_single_bit(static_cast<std::uint64_t>(bytes)), "a power of two");
    return bytes;
  }

  void read_buffers(const JsonField& all) {
    all.allow_only(std::span{kSpaceNames}.first(kBufferCount));
    for (int space = 0; space < kBufferCount; ++space) {
      const JsonField entry = all[std::string{kSpaceNames[space]}];
      entry.allow_only({"bytes", "alignment", "row_multiple", "row_bytes", "basis"});
      machine_.buffers[static_cast<Space>(space)] = {
          entry["bytes"].integer(0, 1 << 30), byte_multiple(entry["alignment"]),
          entry["row_multiple"].integer(1, 4096), byte_multiple(entry["row_bytes"])};
      note(entry);
    }
  }

  void read_moves(const JsonField& all) {
    // Only the cube writes Acc, and only the vector unit copies within a buffer.
    std::vector<std::string> names;
    std::map<std::string, std::pair<Space, Space>> ends;
    for (int from = 0; from <= kBufferCount; ++from) {
      for (int to = 0; to <= kBufferCount; ++to) {
        if (from == to || static_cast<Space>(to) == Space::Acc) continue;
        names.push_back(fmt::format("{}->{}", kSpaceNames[from], kSpaceNames[to]));
        ends[names.back()] = {static_cast<Space>(from), static_cast<Space>(to)};
      }
    }
    for (const JsonField& entry : all.members(names)) {
      entry.allow_only({"pipe", "gib_per_second", "basis"});
      const auto [from, to] = ends.at(entry.key());
      const auto pipe = static_cast<Pipe>(entry["pipe"].choice(kPipeNames));
      const bool is_vector_side = (from == Space::DDR ? to : from) == Space::Vec;
      if (pipe == Pipe::S || pipe == Pipe::M || is_on_cube(pipe) == is_vector_side)
        entry["pipe"].refuse(fmt::format("must be a transfer pipe of the {} core, not {}",
                                         is_vector_side ? "vector" : "cube", label(pipe)));
      machine_.paths.push_back({from, to, pipe, bytes_per_cycle(entry["gib_per_second"])});
      note(entry);
    }
    for (const char* essential : {"DDR->Vec", "Vec->DDR"}) all[essential];
  }

  void read_costs(const JsonField& all) {
    for (const JsonField& entry : all.members(instruction_names())) {
      entry.allow_only({"startup", "per_repeat", "per_row", "basis"});
      machine_.vector_costs[entry.key()] = {entry["startup"].number(0, kMostCycles),
                                            entry["per_repeat"].number(0, kMostCycles),
                                            entry["per_row"].number(0, kMostCycles)};
      note(entry);
    }
    all["default"];
  }

  Machine machine_;
};

/// Copying and merging documents recurses, so a deep one would overflow the stack.
bool limit_depth(int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
  constexpr int kDeepest = 16;
  if (depth > kDeepest) throw Error{fmt::format("the file nests more than {} deep", kDeepest)};
  return true;
}

}  // namespace

Machine read_machine(std::istream& text) {
  Json given;
  try {
    given = Json::parse(text, limit_depth);
  } catch (const Json::exception& error) {
    throw Error{fmt::format("the file is not JSON: {}", error.what())};
  }
  const Json document = completed(given);
  Machine machine = MachineReader{}.read(JsonField{document});
  machine.identity = digest(given.dump());
  return machine;
}

Machine load_machine(std::string_view name) {
  if (const auto* found = std::ranges::find(kBuiltInNames, name);
      found != std::end(kBuiltInNames)) {
    std::istringstream text{std::string{kBuiltInTexts[found - kBuiltInNames]}};
    Machine machine = read_machine(text);
    machine.identity = name;
    return machine;
  }
  std::error_code ignored;
  std::ifstream file{std::string{name}};
  if (!file || std::filesystem::is_directory(name, ignored))
    throw Error{fmt::format("'{}' is neither a2a3, a5 nor a file that can be read", name)};
  return read_machine(file);
}

}  // namespace pto::jit::sim
