#include "examples/support/command_line.hpp"

#include <exception>
#include <iostream>
#include <string>

#include "examples/support/example.hpp"

namespace example {

int parse_and_run(CLI::App& app, int argc, char** argv,
                  const std::function<void(const pto::Device&)>& body) {
  std::string device_name = "auto";
  app.add_option("--device", device_name,
                 "cpu, cuda, cuda:N, sim, ref, or auto for the fastest present")
      ->capture_default_str();
  try {
    app.parse(argc, argv);
    const pto::Device device{device_name};
    std::cout << "Device: " << device.name() << ", " << device.description() << '\n';
    body(device);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}

int run(int argc, char** argv, std::string_view description, void (*body)(const pto::Device&)) {
  CLI::App app{std::string{description}};
  return parse_and_run(app, argc, argv, body);
}

}  // namespace example
