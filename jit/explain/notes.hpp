// What a back end says of its choices for one program, in sentences for the kernel's author.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "jit/ir/access.hpp"
#include "jit/note.hpp"

namespace pto::jit {

/// Those about the whole program, then the others by line. What repeats is said once.
std::string format_notes(const Notes& notes);

/// The tensor of an access, as its author knows it.
std::string tensor_name(const Program& program, Value access);
/// Such as "load reads argument 1".
std::string what_moves(const Program& program, Value access);

/// For each load of a planned program that several sweeps repeat: the load, and how many do.
std::vector<std::pair<Value, int>> find_repeated_loads(const Program& planned);

/// For each tile that a sweep leaves in a variable for later ones: its Set.
std::vector<Value> find_held_tiles(const Program& planned);

/// Notes how many passes the planned program makes, and which scans of `traced` have
/// become loops of them.
void note_passes(Notes& notes, const Program& traced, const Program& planned);

/// Notes an access that moves its elements one by one because of its strides or indices. False if
/// it is contiguous.
bool note_scattered(Notes& notes, const Program& planned, Value access);

}  // namespace pto::jit
