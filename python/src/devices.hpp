// The pto devices behind the places where arrays live. The GIL guards what these remember.
#pragma once

#include <source_location>
#include <string>

#include <dlpack/dlpack.h>

#include <pto/host/device.hpp>

namespace pto_tile {

/// Stands for the Python caller wherever the library wants a place to blame.
inline constexpr std::source_location kLaunchSite = std::source_location::current();

inline constexpr int kHost = -1;
inline constexpr int kUnsupported = -2;

/// A GPU's ordinal, `kHost` or `kUnsupported`.
int place_of(const DLDevice& device);
std::string place_name(int place);

/// The fastest device for that place. Nothing of CUDA is loaded before a GPU is asked for.
const pto::Device& device_at(int place);

/// Waits for every GPU that has been used, and throws if a launch failed.
void synchronize_gpus();

}  // namespace pto_tile
