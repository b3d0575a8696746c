#include "backends/cuda/compile/nvrtc.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

#include <fmt/ranges.h>
#include <nvrtc.h>

#include "backends/cuda/compile/link.hpp"
#include "backends/cuda/shared_library.hpp"
#include "jit/runtime/cache/disk_cache.hpp"

namespace pto::jit::cuda {
namespace {

std::vector<std::string> candidates(int driver_version) {
  if (const char* chosen = std::getenv("PTO_NVRTC"); chosen != nullptr && *chosen != '\0')
    return {chosen};
  constexpr int kOldest = 12;
  std::vector<std::string> paths;
  for (int major = driver_version > 0 ? driver_version / 1000 : kOldest + 1; major >= kOldest;
       --major)
    for (const char* folder : {"", PTO_CUDA_LIBRARY_DIR "/", "/usr/local/cuda/lib64/"})
      paths.push_back(fmt::format("{}libnvrtc.so.{}", folder, major));
  return paths;
}

struct Nvrtc {
  SharedLibrary library;
  PTO_IMPORT(nvrtcVersion);
  PTO_IMPORT(nvrtcGetNumSupportedArchs);
  PTO_IMPORT(nvrtcGetSupportedArchs);
  PTO_IMPORT(nvrtcCreateProgram);
  PTO_IMPORT(nvrtcDestroyProgram);
  PTO_IMPORT(nvrtcCompileProgram);
  PTO_IMPORT(nvrtcGetProgramLogSize);
  PTO_IMPORT(nvrtcGetProgramLog);
  PTO_IMPORT(nvrtcGetPTXSize);
  PTO_IMPORT(nvrtcGetPTX);
  PTO_IMPORT(nvrtcGetCUBINSize);
  PTO_IMPORT(nvrtcGetCUBIN);
};

/// NVRTC opens its builtins by name when it first compiles, and may not look beside itself.
void load_builtins(const Nvrtc& api) {
  int major = 0;
  int minor = 0;
  api.nvrtcVersion(&major, &minor);
  Dl_info library = {};
  if (dladdr(reinterpret_cast<void*>(api.nvrtcVersion), &library) == 0) return;
  const std::filesystem::path builtins = std::filesystem::path{library.dli_fname}.replace_filename(
      fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
  dlopen(builtins.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

const Nvrtc& nvrtc(int driver_version = 0) {
  static const Nvrtc loaded = [&] {
    const Nvrtc api{{candidates(driver_version),
                     "install NVRTC from the CUDA toolkit 12 or later, or set PTO_NVRTC to the "
                     "library's path"}};
    load_builtins(api);
    return api;
  }();
  return loaded;
}

constexpr char kOneExit[] = "-DPTO_ONE_EXIT";

/// The assembler of CUDA 13.0 can turn a branch on two predicates into an exit on the wrong
/// condition. Such exits are rare otherwise, and data that looks like one costs only time.
bool has_exit_on_two_predicates(std::string_view cubin) {
  constexpr std::uint64_t kExit = 0x94d, kAlways = 7;
  std::uint64_t instruction[2];
  for (; cubin.size() >= sizeof instruction; cubin.remove_prefix(sizeof instruction)) {
    std::memcpy(instruction, cubin.data(), sizeof instruction);
    const std::uint64_t unguarded = instruction[0] & ~std::uint64_t{0xf000};
    if (unguarded == kExit && (instruction[1] >> 23 & 0xf) != kAlways) return true;
  }
  return false;
}

enum class Wanted : std::uint8_t { Cubin, UnoptimisedCubin, Report };

std::string run_nvrtc(const std::string& source, const Target& target, Wanted wanted,
                      std::vector<std::string> more_options = {}) {
  require_known_to_nvrtc(target);
  const std::string architecture = "--gpu-architecture=" + target.architecture();
  const Nvrtc& api = nvrtc();
  nvrtcProgram program = nullptr;
  if (api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) !=
      NVRTC_SUCCESS)
    fail({}, {}, "NVRTC is out of memory");
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner{
      &program, api.nvrtcDestroyProgram};

  // Fusing one of two equal products would stop them cancelling.
  std::vector options = {architecture.c_str(), "--std=c++17", "--device-as-default-execution-space",
                         "--fmad=false", "--disable-warnings"};
  for (const std::string& option : more_options) options.push_back(option.c_str());
  if (wanted == Wanted::Report) options.push_back("--ptxas-options=-v");
  if (wanted == Wanted::UnoptimisedCubin) options.push_back("--ptxas-options=-O0");
  const nvrtcResult result =
      api.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());

  const auto fetch = [&](auto get_size, auto get) {
    std::size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    get(program, bytes.data());
    return bytes;
  };
  std::string log = fetch(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
  if (result == NVRTC_ERROR_OUT_OF_MEMORY) fail({}, {}, "NVRTC is out of memory");
  if (result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE)
    fail({}, {}, "NVRTC lacks libnvrtc-builtins, which belongs beside it: {}", log.c_str());
  if (result != NVRTC_SUCCESS) {
    // The assembler's optimiser can run itself out of predicate registers on valid code.
    if (wanted == Wanted::Cubin && log.find("Register allocation failed") != std::string::npos)
      return run_nvrtc(source, target, Wanted::UnoptimisedCubin, more_options);
    internal_error("NVRTC rejected the generated code:\n" + log);
  }
  if (wanted == Wanted::Report) return log;
  // The optimiser of CUDA 12.0 takes the sign of a 64-bit negation from its upper half alone.
  if (wanted == Wanted::Cubin && load_nvrtc() < 12010 &&
      fetch(api.nvrtcGetPTXSize, api.nvrtcGetPTX).find("neg.s64") != std::string::npos)
    return run_nvrtc(source, target, Wanted::UnoptimisedCubin, more_options);
  std::string cubin = fetch(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
  if (!has_exit_on_two_predicates(cubin) || std::ranges::count(more_options, kOneExit) > 0)
    return cubin;
  more_options.emplace_back(kOneExit);
  return run_nvrtc(source, target, wanted, more_options);
}

/// Linking only saves time, so without it the source is compiled whole.
std::string build_cubin(const std::string& source, const Target& target) {
  const std::vector<std::string> options = linking_options(source);
  if (!options.empty() && has_linker(load_nvrtc()))
    if (auto linked =
            link_cubin(run_nvrtc(source, target, Wanted::Cubin, options), target, load_nvrtc()))
      return std::move(*linked);
  return run_nvrtc(source, target, Wanted::Cubin);
}

}  // namespace

int load_nvrtc(int driver_version) {
  int major = 0;
  int minor = 0;
  nvrtc(driver_version).nvrtcVersion(&major, &minor);
  return (1000 * major) + (10 * minor);
}

void require_known_to_nvrtc(const Target& target) {
  int count = 0;
  nvrtc().nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  nvrtc().nvrtcGetSupportedArchs(known.data());
  if (std::ranges::count(known, target.compute_capability) == 0)
    fail({}, {}, "this NVRTC knows sm_{}, but not sm_{}; a newer CUDA toolkit may",
         fmt::join(known, ", sm_"), target.compute_capability);
}

Target limited_by_nvrtc(Target target) {
  // A cluster exchanges by st.async, which came with CUDA 12.1.
  if (load_nvrtc() < 12010) target.largest_cluster = 1;
  return target;
}

Target chip_named(std::string_view name) {
  if (name == "sm_90a") name.remove_suffix(1);
  int capability = 0;
  const auto [end, error] = std::from_chars(name.begin() + 3, name.end(), capability);
  if (error != std::errc{} || end != name.end() || capability < kOldestComputeCapability)
    throw Error{"a GPU is named sm_80, sm_90 and so on, and pto needs sm_80 or later"};
  const Target target = limited_by_nvrtc(Target::of_chip(capability));
  require_known_to_nvrtc(target);
  return target;
}

std::string compile_cubin(const std::string& source, const Target& target) {
  return cached_binary({"cuda", source, target.architecture(), std::to_string(load_nvrtc())},
                       [&] { return build_cubin(source, target); });
}

std::string assembler_report(const std::string& source, const Target& target) {
  return run_nvrtc(source, target, Wanted::Report);
}

}  // namespace pto::jit::cuda
