#include "jit/runtime/launch/dump.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>

#include "jit/ir/printer.hpp"
#include "jit/runtime/cache/disk_cache.hpp"

namespace pto::jit {

void dump(const char* folder, Backend& backend, const Program& program,
          const KernelOptions& options) {
  const std::string& kernel = program.signature->kernel;
  std::string stem =
      fmt::format("{:.80}-{}-{:.8}", kernel, backend.name(), digest(to_string(program)));
  std::ranges::replace_if(
      stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');

  const auto write = [&](const std::string& suffix, const std::string& text) {
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    const std::filesystem::path path = std::filesystem::path{folder} / (stem + suffix);
    if (!(std::ofstream{path} << text << std::flush))
      fail(kernel, Site{"PTO_DUMP"}, "cannot write {}", path.string());
  };
  int passes = 0;
  const Observer observer = [&](std::string_view pass, const Program& result) {
    write(fmt::format(".{:02}-{}.ir", passes++, pass), to_string(result));
  };
  observer("traced", program);
  const GeneratedSource source = backend.generate(program, options, observer);
  write(std::string{source.extension}, source.text);
}

}  // namespace pto::jit
