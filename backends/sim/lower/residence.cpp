#include "backends/sim/lower/residence.hpp"

#include <algorithm>

#include "backends/sim/lower/lower.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit::sim {
namespace {

/// Where a mask ends along `axis`, if all that it does is zero what lies past there.
Value zeroed_from(Value mask, Axis axis) {
  if (mask->op != Op::Mask || !is_zero(payload_of(mask)) || !is_whole(mask, other(axis)))
    return nullptr;
  const Span span = window_of(mask)[axis];
  return is_constant(span.begin, 0) ? span.end : nullptr;
}

/// Whether the node's value may be its operand's own bytes, or be read from them only when used.
bool may_alias(Value node) {
  return node->op == Op::Broadcast || node->op == Op::Gather || is_placement(node->op);
}

}  // namespace

Value index_of(Value access) {
  const Value offset = offset_of(access);
  const bool is_widened = offset->op == Op::Cast && offset->operands[0]->dtype() == DType::INT32;
  return is_widened ? offset->operands[0] : offset;
}

Residence::Residence(const Program& program, const Machine& machine)
    : machine_(machine),
      uses_(count_uses(program)),
      uses_by_vector_unit_(program),
      wanted_(program),
      destination_(program),
      is_overwritten_(program),
      last_use_(program, std::numeric_limits<int>::min()) {
  find_accumulators(program);
  trace_needs(program.body);
  walk(program.body, [&](Value node) {
    if (!node->is_scalar() && (is_elementwise(node->op) || node->op == Op::Broadcast))
      for (const Value operand : node->operands) ++uses_by_vector_unit_[operand];
  });
}

bool Residence::stays_in_vec(Value scalar) const {
  return is_float(scalar->dtype()) && uses_by_vector_unit_[scalar] == uses_[scalar];
}

/// The move out of Mat can take a rectangle, as it lies or transposed.
bool Residence::can_extract(Value value, Space space) const {
  if (value->op != Op::Gather || is_indexed(value) || payload_of(value)->is_scalar() ||
      (space != Space::Left && space != Space::Right) ||
      machine_.path(Space::Mat, space) == nullptr)
    return false;
  return std::ranges::any_of(kAxes, [&](Axis axis) {
    return is_constant(stride_of(value, axis), 1) &&
           equals_extent(stride_of(value, other(axis)), row_length_for(value, payload_of(value)));
  });
}

bool Residence::is_extracted(Value value, Space space) const {
  return wanted_[value].contains(space) && can_extract(value, space);
}

bool Residence::is_gathered_in_vec(Value gather) const {
  return gather->is_scalar() || !std::ranges::all_of(wanted_[gather], [&](Space space) {
           return can_extract(gather, space);
         });
}

std::optional<Product::Start> Residence::seed(Value value) const {
  if (is_zero(value)) return Product::Start::Zero;
  if (value->op != Op::Broadcast) return std::nullopt;
  const Value row = value->operands[0];
  const bool fits =
      row->shape().cols.number * bytes_of(row->dtype()) <= machine_.buffers[Space::Bias].bytes;
  if (row->is_scalar() || !row->shape().rows.is_one() || !fits) return std::nullopt;
  return Product::Start::Bias;
}

bool Residence::is_in_acc(Value value) const {
  if (value->op == Op::Get) return is_accumulator(value->index());
  return value->op == Op::MatMul && product(value).start != Product::Start::Added;
}

Product Residence::product(Value node) const {
  const Value start = node->operands[2];
  const bool in_place = uses_[start] == 1 && start->depth == node->depth && is_in_acc(start);
  Product product{node->operands[0], node->operands[1], nullptr,
                  seed(start).value_or(in_place ? Product::Start::InPlace : Product::Start::Added)};
  // The cube stops at the valid inner extent, so it needs no masks.
  const Value depth = zeroed_from(product.left, Axis::Cols);
  if (depth != nullptr && depth == zeroed_from(product.right, Axis::Rows))
    product = {masked_by(product.left), masked_by(product.right), depth, product.start};
  return product;
}

Value Residence::stored_by(Value store) const {
  const Value value = payload_of(store);
  const bool narrows = store->op == Op::Store && value->op == Op::Cast && is_half(value->dtype()) &&
                       is_in_acc(value->operands[0]);
  return narrows ? value->operands[0] : value;
}

