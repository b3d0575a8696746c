// An entry is an unsigned 32-bit rank above its column, so entries in rising order are the sorted
// row.
#include "backends/cpu/plan/radix_sort.hpp"

#include "jit/composites/comparisons.hpp"
#include "jit/ir/addressing.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit::cpu {
namespace {

namespace compose = detail::compose;
using compose::Term;

constexpr std::int64_t kSignBit = std::int64_t{1} << 31;
constexpr int kDigitBits = 8;
/// The leading bits that tell which entries may be among the first few.
constexpr int kSelectingBits = 11;

/// Consecutive elements of a scratch tensor.
struct Array {
  Address start;

  Array(const Address& whole, const Term& first) : start(whole) {
    start.shape = {};
    start.window = leading_window(compose::builder(), {Term{1}.value(), Term{1}.value()});
    start.offset = first.value();
  }
  explicit Array(Size size)
      : Array(address_scratch(compose::builder(), {DType::INT64, {{}, size}}), 0) {}

  [[nodiscard]] Term get(const Term& index) const { return Term::of(access(Op::Load, index, 0)); }
  void set(const Term& index, const Term& value) const {
    std::ignore = access(Op::Store, index, value);
  }

  /// Adds to an element, and gives what it held.
  Term bump(const Term& index, const Term& by = 1) const {  // NOLINT(modernize-use-nodiscard)
    const Term old = get(index);
    set(index, old + by);
    return old;
  }

 private:
  [[nodiscard]] Value access(Op op, const Term& index, const Term& payload) const {
    return add_access(compose::builder(), op, advanced(compose::builder(), start, index.value()),
                      payload.value());
  }
};

Term digit_of(const Term& entry, const Term& shift, int bits) {
  return (entry >> shift) & ((1 << bits) - 1);
}

/// Leaves in `bins`, for each digit, how many entries have a lower one.
void count_lower(const Array& bins, const Array& entries, const Term& count, const Term& shift,
                 int bits) {
  compose::repeat(1 << bits, [&](const Term& bin) { bins.set(bin, 0); });
  repeat(count, [&](const Term& k) { bins.bump(digit_of(entries.get(k), shift, bits)); });
  const compose::Carried lower{0};
  compose::repeat(1 << bits, [&](const Term& bin) {
    const Term here = bins.get(bin);
    bins.set(bin, lower.get());
    lower.set(lower.get() + here);
  });
}

/// Moves to the front every entry that may be among the first `wanted`, as far as the first
/// `sample` entries tell, and says how many those are.
Term keep_candidates(const Array& bins, const Array& entries, const Term& count, const Term& sample,
                     std::int64_t wanted) {
  constexpr int kShift = 64 - kSelectingBits;
  count_lower(bins, entries, sample, kShift, kSelectingBits);
  const compose::Carried kept{0};
  repeat(count, [&](const Term& k) {
    const Term entry = entries.get(k);
    compose::builder().when((bins.get(digit_of(entry, kShift, kSelectingBits)) < wanted).value(),
                            [&] {
                              entries.set(kept.get(), entry);
                              kept.set(kept.get() + 1);
                            });
  });
  return kept.get();
}

/// Counting costs far more than comparing, so a sample rules out most entries first.
Term keep_best(const Array& bins, const Array& entries, const Term& count, std::int64_t wanted) {
  constexpr std::int64_t kSampledForEach = 32;
  const Term sample = minimum(count, std::max<std::int64_t>(kSampledForEach * wanted, 4096));
  const Term survivors = keep_candidates(bins, entries, count, sample, wanted);
  return keep_candidates(bins, entries, survivors, survivors, wanted);
}

void sort_by_digit(const Array& bins, const Array& from, const Array& to, const Term& count,
                   const Term& shift) {
  count_lower(bins, from, count, shift, kDigitBits);
  repeat(count, [&](const Term& k) {
    const Term entry = from.get(k);
    to.set(bins.bump(digit_of(entry, shift, kDigitBits)), entry);
  });
}

class RadixSorter final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    return node->op == Op::Sort ? siblings_.result(node, [&] { return sort(node); }) : copy(node);
  }

  std::vector<Value> sort(Value node) {
    const Term tile = Term::of(mapped(node->operands[0]));
    const Term count = Term::of(mapped(node->operands[1]));
    const Size cols = tile.shape().cols;
    const Size kept = node->shape().cols;
    const Term unsorted = ((rank_of(tile) ^ kSignBit).as(DType::INT64) << 32) |
                          compose::positions(tile.shape(), Axis::Cols);
    Address entries = spill(out, unsorted.repeated_to(tile.shape()).value());
    Address values = spill(out, tile.value());

    const Array bins{Size{1 << kSelectingBits}};
    const Array spare{cols};
    repeat(compose::extent_of(tile.shape().rows), [&](const Term& row) {
      const Array line{entries, row * compose::extent_of(cols)};
      const Term candidates = kept == cols ? count : keep_best(bins, line, count, kept.number);
      compose::repeat(32 / (2 * kDigitBits), [&](const Term& pair) {
        const Term shift = 32 + (pair * (std::int64_t{2} * kDigitBits));
        sort_by_digit(bins, line, spare, candidates, shift);
        sort_by_digit(bins, spare, line, candidates, shift + kDigitBits);
      });
    });

    entries.shape = values.shape = node->shape();
    entries.window.cols.end = values.window.cols.end =
        minimum(count, compose::extent_of(kept)).value();
    const Term indices =
        Term::of(add_access(out, Op::Load, entries, out.integer(0))).as(DType::INT32);
    values.offset = indices.as(DType::INT64).value();
    values.strides.cols = out.integer(0);
    return {add_access(out, Op::Load, values, out.integer(0, tile.dtype())), indices.value()};
  }

  compose::Composing composing_{out};
  SiblingResults<Value> siblings_{source};
};

}  // namespace

bool suits_radix_sort(const Program& program, Value sort) {
  const Value tile = sort->operands[0];
  const std::int64_t length = program.capacity(tile->shape().cols);
  const std::int64_t kept = program.capacity(sort->shape().cols);
  return bytes_of(tile->dtype()) <= 4 && length > 32 && kept > (length <= 8192 ? 8 : 3);
}

Program lower_sorts(const Program& lowered) { return RadixSorter{lowered}.run(); }

}  // namespace pto::jit::cpu
