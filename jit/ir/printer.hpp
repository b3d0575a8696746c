#pragma once

#include <string>

#include "jit/ir/program.hpp"

namespace pto::jit {

enum class Sites : std::uint8_t { Hidden, Shown };

/// Of a planned program it gives all that an emitter reads, so the text without sites serves as a
/// cache key. It leaves out the kernel's name.
std::string to_string(const Program& program, Sites sites = Sites::Shown);

}  // namespace pto::jit
