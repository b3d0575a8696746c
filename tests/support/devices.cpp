#include "tests/support/devices.hpp"

#include <cstdlib>
#include <iostream>
#include <sstream>

#include <pto/core/error.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/cpu_stand_ins.hpp"
#include "tests/support/offline_cuda.hpp"

namespace pto::test {
namespace {

struct Skipped {
  std::string reason;
};

struct Run {
  std::vector<Device> devices;
  std::vector<std::string> skips;
  std::string current_test;
  int started = 0;
  int finished = 0;
};

Run& run() {
  static Run state;
  return state;
}

void select_if_available(const std::string& name) {
  try {
    run().devices.emplace_back(name);
  } catch (const Error& error) {
    run().skips.push_back("every test on " + name + ": " + error.what());
  }
}

}  // namespace

bool is_simulated(const Device& device) { return device.name().starts_with("sim:"); }
bool is_stand_in(const Device& device) { return device.name() == "cuda-offline"; }

void select_devices(const std::string& name) {
  if (name.empty()) {
    std::istringstream names{PTO_TEST_DEVICES};
    for (std::string each; names >> each;) select_if_available(each);
  } else if (name == "cuda") {
    select_if_available(name);
    if (run().devices.empty() && has_nvrtc()) {
      run().devices.emplace_back(*offline_cuda(Chips::Either));
      run().skips.emplace_back("each kernel was compiled for sm_80 or sm_90a, but ran on ref");
    }
  } else if (name == "cuda-offline" && has_nvrtc()) {
    run().devices.emplace_back(*offline_cuda(Chips::Both));
    run().skips.emplace_back("each kernel was compiled for sm_80 and sm_90a, but ran on ref");
  } else if (const std::optional<Device> stand_in = cpu_stand_in(name)) {
    run().devices.push_back(*stand_in);
  } else if (name == "cpu" && std::getenv("PTO_CPU_ISA") != nullptr) {
    select_if_available(name);
  } else {
    run().devices.emplace_back(name);
  }
}

const std::vector<Device>& selected_devices() { return run().devices; }

void run_on_devices(std::string_view test, void (*body)(const Device&)) {
  ++run().started;
  for (const Device& device : run().devices) {
    INFO("on the device " << device.name());
    run().current_test = "'" + std::string{test} + "' on " + device.name();
    try {
      body(device);
      device.synchronize();
      if (!is_stand_in(device)) ++run().finished;
    } catch (const Skipped& skipped) {
      run().skips.push_back(run().current_test + ": " + skipped.reason);
    } catch (const Error& error) {
      FAIL_CHECK(error.what());
    }
  }
}

void skip(const std::string& reason) { throw Skipped{reason}; }

bool supports(const Device& device, DType dtype) {
  if (dtype != DType::FP64 || !is_simulated(device)) return true;
  run().skips.push_back("the FP64 part of " + run().current_test);
  return false;
}

void require_compiler(const Device& device) {
  if (device.name() == "ref" || is_simulated(device) || is_stand_in(device))
    skip("this device interprets its kernels");
}

void require_host_memory(const Device& device) {
  if (!device.uses_host_memory()) skip("this device does not use host memory");
}

bool report_skips() {
  for (const std::string& skipped : run().skips) std::cout << "SKIPPED " << skipped << '\n';
  return run().started > 0 && run().finished == 0;
}

}  // namespace pto::test
