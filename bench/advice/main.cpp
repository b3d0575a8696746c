#include "bench/advice/rig.hpp"
#include "examples/support/command_line.hpp"

int main(int argc, char** argv) {
  CLI::App app{"Measures the figures of docs/speed.md."};
  std::string only;
  bool explains = false;
  app.add_option("--only", only, "Run only what has this in its name, such as check/ or products/");
  app.add_flag("--explain", explains, "Print what explain says of each kernel");
  return example::parse_and_run(app, argc, argv, [&](const pto::Device& device) {
    const advice::Rig rig{device, only, explains};
    advice::time_cases(rig);
    advice::time_row_advice(rig);
    advice::time_product_advice(rig);
    advice::time_first_attempts(rig);
  });
}
