// Which devices this run tests, and what it had to leave out.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <pto/core/element.hpp>
#include <pto/host/device.hpp>

namespace pto::test {

/// Selects `name`, or with an empty name every device of this build that works here.
void select_devices(const std::string& name);
const std::vector<Device>& selected_devices();
void run_on_devices(std::string_view test, void (*body)(const Device&));

/// Ends the running device test, which is then reported as skipped.
[[noreturn]] void skip(const std::string& reason);
/// If not, that part of the running test is reported as skipped.
bool supports(const Device& device, DType dtype);
/// Whether `device` stands in for a missing GPU: NVRTC compiles each kernel, and `ref` runs it.
bool is_stand_in(const Device& device);
/// Skips unless `device` runs code that the JIT compiled for it.
void require_compiler(const Device& device);
void require_host_memory(const Device& device);
bool is_simulated(const Device& device);

/// Prints what was skipped. True if there were device tests and none of them really ran.
bool report_skips();

}  // namespace pto::test
