#include "tests/fuzz/kernels/author.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "jit/ir/signature.hpp"
#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {
namespace {

/// A part's id is its statement's, followed by a digit in this base.
constexpr std::uint64_t kMostParts = 128;

}  // namespace

Value Author::reserve(Value model, const char* prefix) {
  model.slot = sketch.value_count++;
  model.name = prefix + std::to_string(model.slot);
  return model;
}

Value Author::inline_value(Value model, std::string text, std::function<ValueId(Trace&)> call) {
  Value value = reserve(std::move(model), "");
  value.name = std::move(text);
  add_line({}, [slot = value.slot, call = std::move(call)](Trace& t) { t.values[slot] = call(t); });
  return value;
}

Value Author::define(Value model, const std::string& expression,
                     std::function<ValueId(Trace&)> call) {
  Value value = reserve(std::move(model), "v");
  add_line(fmt::format("auto {} = {};", value.name, expression),
           [slot = value.slot, call = std::move(call)](Trace& t) { t.values[slot] = call(t); });
  return value;
}

void Author::add_line(std::string text, std::function<void(Trace&)> call) {
  sketch.lines.push_back({std::move(text), depth_, std::move(call)});
}

int Author::add_parameter(Parameter parameter) {
  parameter.seed = dice.bits();
  if (is_smooth() && is_float(parameter.dtype) && parameter.contents != Contents::Multiples)
    parameter.contents = Contents::Smooth;
  // A huge integer would be rounded as a float, and shaking the floats does not show what that
  // costs.
  if (is_smooth() && parameter.contents <= Contents::Any) parameter.contents = Contents::Small;
  sketch.parameters.push_back(std::move(parameter));
  return static_cast<int>(sketch.parameters.size()) - 1;
}

Int Author::free_parameters() const {
  // Each derivative may double the tensors of floats, which must leave room for one more.
  const Int floats = 1 + std::ranges::count_if(sketch.parameters, &Parameter::has_derivative);
  return jit::kMaxParameters - std::ssize(sketch.parameters) - ((floats << sketch.order) - floats);
}

void Author::run_part(std::uint64_t id, const std::function<void()>& write) {
  ++serial_;
  if (left_out_.contains(id)) return;
  sketch.statements.push_back(id);
  const Dice outer_dice = std::exchange(dice, Dice{seed_, id});
  const std::uint64_t outer = std::exchange(statement_, id);
  const int outer_parts = std::exchange(parts_, 0);
  write();
  dice = outer_dice;
  statement_ = outer;
  parts_ = outer_parts;
}

void Author::part(const std::function<void()>& write) {
  run_part((statement_ * kMostParts) + ++parts_, write);
}

void Author::scope(const std::function<void()>& write) {
  const std::size_t outer_offers = offers_.size();
  ++depth_;
  write();
  for (std::size_t k = outer_offers; k < offers_.size(); ++k)
    if (!offers_[k].is_used && may_store)
      run_part(offers_[k].key, [&] { observe(*this, Value{offers_[k].value}); });
  offers_.resize(outer_offers);
  --depth_;
}

void Author::function_scope(const std::function<void()>& write,
                            const std::function<void(std::vector<Value>)>& finish) {
  const std::size_t outer_offers = offers_.size();
  const bool could_store = std::exchange(may_store, false);
  const std::vector<Variable> outer_variables = std::exchange(variables, {});
  scope([&] {
    write();
    std::vector<Value> unused;
    for (std::size_t k = outer_offers; k < offers_.size(); ++k)
      if (!offers_[k].is_used) unused.push_back(offers_[k].value);
    finish(std::move(unused));
  });
  may_store = could_store;
  variables = outer_variables;
}

void Author::offer(const Value& value, bool is_worth_storing) {
  offers_.push_back({value, (statement_ * kMostParts) + ++parts_, serial_, !is_worth_storing});
}

// Each candidate draws its own lot, so removing one of the losers leaves the winner the same.
std::optional<Value> Author::pick(const Filter& filter) {
  const std::uint64_t salt = dice.bits();
  Offer* best = nullptr;
  int best_score = 0;
  for (Offer& offer : offers_) {
    if (!filter(offer.value)) continue;
    const std::uint64_t lot = ((salt ^ offer.key) * 0x9e3779b97f4a7c15) >> 32;
    const int score = offer.serial + (4 * std::countr_zero(lot * lot >> 20));
    if (best == nullptr || score >= best_score)
      std::tie(best, best_score) = std::pair{&offer, score};
  }
  if (best == nullptr) return std::nullopt;
  // Some values are stored even though they are used.
  best->is_used |= salt % 8 != 0;
  return best->value;
}

}  // namespace pto::fuzz
