// What the examples share. The command line is parsed out of sight, so that each compiles quickly.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include <pto/host/device.hpp>

namespace example {

/// Calls `body` with the device that --device names, and returns the exit status: 1 if it throws.
int run(int argc, char** argv, std::string_view description, void (*body)(const pto::Device&));

/// The softmax of each run of `width` values, computed in FP64 without pto.
std::vector<double> host_softmax(std::span<const float> values, std::size_t width);

}  // namespace example
