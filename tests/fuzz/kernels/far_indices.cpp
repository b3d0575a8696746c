#include "tests/fuzz/kernels/far_indices.hpp"

#include <algorithm>
#include <bit>

#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {
namespace {

using Unsigned = std::uint64_t;

constexpr Int kLowest = std::numeric_limits<Int>::min();
constexpr Int kHighest = std::numeric_limits<Int>::max();

/// A little under or over a power of two, so that dropping its high bits leaves a plausible index.
Int far_number(Dice& dice) {
  const Unsigned power = Unsigned{1} << dice.among({31, 32, 61, 62, 63, 63, 63, 63});
  return static_cast<Int>((dice.percent(50) ? power : -power) +
                          (dice.percent(50) ? dice.between(-1, 1) : dice.between(-40, 40)));
}

/// The compiler folds a constant, and knows nothing of a parameter.
Value exact_index(Author& a, Int number) {
  if (a.free_parameters() >= 8 && a.dice.percent(70))
    return scalar_parameter(a, DType::INT64, number);
  return a.inline_value({.bounds = bounds_of_integers(DType::INT64), .is_scalar = true},
                        std::to_string(number),
                        [=](Trace& t) { return record::constant(number, DType::INT64, t.site); });
}

int spreading_shift(Int trips) { return std::min(std::countl_zero<Unsigned>(trips), 62); }

}  // namespace

bool goes_far(Author& a) { return a.theme == Theme::FarIndices && a.dice.percent(35); }

Value far_index(Author& a, bool may_be_negative) {
  const Int number = far_number(a.dice);
  return exact_index(a, number < 0 && !may_be_negative ? ~number : number);
}

Range far_range(Author& a, Int most_trips) {
  const Int start = far_number(a.dice);
  const Int stop = a.dice.percent(80) ? far_number(a.dice) : a.dice.between(-1, 1);
  const Unsigned distance = static_cast<Unsigned>(std::max(start, stop)) - std::min(start, stop);
  const Unsigned gap = std::min<Unsigned>(distance / a.dice.between(1, most_trips), kHighest);
  const bool ascends = (start < stop) == a.dice.percent(90);
  const Int step = ascends ? static_cast<Int>(std::min<Unsigned>(gap + 1, kHighest))
                           : -static_cast<Int>(gap) - 1;
  return {exact_index(a, start), exact_index(a, stop), exact_index(a, step), most_trips};
}

Range spread_range(Author& a, Int trips) {
  const Int step = Int{1} << spreading_shift(trips);
  const Int start = kLowest + a.dice.between(0, 3);
  const Unsigned slack = trips > 0 ? a.dice.among<Int>({0, 1, step - 1}) : 0;
  const auto stop = static_cast<Int>(start + (static_cast<Unsigned>(trips) * step) - slack);
  return {exact_index(a, start), exact_index(a, stop), exact_index(a, step), trips};
}

Value trip_of(Author& a, const Range& spread, const Value& counter) {
  const int shift = spreading_shift(spread.most_trips);
  return apply(a, Op::Sub,
               {apply(a, Op::Shr, counter, shift), apply(a, Op::Shr, spread.start, shift)});
}

}  // namespace pto::fuzz
