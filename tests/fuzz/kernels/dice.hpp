#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>

namespace pto::fuzz {

using Int = std::int64_t;

/// Uses only the engine's raw output, so a seed means the same in every standard library.
class Dice {
 public:
  Dice(std::uint64_t seed, std::uint64_t stream) {
    std::seed_seq words{seed, seed >> 32, stream, stream >> 32};
    engine_.seed(words);
  }

  std::uint64_t bits() { return engine_(); }
  /// Both ends are included.
  Int between(Int low, Int high) { return low + static_cast<Int>(bits() % (high - low + 1)); }
  bool percent(int chance) { return between(0, 99) < chance; }

  template <class Range>
  auto among(const Range& choices) {
    return std::begin(choices)[between(0, std::ssize(choices) - 1)];
  }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace pto::fuzz
