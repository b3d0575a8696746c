// For examples that have options of their own. CLI11 is slow to compile, so include this sparingly.
#pragma once

#include <functional>

#include <CLI/CLI.hpp>

#include <pto/host/device.hpp>

namespace example {

/// Adds --device to `app`, parses the arguments and calls `body`. Returns the exit status: 1 if
/// `body` throws, and 2 for a command line that makes no sense.
int parse_and_run(CLI::App& app, int argc, char** argv,
                  const std::function<void(const pto::Device&)>& body);

}  // namespace example
