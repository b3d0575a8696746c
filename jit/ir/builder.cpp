#include "jit/ir/builder.hpp"

#include <algorithm>
#include <utility>

#include "jit/ir/facts.hpp"
#include "jit/ir/fold.hpp"

namespace pto::jit {

Builder::Builder(Declarations declarations, Folding folding)
    : program_(std::move(declarations)), folding_(folding), open_(1) {}

Node* Builder::store(Node node, int depth) {
  node.id = static_cast<std::uint32_t>(program_.nodes->size());
  node.depth = depth;
  node.is_derived = is_deriving_;
  node.facts = derive_facts(node, program_);
  if (node.site.file == nullptr) node.site = site_;
  return &program_.nodes->emplace_back(std::move(node));
}

bool Builder::can_merge(const Node& node) const {
  if (node.op == Op::Load || node.op == Op::LoadPanel)
    return !program_.tensors[node.index()].written;
  return is_pure(node.op) || is_reduction(node.op) || node.op == Op::Scan || node.op == Op::Check;
}

Value Builder::add(Node node) {
  const bool hoists = is_pure(node.op) && (program_.hoists_tiles || node.is_scalar());
  return add_within(hoists ? 0 : depth(), std::move(node));
}

Value Builder::add_beside(Value anchor, Node node) {
  return add_within(anchor->depth, std::move(node));
}

Value Builder::add_within(int outermost, Node node) {
  if (folds())
    if (const auto simpler = fold(*this, node)) return *simpler;

  int home = depth();
  const bool merges = node.op == Op::Constant || (folds() && can_merge(node));
  Key key;
  if (merges) {
    std::vector<std::uint32_t> operand_ids;
    int deepest_operand = 0;
    for (const Value operand : node.operands) {
      operand_ids.push_back(operand->id);
      deepest_operand = std::max(deepest_operand, operand->depth);
    }
    // A condition that has been checked holds, whatever a second check would say of it.
    key = node.op == Op::Check ? Key{node.op, node.type, {operand_ids[0]}, {}}
                               : Key{node.op, node.type, std::move(operand_ids), node.attributes};
    for (const Scope& scope : open_)
      if (const auto found = scope.known.find(key); found != scope.known.end())
        return found->second;
    // A region's owner is appended when it closes, so the end of an outer region precedes it.
    home = std::max(outermost, deepest_operand);
  }

  node.results.clear();
  Node* added = store(std::move(node), home);
  open_[home].region.nodes.push_back(added);
  if (merges) open_[home].known.emplace(std::move(key), added);
  if (!added->regions.empty()) {
    for (const Value yield : added->regions[0].yields) {
      const int position = static_cast<int>(added->results.size());
      added->results.push_back(store({Op::Result, yield->type, {}, {position}}, home));
    }
  }
  return added;
}

void Builder::open_region() { open_.emplace_back(); }

Value Builder::add_parameter(Node node) {
  return open_.back().region.parameters.emplace_back(store(std::move(node), depth()));
}

Value Builder::add_counter(Value start, Value stop, Value step) {
  return add_parameter({Op::Counter, {}, {start, stop, step}});
}

Region Builder::close_region(std::vector<Value> yields) {
  Region region = std::move(open_.back().region);
  open_.pop_back();
  region.yields = std::move(yields);
  return region;
}

Program Builder::finish() {
  program_.body = close_region();
  return std::move(program_);
}

int Builder::add_variable(const Type& type) {
  program_.variables.push_back(type);
  return static_cast<int>(program_.variables.size()) - 1;
}

Value Builder::constant(DType dtype, Number number) {
  return add({Op::Constant, {dtype}, {}, {.constant = number}});
}

Value Builder::real(DType dtype, double value) {
  return constant(dtype, convert(Number::from_real(value), DType::FP64, dtype));
}

Value Builder::integer(std::int64_t value, DType dtype) {
  return constant(dtype, convert(Number::from_integer(value), DType::INT64, dtype));
}

Value Builder::argument(int word, DType dtype) { return add({Op::Argument, {dtype}, {}, {word}}); }

Value Builder::extent(Size size) {
  return size.is_named() ? argument(size.dim) : integer(size.number);
}

Value Builder::apply(Op op, std::vector<Value> operands, Attributes attributes) {
  Type type{info(op).yields == detail::Yields::Boolean ? DType::Bool : operands.back()->dtype()};
  for (const Value operand : operands) type.shape = joined(type.shape, operand->shape());
  return add({op, type, std::move(operands), std::move(attributes)});
}

Value Builder::cast(Value value, DType dtype, Op op) {
  return value->dtype() == dtype ? value : add({op, {dtype, value->shape()}, {value}});
}

Value Builder::iota(Axis axis, const Shape& shape) {
  if (shape[axis].is_named())
    check(apply(Op::Le, {extent(shape[axis]), integer(std::int64_t{1} << 31)}),
          "an index tile is INT32 and cannot count {} elements", {extent(shape[axis])});
  return add({Op::Iota, {DType::INT32, shape}, {}, {.axis = axis}});
}

Value Builder::broadcast(Value value, const Shape& shape) {
  return value->shape() == shape ? value : add({Op::Broadcast, {value->dtype(), shape}, {value}});
}

Value Builder::reduce(Op combiner, Axis axis, Value tile, Value scratch) {
  const Type type{tile->dtype(), with_extent(tile->shape(), axis, {})};
  Node node{Op::Reduce, type, {tile}, {.axis = axis, .combiner = combiner}};
  if (scratch != nullptr) node.operands.push_back(scratch);
  return add(std::move(node));
}

Value Builder::mask(const Window& window, Value fill, Value tile) {
  return add(
      {Op::Mask,
       tile->type,
       {window.rows.begin, window.rows.end, window.cols.begin, window.cols.end, fill, tile}});
}

Value Builder::get(int variable) {
  return add({Op::Get, program_.variables[variable], {}, {variable}});
}

void Builder::set(int variable, Value value) { add({Op::Set, value->type, {value}, {variable}}); }

void Builder::check(Value condition, std::string text, const std::vector<Value>& values) {
  Node node{Op::Check, {}, {condition}, {.text = std::move(text)}};
  node.operands.insert(node.operands.end(), values.begin(), values.end());
  add(std::move(node));
}

}  // namespace pto::jit
