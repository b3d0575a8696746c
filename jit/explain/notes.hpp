// What a back end says of its choices for one program, in sentences for the kernel's author.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <pto/core/parameter.hpp>

#include "jit/ir/access.hpp"

namespace pto::jit {

struct Note {
  Site site;  ///< With no file, it is about the whole program.
  std::string text;
  std::string remedy = {};  ///< Only a slow choice has one.
};
using Notes = std::vector<Note>;

/// Those about the whole program, then the others by line. What repeats is said once.
std::string format_notes(const Notes& notes);

/// "1 pass" or "2 passes".
std::string counted(std::int64_t count, std::string_view one, std::string_view many = {});

/// The tensor of an access, as its author knows it.
std::string tensor_name(const Program& program, Value access);

/// For each load of a planned program that several sweeps repeat: the load, and how many do.
std::vector<std::pair<Value, int>> find_repeated_loads(const Program& planned);

/// For each tile that a sweep leaves in a variable for later ones: its Set.
std::vector<Value> find_held_tiles(const Program& planned);

/// Notes how many passes the planned program makes, and which scans and sorts of `traced` have
/// become loops of them.
void note_passes(Notes& notes, const Program& traced, const Program& planned);

/// Notes an access that moves its elements one by one because of its strides or indices. False if
/// it is contiguous.
bool note_scattered(Notes& notes, const Program& planned, Value access);

/// Notes each option that is not at its default, and that `effective` has at its default.
void note_idle_options(Notes& notes, const KernelOptions& given, const KernelOptions& effective);

}  // namespace pto::jit
