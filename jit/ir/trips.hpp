// Counting the trips of loops, whose bounds may lie anywhere in INT64.
#pragma once

#include "jit/ir/builder.hpp"

namespace pto::jit {

/// How many of `start`, `start + step` and so on come before `stop`. A count past the largest INT64
/// is cut to that, since no loop gets so far.
Value trip_count(Builder& out, Value start, Value stop, Value step);

}  // namespace pto::jit
