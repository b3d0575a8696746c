// Devices with a fault in a pass, to show that the tester finds and shrinks such faults.
#pragma once

#include <string>
#include <vector>

#include <pto/host/device.hpp>

namespace pto::fuzz {

std::vector<std::string> planted_faults();

/// `device`, behind a pass with that fault.
Device with_fault(const Device& device, const std::string& fault);

}  // namespace pto::fuzz
