#include "jit/explain/explainer.hpp"
#include "jit/explain/notes.hpp"
#include "jit/products/product_loops.hpp"
#include "jit/runtime/launch/binding.hpp"
#include "jit/runtime/launch/compilation.hpp"
#include "jit/runtime/launch/kernel.hpp"
#include "jit/runtime/launch/staged.hpp"

namespace pto {

jit::Explainer jit::explainer_of(Backend& backend) {
  return {backend.name(), backend.sensitivity(), backend.striping(),
          std::bind_front(&Backend::explain, &backend)};
}

std::string detail::explanation(jit::KernelState& kernel, std::string_view target,
                                const Queue& queue, std::span<const Argument> arguments) {
  const jit::Explainer explainer = [&] {
    try {
      return target.empty() ? jit::explainer_of(queue.device.backend())
                            : jit::find_explainer(target);
    } catch (const Error& reason) {
      jit::reword(reason,
                  jit::describe_error(
                      kernel_name(kernel), {"explain", queue.where},
                      fmt::format("there is no target '{}' (a GPU is named as sm_90 is): {}",
                                  target, reason.what())));
    }
  }();
  const jit::Binding binding = jit::bind(kernel, queue, arguments);
  const jit::Program program = jit::specialised_program(kernel, binding, explainer.sensitivity);
  std::vector<std::pair<std::string, jit::Notes>> launches;
  jit::for_each_stage(program, explainer.striping, binding.words.data(),
                      [&](const jit::Program& stage, std::string_view purpose) {
                        launches.emplace_back(purpose,
                                              explainer.explain(stage, kernel_options(kernel)));
                      });
  jit::Notes of_all;
  jit::run_compilation(program,
                       [&] { of_all = jit::explain_streams(program, explainer.striping.streams); });
  if (launches.size() == 1)
    std::ranges::move(std::exchange(of_all, {}), std::back_inserter(launches[0].second));

  std::string text =
      fmt::format("Kernel '{}' on {} takes {}.\n", kernel_name(kernel), explainer.name,
                  jit::counted(std::ssize(launches), "launch", "launches")) +
      format_notes(of_all);
  for (int number = 0; const auto& [purpose, notes] : launches) {
    if (!purpose.empty() || launches.size() > 1)
      text += fmt::format("\nLaunch {} {}.\n", ++number,
                          purpose.empty() ? "runs the kernel itself" : purpose);
    text += format_notes(notes);
  }
  return text;
}

}  // namespace pto
