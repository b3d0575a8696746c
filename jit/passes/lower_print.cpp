#include "jit/passes/lower_print.hpp"

#include "jit/ir/addressing.hpp"

namespace pto::jit {
namespace {

void print(Builder& out, std::string text, Value number = nullptr) {
  Node node{Op::Print, {}, {}, {.text = std::move(text)}};
  if (number != nullptr)
    node.operands = {out.cast(number, is_float(number->dtype()) ? DType::FP64 : DType::INT64)};
  out.add(std::move(node));
}

}  // namespace

void lower_print(Builder& out, const std::string& label, Value tile, const PerAxis<Value>& valid) {
  if (tile->is_scalar()) {
    print(out, label + ":");
    out.repeat(out.apply(Op::Min, {valid.rows, valid.cols}), [&](Value) { print(out, " ", tile); });
    print(out, "\n");
    return;
  }
  const Address whole = spill(out, tile);
  print(out, label + " [", valid.rows);
  print(out, ", ", valid.cols);
  print(out, "]:\n");
  const Value zero = out.integer(0);
  const Value one = out.integer(1);
  out.repeat(valid.rows, [&](Value row) {
    out.repeat(valid.cols, [&](Value col) {
      const Value offset = out.apply(Op::Add, {out.apply(Op::Mul, {row, whole.strides.rows}), col});
      const Address element{
          whole.tensor, {}, leading_window(out, {one, one}), offset, {zero, zero}};
      print(out, " ", add_access(out, Op::Load, element, out.integer(0, tile->dtype())));
    });
    print(out, "\n");
  });
}

}  // namespace pto::jit
