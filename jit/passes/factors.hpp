// The arithmetic of derivatives as sums of products. Only what a rule wrote is taken apart, and the
// softmax that the user wrote: any other grouping of the user's may be there to avoid an overflow.
#pragma once

#include "jit/ir/builder.hpp"

namespace pto::jit {

struct Factor {
  Value value = nullptr;
  bool divides = false;

  friend bool operator==(const Factor&, const Factor&) = default;
};

struct Product {
  bool is_negative = false;
  std::vector<Factor> factors = {};
};

/// Whether `node` is a product, quotient or negation that may be taken apart.
bool is_open_product(Value node);
inline bool is_open_sum(Value node) {
  return node->is_derived && is_float(node->dtype()) &&
         (node->op == Op::Add || node->op == Op::Sub);
}

/// The factors of `node`, but for those of a very long product.
Product factors_of(Value node);

/// The product, less its sign. Factors that are smaller than the rest meet each other first, so
/// that a row divides by a number only once.
Value multiply(Builder& out, const std::vector<Factor>& factors, DType dtype);

/// `sum` plus or minus `term`. `sum` is null at first.
Value accumulate(Builder& out, Value sum, Value term, bool is_negative);

}  // namespace pto::jit
