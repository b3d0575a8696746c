// A number in a kernel is lost if its float type rounds it to infinity or to zero. That is harmless
// in a mask of -1e30 or beside an epsilon, and is refused wherever it would change the answer.
#pragma once

#include "jit/ir/builder.hpp"

namespace pto::jit {

/// A lost number keeps what was written as its `text`.
Value float_constant(Builder& builder, const Literal& literal, DType dtype);

void refuse_lost_numbers(const Program& traced);

}  // namespace pto::jit
