#include "jit/ir/verifier.hpp"

#include <algorithm>
#include <span>

#include "jit/ir/access.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit {
namespace {

using Values = std::span<const Value>;

bool broadcasts_to(const Shape& from, const Shape& to) {
  return joined(from, to) == to && joined(to, from) == to;
}

bool all_indices(Values values) {
  return std::ranges::all_of(values, [](Value value) { return value->type == Type{}; });
}

bool same_types(Values a, Values b) {
  return std::ranges::equal(a, b, {}, &Node::type, &Node::type);
}

bool is_condition(Value value) { return value->type == Type{DType::Bool}; }

bool elementwise_is_typed(Value node) {
  Values operands = node->operands;
  Shape shape;
  for (const Value operand : operands) {
    if (!broadcasts_to(operand->shape(), node->shape())) return false;
    shape = joined(shape, operand->shape());
  }
  if (shape != node->shape() || operands.empty()) return false;
  const DType dtype = operands.back()->dtype();
  if (node->op == Op::Cast || node->op == Op::Bitcast) return operands.size() == 1;
  if (node->op == Op::Select) {
    if (operands.size() != 3 || operands[0]->dtype() != DType::Bool) return false;
    operands = operands.subspan(1);
  } else if (std::ssize(operands) != info(node->op).arity || !accepts(node->op, dtype)) {
    return false;
  }
  return std::ranges::all_of(operands, [&](Value operand) { return operand->dtype() == dtype; }) &&
         node->dtype() == (info(node->op).yields == detail::Yields::Boolean ? DType::Bool : dtype);
}

bool product_is_typed(Value node) {
  if (node->operands.size() != (node->op == Op::MatMul ? 3 : 2)) return false;
  const Type& left = node->operands[0]->type;
  Type right = node->operands[1]->type;
  if (node->attributes.transposes_right) std::swap(right.shape.rows, right.shape.cols);
  return (left.dtype == right.dtype || (is_fp8(left.dtype) && is_fp8(right.dtype))) &&
         left.shape.cols == right.shape.rows &&
         node->shape() == Shape{left.shape.rows, right.shape.cols} &&
         (node->op == Op::Accumulate || node->operands[2]->type == node->type);
}

bool scan_is_typed(Value node) {
  if (node->operands.size() % 2 == 0 || node->index() >= std::ssize(tiles_of(node))) return false;
  const auto suits = [&](Value tile, Value result) {
    return tile->shape() == node->shape() && result->type == Type{tile->dtype()};
  };
  return count_of(node)->type == Type{} && node->type == tiles_of(node)[node->index()]->type &&
         std::ranges::equal(tiles_of(node), results_of(node), suits);
}

/// The window, offset and strides of an access to a tile of `shape`.
bool address_is_typed(Value node, const Shape& shape) {
  const Values operands = node->operands;
  return all_indices(operands.first(4)) && all_indices(operands.subspan(6, 2)) &&
         offset_of(node)->dtype() == DType::INT64 && broadcasts_to(offset_of(node)->shape(), shape);
}

bool order_is_typed(Value node, const Program& program) {
  const Values operands = node->operands;
  switch (node->op) {
    case Op::ArgExtreme:
      return operands.size() == 2 && all_indices(operands.last(1)) &&
             node->type ==
                 Type{DType::INT32, with_extent(operands[0]->shape(), node->attributes.axis, {})};
    case Op::Scan: return scan_is_typed(node);
    case Op::Sort:
      return operands.size() == 2 && all_indices(operands.last(1)) &&
             node->shape().rows == operands[0]->shape().rows &&
             node->dtype() == (node->index() == 0 ? operands[0]->dtype() : DType::INT32);
    case Op::SortRows:
      return operands.size() == 9 && address_is_typed(node, {}) && all_indices(operands.last(1)) &&
             program.is_scratch(node->attributes.target);
    default: return false;
  }
}

bool control_is_typed(Value node) {
  const Values operands = node->operands;
  if (node->regions.size() != (node->op == Op::If ? 2 : 1)) return false;
  for (const Region& region : node->regions)
    if (!same_types(region.yields, node->results)) return false;
  const Values parameters = node->regions[0].parameters;
  switch (node->op) {
    case Op::If: return operands.size() == 1 && is_condition(operands[0]);
    case Op::Grid:
      return node->depth == 0 && node->results.empty() && all_indices(operands) &&
             operands.size() == kBoundsPerAxis * parameters.size();
    case Op::For:
      return operands.size() >= kBoundsPerAxis && !parameters.empty() &&
             all_indices(operands.first(kBoundsPerAxis)) &&
             same_types(operands.subspan(kBoundsPerAxis), node->results) &&
             same_types(parameters.subspan(1), node->results);
    case Op::Jvp:
    case Op::Vjp: return same_types(operands.first(parameters.size()), parameters);
    case Op::WithJvp:
      return same_types(operands.first(1), node->results) &&
             same_types(operands.subspan(1), parameters);
    default: return node->results.empty();
  }
}

/// The offsets of a traced access, and from `fewest` to `most` more operands.
bool has_offsets(Value node, const Program& program, int fewest, int most) {
  if (program.is_scratch(node->index())) return false;
  const int rank = program.signature->parameters[node->index()].rank();
  const auto others = std::ssize(node->operands) - rank;
  return others >= fewest && others <= most &&
         std::ranges::all_of(Values{node->operands}.first(rank),
                             [](Value offset) { return offset->dtype() == DType::INT64; });
}

bool is_prefetch(Values operands) {
  return !operands.empty() && operands.size() <= 2 && all_indices(operands);
}

/// Every operation is listed, so a new one fails here until it says what it takes.
bool is_typed(Value node, const Program& program) {
  const Values operands = node->operands;
  if (is_elementwise(node->op)) return elementwise_is_typed(node);
  if ((reads_tensor(node->op) || writes_tensor(node->op)) && node->op != Op::GridReduce &&
      node->op != Op::Deposit && node->op != Op::Contend &&
      program.tensors.at(node->index()).dtype != node->dtype())
    return false;
  switch (node->op) {
    case Op::Grid:
    case Op::For:
    case Op::If:
    case Op::Jvp:
    case Op::Vjp:
    case Op::WithJvp:
    case Op::Sweep: return control_is_typed(node);
    case Op::MatMul: return product_is_typed(node);
    case Op::Accumulate:
      return product_is_typed(node) && program.variables.at(node->index()) == node->type;
    case Op::Item:
    case Op::Frozen:
    case Op::RunningMax:
    case Op::Panel:
    case Op::ReadPanel:
    case Op::Place:
    case Op::Move: return operands.size() == 1 && operands[0]->type == node->type;
    case Op::Broadcast:
      return operands.size() == 1 && operands[0]->dtype() == node->dtype() &&
             broadcasts_to(operands[0]->shape(), node->shape());
    case Op::Reduce:
    case Op::Peak:
    case Op::ScaledSum:
      return !operands.empty() &&
             node->type == Type{operands[0]->dtype(),
                                with_extent(operands[0]->shape(), node->attributes.axis, {})};
    case Op::Load:
    case Op::LoadPanel:
    case Op::Store:
    case Op::Atomic:
      return operands.size() == 8 &&
             address_is_typed(node, node->op == Op::LoadPanel ? Shape{} : node->shape()) &&
             payload_of(node)->type == (reads_tensor(node->op) ? Type{node->dtype()} : node->type);
    case Op::ArgExtreme:
    case Op::Scan:
    case Op::Sort:
    case Op::SortRows: return order_is_typed(node, program);
    case Op::Gather:
      return operands.size() == 8 && address_is_typed(node, node->shape()) &&
             payload_of(node)->dtype() == node->dtype();
    case Op::Scatter:
      return operands.size() == 9 && address_is_typed(node, payload_of(node)->shape()) &&
             payload_of(node)->dtype() == node->dtype() && operands.back()->type == node->type;
    case Op::SetValid:
      return operands.size() == 3 && operands[0]->type == node->type &&
             all_indices(operands.last(2));
    case Op::Mask:
      return operands.size() == 6 && all_indices(operands.first(4)) &&
             payload_of(node)->type == Type{node->dtype()} && masked_by(node)->type == node->type;
    case Op::Check:
      return !operands.empty() && is_condition(operands[0]) && all_indices(operands.subspan(1));
    case Op::Get: return program.variables.at(node->index()) == node->type;
    case Op::Set:
      return operands.size() == 1 && program.variables.at(node->index()) == operands[0]->type;
    case Op::Constant:
    case Op::Formal:
    case Op::Iota:
    case Op::Scratch:
    case Op::Barrier: return operands.empty();
    case Op::Argument: return operands.empty() && node->index() < std::ssize(program.words);
    case Op::LoadTile: return has_offsets(node, program, 2, 3);
    case Op::StoreTile:
    case Op::GridReduce:
    case Op::Deposit:
    case Op::AtomicTile: return has_offsets(node, program, 3, 3);
    case Op::Contend: return has_offsets(node, program, 4, 4);
    case Op::Read: return has_offsets(node, program, 0, 1);
    case Op::FetchAdd:
    case Op::Write: return has_offsets(node, program, 1, 1);
    case Op::FillPad:
      return operands.size() == 2 && operands[0]->type == node->type &&
             operands[1]->type == Type{node->dtype()};
    case Op::Transpose:
      return operands.size() == 1 &&
             operands[0]->type == Type{node->dtype(), {node->shape().cols, node->shape().rows}};
    case Op::ValidExtent: return operands.size() == 1 && node->type == Type{};
    case Op::PrintTile: return operands.size() == 1;
    case Op::Print: return operands.size() <= 1;
    case Op::Prefetch: return is_prefetch(operands);
    default: return false;
  }
}

class Verifier {
 public:
  Verifier(const Program& program, std::string_view pass)
      : program_(program), stage_(pass), visible_(program) {}

