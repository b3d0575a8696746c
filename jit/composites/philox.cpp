// Philox 4x32, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011). It is integer
// arithmetic alone, so every device gives the same bits.
#include <numbers>

#include "jit/composites/term.hpp"

namespace pto::detail::compose {
namespace {

constexpr std::int64_t kMultipliers[] = {0xD2511F53, 0xCD9E8D57};
constexpr std::int64_t kKeySteps[] = {0x9E3779B9, 0xBB67AE85};
constexpr std::int64_t kWordMask = 0xFFFFFFFF;

using Block = std::array<Term, 4>;

/// `counter`, a number of four words with the least significant first, plus `blocks`.
Block advanced(const Block& counter, const Term& blocks) {
  Block words;
  Term carry = blocks;
  for (std::size_t k = 0; k < words.size(); ++k) {
    const Term sum = carry + (counter[k] & kWordMask);
    words[k] = sum.as(DType::INT32);
    carry = sum >> 32;
  }
  return words;
}

/// The high and the low word of an unsigned product.
std::pair<Term, Term> multiply(const Term& word, std::int64_t factor) {
  const Term product = word.bits_as(DType::INT64) * factor;
  const Term low = product.as(DType::INT32);
  return {(product >> 32).as(DType::INT32), low};
}

Block one_round(const Block& x, const std::array<Term, 2>& key) {
  const auto [first_high, first_low] = multiply(x[0], kMultipliers[0]);
  const auto [second_high, second_low] = multiply(x[2], kMultipliers[1]);
  return {second_high ^ x[1] ^ key[0], second_low, first_high ^ x[3] ^ key[1], first_low};
}

Shape checked_shape(const Extent& rows, const Extent& cols, int rounds, const Site& site) {
  const Tracer& tracer = Tracer::at(site);
  if (rounds != 7 && rounds != 10) tracer.fail("there are 7 or 10 rounds, not {}", rounds);
  return tracer.tile_shape(tracer.resolve(rows), tracer.resolve(cols));
}

Term random_words(std::array<Term, 2> keys, const Block& counter, const Shape& shape, int rounds) {
  // If rows start on blocks, the column is only shifted and masked. A back end can then see that
  // four neighbours share a block.
  const Term row_start = positions(shape, Axis::Rows) * extent_of(shape.cols);
  const Term place = positions(shape, Axis::Cols) + (row_start & 3).as(DType::INT32);
  // The sum is below 2^32, but may have wrapped.
  Block block = advanced(counter, (row_start >> 2) + ((place >> 2) & (kWordMask >> 2)));
  keys = {keys[0].as(DType::INT32), keys[1].as(DType::INT32)};
  for (int round = 0; round < rounds; ++round) {
    block = one_round(block, keys);
    keys = {keys[0] + kKeySteps[0], keys[1] + kKeySteps[1]};
  }
  const Term word = place & 3;
  return where(word < 2, where(word == 0, block[0], block[1]),
               where(word == 2, block[2], block[3]));
}

}  // namespace

ValueId random(const std::array<ValueId, 2>& key, const std::array<ValueId, 4>& counter,
               const Extent& rows, const Extent& cols, int rounds, const Site& site) {
  const Shape shape = checked_shape(rows, cols, rounds, site);
  return random_words({key[0], key[1]}, {counter[0], counter[1], counter[2], counter[3]}, shape,
                      rounds)
      .id();
}

ValueId random_floats(Distribution distribution, ValueId seed, ValueId stream, const Extent& rows,
                      const Extent& cols, int rounds, const Site& site) {
  const Shape shape = checked_shape(rows, cols, rounds, site);
  const auto uniform = [&](std::int64_t second_word) {
    const Term bits = random_words({seed, Term{seed} >> 32},
                                   {0, second_word, stream, Term{stream} >> 32}, shape, rounds);
    return (bits & 0xffffff).as(DType::FP32) * real(DType::FP32, 0x1p-24);
  };
  if (distribution == Distribution::Uniform) return uniform(0).id();
  // Box and Muller's method, on two halves of the stream that no tile is long enough to join.
  const Term radius = apply(Op::Sqrt, {apply(Op::Log, {1 - uniform(1 << 30)}) * -2});
  return (radius * apply(Op::Cos, {uniform(2LL << 30) * real(DType::FP32, 2 * std::numbers::pi)}))
      .id();
}

}  // namespace pto::detail::compose
