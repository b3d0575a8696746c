// Philox 4x32, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011). It is integer
// arithmetic alone, so every device gives the same bits.
#include "jit/composites/term.hpp"

namespace pto::detail::compose {
namespace {

constexpr std::int64_t kMultipliers[] = {0xD2511F53, 0xCD9E8D57};
constexpr std::int64_t kKeySteps[] = {0x9E3779B9, 0xBB67AE85};
constexpr std::int64_t kWordMask = 0xFFFFFFFF;

using Block = std::array<Term, 4>;

/// `counter`, a number of four words with the least significant first, plus `blocks`.
Block advanced(const std::array<ValueId, 4>& counter, const Term& blocks) {
  Block words;
  Term carry = blocks;
  for (std::size_t k = 0; k < words.size(); ++k) {
    const Term sum = carry + (Term{counter[k]} & kWordMask);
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

}  // namespace

ValueId random(const std::array<ValueId, 2>& key, const std::array<ValueId, 4>& counter,
               const Extent& rows, const Extent& cols, int rounds, const Site& site) {
  const Tracer& tracer = Tracer::at(site);
  if (rounds != 7 && rounds != 10) tracer.fail("there are 7 or 10 rounds, not {}", rounds);
  const Shape shape = tracer.tile_shape(tracer.resolve(rows), tracer.resolve(cols));
  const Term number =
      (positions(shape, Axis::Rows) * extent_of(shape.cols)) + positions(shape, Axis::Cols);
  const Term word = number.as(DType::INT32) & 3;

  Block block = advanced(counter, number >> 2);
  std::array keys = {Term{key[0]}.as(DType::INT32), Term{key[1]}.as(DType::INT32)};
  for (int round = 0; round < rounds; ++round) {
    block = one_round(block, keys);
    keys = {keys[0] + kKeySteps[0], keys[1] + kKeySteps[1]};
  }
  return where(word < 2, where(word == 0, block[0], block[1]), where(word == 2, block[2], block[3]))
      .id();
}

}  // namespace pto::detail::compose
