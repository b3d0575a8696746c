// One sentence for a kernel's author about what the compiler chose.
#pragma once

#include <string>
#include <vector>

#include <pto/core/parameter.hpp>

#include "jit/support.hpp"

namespace pto::jit {

struct Note {
  Site site;  ///< With no file, it is about the whole program.
  std::string text;
  std::string remedy = {};  ///< Only a slow choice has one.
};
using Notes = std::vector<Note>;

/// "1 pass" or "2 passes".
std::string counted(std::int64_t count, std::string_view one, std::string_view many = {});

/// Notes each option that is not at its default, and that `effective` has at its default.
void note_idle_options(Notes& notes, const KernelOptions& given, const KernelOptions& effective);

}  // namespace pto::jit
