#include "jit/ir/facts.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace pto::jit {
namespace {

__extension__ using Wide = __int128;

Facts anything(DType dtype) {
  return {limit_of(dtype, false).integer(), limit_of(dtype, true).integer()};
}

/// Falls back to the whole type where the operation may wrap, which keeps only the zero bits.
Facts between(Wide low, Wide high, int zero_bits, DType dtype) {
  Facts facts = anything(dtype);
  if (low >= facts.low && high <= facts.high)
    facts = {static_cast<std::int64_t>(low), static_cast<std::int64_t>(high)};
  facts.zero_bits = std::min(zero_bits, 64);
  return facts;
}

Facts either(const Facts& a, const Facts& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), std::min(a.zero_bits, b.zero_bits)};
}

Facts truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

Facts of_counter(const Facts& start, const Facts& stop, const Facts& step) {
  Facts facts = either(start, stop);
  // A loop that cannot run must not get contradictory facts.
  if (step.low > 0) facts = {start.low, stop.high > start.low ? stop.high - 1 : start.low};
  facts.zero_bits = std::min(start.zero_bits, step.zero_bits);
  return facts;
}

Facts of_binary(Op op, Value left, Value right) {
  const Facts& a = left->facts;
  const Facts& b = right->facts;
  const DType dtype = left->dtype();
  const int shared_bits = std::min(a.zero_bits, b.zero_bits);
  const bool differ = provably_less(left, right) || provably_less(right, left);
  const bool equal = provably_at_most(left, right) && provably_at_most(right, left);
  switch (op) {
    case Op::Add: return between(Wide{a.low} + b.low, Wide{a.high} + b.high, shared_bits, dtype);
    case Op::Sub: {
      const Wide low = provably_less(right, left) ? std::max<Wide>(Wide{a.low} - b.high, 1)
                                                  : Wide{a.low} - b.high;
      return between(low, std::max(low, Wide{a.high} - b.low), shared_bits, dtype);
    }
    case Op::Mul: {
      const auto [low, high] = std::minmax(
          {Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
      return between(low, high, a.zero_bits + b.zero_bits, dtype);
    }
    case Op::Div:
    case Op::Rem: return a.low >= 0 && b.low >= 0 ? Facts{0, a.high} : anything(dtype);
    case Op::Max: return {std::max(a.low, b.low), std::max(a.high, b.high), shared_bits};
    case Op::Min: return {std::min(a.low, b.low), std::min(a.high, b.high), shared_bits};
    case Op::And:
      if (b.low < 0) return anything(dtype);
      return {
          0, std::cmp_greater_equal(a.zero_bits, std::bit_width(static_cast<std::uint64_t>(b.high)))
                 ? 0
                 : b.high};
    case Op::Lt: return truth(provably_less(left, right), provably_at_most(right, left));
    case Op::Le: return truth(provably_at_most(left, right), provably_less(right, left));
    case Op::Eq: return truth(equal, differ);
    case Op::Ne: return truth(differ, equal);
    default: return anything(info(op).yields == detail::Yields::Boolean ? DType::Bool : dtype);
  }
}

}  // namespace

Facts derive_facts(const Node& node, const Declarations& declarations) {
  if (is_float(node.dtype())) return {};
  const auto of = [&](int operand) { return node.operands[operand]->facts; };
  switch (node.op) {
    case Op::Constant: {
      const std::int64_t value = node.attributes.constant.integer();
      return {value, value, std::countr_zero(static_cast<std::uint64_t>(value))};
    }
    case Op::Argument: {
      const Facts& word = declarations.words[node.index()];
      return between(word.low, word.high, word.zero_bits, node.dtype());
    }
    case Op::Counter: return of_counter(of(0), of(1), of(2));
    case Op::Broadcast: return of(0);
    case Op::Select: return either(of(1), of(2));
    case Op::Cast:
      if (is_float(node.operands[0]->dtype()) || node.dtype() == DType::Bool) break;
      return between(of(0).low, of(0).high, of(0).zero_bits, node.dtype());
    default:
      if (info(node.op).arity == 2 && !is_float(node.operands[0]->dtype()))
        return of_binary(node.op, node.operands[0], node.operands[1]);
  }
  return anything(node.dtype());
}

bool provably_less(Value a, Value b) {
  const auto is_capped = [&](Value stop) {
    return stop == b || (stop->op == Op::Min && std::ranges::count(stop->operands, b) > 0);
  };
  const bool counts_up_to_b =
      a->op == Op::Counter && is_capped(a->operands[1]) && a->operands[2]->facts.low > 0;
  return a->facts.high < b->facts.low || counts_up_to_b;
}

bool provably_at_most(Value a, Value b) {
  const bool is_capped = a->op == Op::Min && std::ranges::count(a->operands, b) > 0;
  return a == b || is_capped || a->facts.high <= b->facts.low || provably_less(a, b);
}

bool may_wrap(Op op, Value a, Value b) {
  const Wide low = a->facts.low + (op == Op::Add ? b->facts.low : -Wide{b->facts.high});
  const Wide high = a->facts.high + (op == Op::Add ? b->facts.high : -Wide{b->facts.low});
  return low < Facts{}.low || high > Facts{}.high;
}

}  // namespace pto::jit