/// Follows a chain of products, each the only user of the one before, back to where it starts.
Value Residence::origin_of_sum(Value sum, Value set) const {
  if (sum->op != Op::MatMul || uses_[sum] != 1 || sum->depth != set->depth) return sum;
  return origin_of_sum(sum->operands[2], set);
}

/// A variable stays in Acc if each assignment starts or continues a sum on the cube, and nothing
/// else reads it until the last of them.
void Residence::find_accumulators(const Program& program) {
  struct History {
    std::set<Value> open_reads;
    std::vector<Value> products;
    bool qualifies = true;
  };
  std::map<int, History> histories;
  walk(program.body, [&](Value node) {
    if (node->op == Op::Get) histories[node->index()].open_reads.insert(node);
    if (node->op != Op::Set) return;
    History& history = histories[node->index()];
    const Value origin = origin_of_sum(node->operands[0], node);
    const bool continues =
        uses_[origin] == 1 && origin->depth == node->depth && history.open_reads.erase(origin) == 1;
    history.qualifies &= (continues || seed(origin)) && history.open_reads.empty();
    for (Value sum = node->operands[0]; sum != origin; sum = sum->operands[2])
      history.products.push_back(sum);
  });
  for (const auto& [variable, history] : histories) {
    if (!history.qualifies || history.products.empty()) continue;
    accumulators_.insert(variable);
    for (const Value product : history.products) destination_[product] = variable;
  }
}

std::vector<Residence::Need> Residence::needs(Value node) const {
  std::vector<Need> all;
  const auto start_from = [&](Value start) {
    const std::optional<Product::Start> how = seed(start);
    if (how == Product::Start::Bias) all.push_back({start->operands[0], Space::Mat});
    if (!how) all.push_back({start, Space::Vec});
  };
  const auto extracted_or = [&](Value value, Space space, Space otherwise) {
    return Need{value, can_extract(value, space) ? space : otherwise};
  };
  if (node->op == Op::MatMul) {
    const Product how = product(node);
    all = {extracted_or(how.left, Space::Left, Space::Mat),
           extracted_or(how.right, Space::Right, Space::Mat)};
    start_from(node->operands[2]);
  } else if (node->op == Op::Move) {
    all = {extracted_or(node->operands[0], space_of(node->attributes.memory), Space::Vec)};
  } else if (node->op == Op::Gather) {
    if (is_gathered_in_vec(node))
      all = {{payload_of(node), Space::Vec}, {index_of(node), Space::Vec}};
    if (is_extracted(node, Space::Left) || is_extracted(node, Space::Right))
      all.push_back({payload_of(node), Space::Mat});
  } else if (node->op == Op::Scatter) {
    all = {{payload_of(node), Space::Vec},
           {index_of(node), Space::Vec},
           {node->operands.back(), Space::Vec}};
  } else if (node->op == Op::Set && is_accumulator(node->index())) {
    start_from(node->operands[0]);
  } else if (node->op == Op::Place) {
    all = {{node->operands[0], space_of(node->attributes.memory)}};
  } else if (writes_tensor(node->op)) {
    all = {{stored_by(node), Space::Vec}, {offset_of(node), Space::Vec}};
  } else {
    for (const Value operand : node->operands) all.push_back({operand, Space::Vec});
  }
  return all;
}

void Residence::trace_needs(const Region& region) {
  Value next = nullptr;
  for (auto position = region.nodes.rbegin(); position != region.nodes.rend(); ++position) {
    const Value node = *position;
    const Value following = std::exchange(next, node);
    if (!node->is_scalar() && !has_effect(node->op) && wanted_[node].empty()) continue;
    const int time = --time_;
    enclosing_time_.resize(node->depth);
    enclosing_time_.push_back(time);
    for (const Need& need : needs(node)) {
      wanted_[need.value].insert(need.space);
      // A use inside a loop lasts until the loop ends.
      int& last = last_use_[need.value];
      last = std::max(
          {last, enclosing_time_[need.value->depth], may_alias(node) ? last_use_[node] : last});
    }
    for (const Region& inner : node->regions) trace_needs(inner);

    if (node->op == Op::Set) next_set_[node->index()] = time;
    if (node->op == Op::Get && next_set_.contains(node->index()))
      is_overwritten_[node] = next_set_[node->index()] < last_use_[node];
    if ((is_elementwise(node->op) || node->op == Op::Scatter) && uses_[node] == 1 &&
        following != nullptr && following->op == Op::Set && following->operands[0] == node)
      destination_[node] = following->index();
  }
}

}  // namespace pto::jit::sim
