// Devices for the CPU's matrix units, on a processor that need not have them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <pto/host/device.hpp>

namespace pto::test {

/// "avx512_dot-stand-in" and "amx-stand-in" run the code that `cpu` has with that PTO_CPU_ISA, but
/// with each of the unit's instructions replaced by what Intel's manual says that it does. Nothing
/// for another name, or in a build without the cpu device for x86.
std::optional<Device> cpu_stand_in(std::string_view name);

/// What objdump makes of an object file.
std::string disassembly_of(const std::string& path);

/// The same for the one kernel that `launch` launches, compiled for a Sapphire Rapids with or
/// without its tiles. Its device runs nothing. Only where there are stand-ins.
std::string sapphire_rapids_code(bool uses_tiles, const std::function<void(const Device&)>& launch);

/// How many threads have set up the stand-in's tiles, and not given them back.
int threads_holding_tiles();

}  // namespace pto::test
