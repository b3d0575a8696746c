// What the examples share. The command line is parsed out of sight, so that each compiles quickly.
#pragma once

#include <string_view>

#include <pto/host/device.hpp>

namespace example {

/// Calls `body` with the device that --device names, and returns the exit status: 1 if it throws.
int run(int argc, char** argv, std::string_view description, void (*body)(const pto::Device&));

}  // namespace example