  void verify(const Region& region) {
    set_visible(region.parameters, true);
    for (const Value node : region.nodes) {
      if (static_cast<std::size_t>(node->op) >= std::size(detail::kOpTable))
        internal_error(fmt::format("after {}, there is an operation number {}, which is unknown",
                                   stage_, static_cast<int>(node->op)));
      require(are_visible(node->operands), node, "uses a value that is not defined there");
      require(is_typed(node, program_), node, "is ill-typed, or has no rule of typing");
      for (const Region& inner : node->regions) verify(inner);
      visible_[node] = true;
      set_visible(node->results, true);
    }
    if (!are_visible(region.yields))
      internal_error(
          fmt::format("after {}, a region yields a value that is not defined there", stage_));
    set_visible(region.parameters, false);
    set_visible(region.nodes, false);
    for (const Value node : region.nodes) set_visible(node->results, false);
  }

 private:
  void set_visible(Values values, bool visible) {
    for (const Value value : values) visible_[value] = visible;
  }

  [[nodiscard]] bool are_visible(Values values) const {
    return std::ranges::all_of(values, [&](Value value) {
      return value != nullptr && value->id < program_.nodes->size() &&
             &(*program_.nodes)[value->id] == value && visible_[value];
    });
  }

  void require(bool holds, Value node, std::string_view problem) const {
    if (holds) return;
    internal_error(fmt::format("after {}, {} from {}:{} {}", stage_, info(node->op).name,
                               node->site.file != nullptr ? node->site.file : "?", node->site.line,
                               problem));
  }

  const Program& program_;
  std::string_view stage_;
  NodeMap<bool> visible_;
};

}  // namespace

void verify(const Program& program, std::string_view pass) {
  Verifier{program, pass}.verify(program.body);
}

}  // namespace pto::jit
