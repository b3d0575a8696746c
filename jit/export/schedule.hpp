#pragma once

#include <string>

#include "jit/stages/stages.hpp"

namespace pto::jit {

/// What `Stages` works out for each launch, in C:
///
///   NAME_word_count, NAME_stage_count
///   NAME_append_extents(words)              fills in the appended extents
///   NAME_place_temporaries(words, address)  fills in the temporaries, and returns where they end;
///                                           so from an address of zero, their bytes
///   NAME_stage_runs(stage, words)
std::string write_schedule(const Stages& stages);

}  // namespace pto::jit
