// The ce_hvp command: the cross-entropy Hessian-vector product, checked and timed.
#include <algorithm>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "examples/ce_hvp/comparison.hpp"
#include "examples/ce_hvp/options.hpp"
#include "examples/support/command_line.hpp"

namespace example {
namespace {

constexpr const char* kDescription =
    "The Hessian of the mean cross-entropy with respect to the logits, times a tangent u:\n"
    "p * (u - sum(p * u)) / n, where p = softmax(logits) and n positions are not ignored.\n"
    "Runs it fused and unfused, checks both against FP64, and times them beside the memory floor.\n"
    "With --loss, runs instead the product that pto::ad derives from that loss.";

void add_loss_option(CLI::App& app, Options& options) {
  const auto choose = [&options](const std::string& name) {
    options.derived_loss =
        static_cast<Loss>(std::ranges::find(kLossNames, name) - kLossNames.begin());
  };
  app.add_option_function<std::string>(
         "--loss", choose, "Derive the product for this loss (reverse-kl has a random teacher)")
      ->transform(CLI::IsMember(std::vector<std::string>(kLossNames.begin(), kLossNames.end()),
                                CLI::ignore_case));
}

void add_problem_options(CLI::App& app, Options& options) {
  static const std::map<std::string, pto::DType> dtypes = {{"fp32", pto::DType::FP32},
                                                           {"fp16", pto::DType::FP16},
                                                           {"bf16", pto::DType::BF16},
                                                           {"fp64", pto::DType::FP64}};
  app.add_option_function<std::string>(
         "--dtype", [&options](const std::string& name) { options.dtype = dtypes.at(name); },
         "Element type (default: the wider of the files', or fp32)")
      ->transform(CLI::IsMember(dtypes, CLI::ignore_case));
  app.add_flag("--shift", options.loss.shift,
               "Position t takes label t + 1, and the last position is ignored");
  app.add_option("--ignore-index", options.loss.ignore_index, "The label of an ignored position")
      ->capture_default_str();
  app.add_option("--out", options.out_path, "Write the fused or derived result to this .npy file")
      ->type_name("FILE");
}

void add_input_options(CLI::App& app, Options& options) {
  const auto file = [&](const char* name, std::string& path, const char* help) {
    return app.add_option(name, path, help)->check(CLI::ExistingFile)->group("Inputs from .npy");
  };
  auto* logits = file("--logits", options.logits_path, "Floats, [N, V] or [B, T, V]");
  auto* tangent = file("--tangent", options.tangent_path, "Floats, shaped like the logits");
  auto* labels = file("--labels", options.labels_path, "Integers, [N] or [B, T]");
  logits->needs(tangent, labels);
  tangent->needs(logits);
  labels->needs(logits);

  const auto random = [&](const char* name, auto& value, const char* help) {
    return app.add_option(name, value, help)->excludes(logits)->group("Random inputs");
  };
  const CLI::Range positive{1, std::numeric_limits<int>::max(), "POSITIVE"};
  random("--rows", options.rows, "Positions (default: past the cache, within free memory)")
      ->check(positive);
  random("--vocab", options.vocab, "Classes (default: 50304, or 1000 on ref)")->check(positive);
  random("--ignore-fraction", options.ignore_fraction, "The share of labels that are ignored")
      ->check(CLI::Range{0.0, 1.0, "0 to 1"});
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  CLI::App app{example::kDescription, "ce_hvp"};
  example::Options options;
  example::add_loss_option(app, options);
  example::add_problem_options(app, options);
  example::add_input_options(app, options);
  return example::parse_and_run(app, argc, argv, [&](const pto::Device& device) {
    example::run_comparison(device, options);
  });
}
