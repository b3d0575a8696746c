#include "python/src/devices.hpp"

#include <map>

#include "jit/runtime/backend.hpp"
#include "python/src/interpreter.hpp"

namespace pto_tile {
namespace {

std::map<int, pto::Device>& opened_gpus() {
  static std::map<int, pto::Device> gpus;
  return gpus;
}

/// Throws if a launch that has already finished failed.
void raise_gpu_faults() {
  for (const auto& [ordinal, gpu] : opened_gpus()) gpu.backend().raise_faults();
}

}  // namespace

int place_of(const DLDevice& device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return kHost;
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged)
    return device.device_id;
  return kUnsupported;
}

std::string place_name(int place) {
  return place == kHost ? "cpu" : "cuda:" + std::to_string(place);
}

const pto::Device& device_at(int place) {
  if (place == kHost) {
    static const pto::Device host{pto::Device::available("cpu") ? "cpu" : "ref"};
    return host;
  }
  if (!opened_gpus().contains(place)) {
    if (opened_gpus().empty())
      call_python(import_module("pto_tile._cuda").attr("prepare"),
                  nb::cpp_function(raise_gpu_faults));
    opened_gpus().try_emplace(place, place_name(place), kLaunchSite);
  }
  return opened_gpus().at(place);
}

void synchronize_gpus() {
  const std::map<int, pto::Device> gpus = opened_gpus();
  const WithoutGil released;
  for (const auto& [ordinal, gpu] : gpus) gpu.synchronize();
}

}  // namespace pto_tile
