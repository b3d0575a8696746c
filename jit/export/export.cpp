#include <filesystem>

#include <pto/export.hpp>

#include "jit/export/header.hpp"
#include "jit/export/names.hpp"
#include "jit/export/stages_to_export.hpp"
#include "jit/ir/printer.hpp"
#include "jit/runtime/cache/build_id.hpp"
#include "jit/runtime/cache/disk_cache.hpp"
#include "jit/runtime/fork_guard.hpp"
#include "jit/runtime/launch/compilation.hpp"
#include "jit/runtime/launch/kernel.hpp"
#include "jit/runtime/memory/overlap.hpp"
#include "jit/runtime/save_file.hpp"

namespace pto::detail {
namespace {

namespace fs = std::filesystem;
using namespace jit;

ExportTarget target_named(const std::string& name, const std::string& kernel, const Site& site) {
  try {
    return find_export_target(name);
  } catch (const Error& reason) {
    reword(reason, describe_error(kernel, site,
                                  fmt::format("cannot export for '{}': {}", name, reason.what())));
  }
}

void write_file(const std::string& path, const std::string& contents, const std::string& kernel,
                const Site& site) {
  std::error_code ignored;
  fs::create_directories(fs::path{path}.parent_path(), ignored);
  if (const std::error_code error = save_file(path, {contents}))
    fail(kernel, site, "cannot write {}: {}", path, error.message());
}

/// A launch can tell interleaved views from overlapping ones, but an exported entry cannot.
void refuse_interleaving(const Signature& signature, std::span<const Argument> arguments,
                         const Binding& binding, const Site& site) {
  for (int position = 0; position < std::ssize(arguments); ++position) {
    for (int earlier = 0; earlier < position; ++earlier) {
      const Layout* tensor = arguments[position].tensor;
      const Layout* other = arguments[earlier].tensor;
      const bool is_written =
          signature.parameters[position].is_output() || signature.parameters[earlier].is_output();
      if (tensor != nullptr && other != nullptr && is_written &&
          binding.storage[position] != binding.storage[earlier] &&
          byte_range(*tensor).intersects(byte_range(*other)))
        fail(signature.kernel, site,
             "{} is interleaved with {}; an exported kernel takes the very same view, or memory "
             "that lies apart",
             signature.argument_name(position), signature.argument_name(earlier));
    }
  }
}

std::vector<ExportedStage> name_entries(const Stages& stages, const std::string& symbol) {
  std::vector<ExportedStage> named;
  for (const Stage& stage : stages.all)
    named.push_back({stage.program, fmt::format("{}_{}", symbol, named.size())});
  return named;
}

}  // namespace

void export_kernel(KernelState& kernel, const ExportOptions& options, const Queue& queue,
                   std::span<const Argument> arguments) {
  const Site site{"export_kernel", queue.where};
  const std::string& label = kernel_name(kernel);
  const std::string name = fs::path{options.path}.filename();
  if (!is_identifier(name))
    fail(label, site, "the path '{}' must end in the name of a C function, with no extension",
         options.path);
  if (is_reserved(name))
    fail(label, site,
         "the path '{}' ends in '{}', which C, C++ or the header already uses; choose another name",
         options.path, name);
  const std::string target_name =
      options.target.empty() ? queue.device.backend().export_target() : options.target;
  const ExportTarget target = target_named(target_name, label, site);

  const ForkGuard no_fork;
  const Binding example{*traced_program(kernel).signature, queue, arguments};
  Program program = specialised_program(kernel, example, target.sensitivity);
  refuse_interleaving(*program.signature, arguments, example, site);
  // With a header from another export, the binary then fails to link or to load.
  const std::string symbol =
      fmt::format("pto_{:.16}", digest(name + to_string(program) + target.key + build_id() +
                                       cache_key(kernel_options(kernel))));
  run_compilation(program, [&] {
    const Declarations declarations = program;
    const Stages stages = stages_to_export(std::move(program), target.striping);
    const ExportedCode code = target.compile(name_entries(stages, symbol), kernel_options(kernel));
    write_file(options.path + std::string{code.extension}, code.binary, label, site);
    write_file(options.path + ".h", write_header(name, declarations, example, stages, code), label,
               site);
  });
}

}  // namespace pto::detail
