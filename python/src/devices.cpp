#include "python/src/devices.hpp"

#include <map>

#include <nanobind/nanobind.h>

#include "jit/runtime/backend.hpp"

namespace pto_tile {
namespace {

namespace nb = nanobind;

std::map<int, pto::Device>& opened_gpus() {
  static std::map<int, pto::Device> gpus;
  return gpus;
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
    nb::module_::import_("pto_tile._cuda").attr("prepare")();
    opened_gpus().try_emplace(place, place_name(place), kLaunchSite);
  }
  return opened_gpus().at(place);
}

void synchronize_gpus() {
  const std::map<int, pto::Device> gpus = opened_gpus();
  const nb::gil_scoped_release released;
  for (const auto& [ordinal, gpu] : gpus) gpu.synchronize();
}

void raise_gpu_faults() {
  for (const auto& [ordinal, gpu] : opened_gpus()) gpu.backend().raise_faults();
}

}  // namespace pto_tile
