#include "jit/stages/staging.hpp"

#include <bit>

namespace pto::jit {

std::optional<Term> recompute(Value scalar, Copies& copies) {
  if (copies.contains(scalar)) return Term::of(copies[scalar]);
  const bool computes =
      is_elementwise(scalar->op) || scalar->op == Op::Constant || scalar->op == Op::Argument;
  if (!computes || !scalar->is_scalar()) return std::nullopt;
  std::vector<Term> operands;
  for (const Value operand : scalar->operands) {
    const std::optional<Term> again = recompute(operand, copies);
    if (!again) return std::nullopt;
    operands.push_back(*again);
  }
  const Term copy = add_node(scalar->op, scalar->type, operands, scalar->attributes);
  copies[scalar] = copy.value();
  return copy;
}

Staging::Staging(const Program& traced) : signature_(*traced.signature), declarations_(traced) {}

Declarations Staging::declarations() const {
  Declarations current = declarations_;
  current.signature = std::make_shared<Signature>(signature_);
  return current;
}

HostValue Staging::on_host(const std::function<Term()>& compute) const {
  Builder out{declarations(), Folding::On};
  const compose::Composing composing{out};
  return HostValue{compute().value()};
}

Size Staging::add_extent(std::string name, const std::function<Term()>& compute) {
  const int word = signature_.word_count;
  Facts facts;
  stages_.extents.emplace_back(word, on_host([&] {
                                 const Term extent = compute();
                                 facts = extent.value()->facts;
                                 return extent;
                               }));
  if (!stages_.extents.back().second.is_known())
    fail(signature_.kernel, {},
         "the bounds of the grid take too many steps to work out before a launch; pass them as "
         "arguments");
  signature_.appended_dims[word] = std::move(name);
  declarations_.words.push_back(
      {std::max<std::int64_t>(facts.low, 0), std::min(facts.high, kLargestSpan)});
  ++signature_.word_count;
  return Size::named(word);
}

Size Staging::add_limit(std::string name) {
  const Size limit = add_extent(std::move(name), [] { return Term{kLargestSpan}; });
  declarations_.words[limit.dim].low = 0;
  return limit;
}

int Staging::add_temporary(DType dtype, std::vector<Size> extents, const Site& site,
                           std::optional<int> unit_axis, int line_bytes) {
  const Parameter temporary{Role::InOut,           dtype, std::move(extents),
                            signature_.word_count, false, true};
  signature_.word_count = temporary.end_word();
  if (signature_.word_count > kMaxWords)
    fail(signature_.kernel, site,
         "this kernel needs too many temporary tensors between its launches; join some of its "
         "totals into one tile, or split the kernel");
  signature_.parameters.push_back(temporary);
  stages_.temporaries.push_back({temporary, unit_axis.value_or(temporary.rank() - 1), line_bytes});
  const auto lanes = static_cast<unsigned>(kAlignedBytes / bytes_of(dtype));
  declarations_.words.emplace_back();
  declarations_.words.resize(signature_.word_count, {.zero_bits = std::countr_zero(lanes)});
  declarations_.words[temporary.stride_word(stages_.temporaries.back().unit_axis)] = {1, 1};
  declarations_.tensors.push_back({dtype, true, kAlignedBytes});
  return static_cast<int>(declarations_.tensors.size()) - 1;
}

void Staging::add_stage(Stage stage) {
  for (TensorInfo& tensor : stage.program.tensors) tensor.written = false;
  walk(stage.program.body, [&](Value node) {
    if (writes_tensor(node->op)) stage.program.tensors[node->index()].written = true;
  });
  stages_.all.push_back(std::move(stage));
}

}  // namespace pto::jit
