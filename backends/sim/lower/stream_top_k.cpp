// The first few of a row that is too long to sort on chip. Each trip sorts the best so far together
// with the next stretch of the row. They come first, so that ties still go to the lower column.
#include "backends/sim/lower/lower.hpp"
#include "jit/composites/comparisons.hpp"
#include "jit/ir/build_ssa.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit::sim {
namespace {

namespace compose = detail::compose;
using compose::Term;

/// The elements of one trip. Their pairs take eight bytes each, twice over.
constexpr std::int64_t kSortedAtOnce = 4096;

class TopStreamer final : public Rewriter {
 public:
  explicit TopStreamer(const Program& traced) : Rewriter(traced, Folding::Off) {}

 private:
  [[nodiscard]] bool is_streamed(Value node) const {
    if (node->op != Op::Sort || !suits_core_sort(node)) return false;
    const Shape& kept = node->shape();
    const Size length = node->operands[0]->shape().cols;
    return length.is_named() && source.capacity(length) > kLongestChunk && !kept.rows.is_named() &&
           !kept.cols.is_named() && 2 * kept.rows.number * kept.cols.number <= kSortedAtOnce;
  }

  Value rewrite(Value node) override {
    if (!is_streamed(node)) return copy(node);
    return siblings_.result(node, [&] { return select(node); }).value();
  }

  std::vector<Term> select(Value sort) {
    const Term row = Term::of(mapped(sort->operands[0]));
    const Term count = Term::of(mapped(sort->operands[1]));
    const Shape& kept = sort->shape();
    const Shape shape = {kept.rows, {kSortedAtOnce / kept.rows.number}};
    const std::int64_t wanted = kept.cols.number;
    const std::int64_t stretch = shape.cols.number - wanted;
    const Term rows = compose::extent_of(kept.rows);

    const compose::Carried values{Term{0}.as(row.dtype()).repeated_to(kept)};
    const compose::Carried columns{Term{0}.as(DType::INT32).repeated_to(kept)};
    compose::repeat((count + (stretch - 1)) / stretch, [&](const Term& trip) {
      const Term first = trip * stretch;
      const Term held = where(trip == 0, 0, Term{wanted});
      const compose::Box earlier{{rows, held}};
      compose::Box later{{rows, held + minimum(count - first, stretch)}};
      later.begin.cols = held;
      const Term both = where(
          inside(shape, earlier),
          gathered(values.get(), shape, earlier, 0, compose::dense_strides(kept), Picks::Rectangle),
          gathered(row, shape, later, first - held, compose::dense_strides(row.shape()),
                   Picks::Rectangle));

      const std::vector operands = {both, later.end.cols};
      const Term place = add_node(Op::Sort, {DType::INT32, kept}, operands, {1});
      values.set(add_node(Op::Sort, {row.dtype(), kept}, operands, {0}));
      const Term known = gathered(columns.get(), kept, {compose::extents_of(kept)},
                                  minimum(place, wanted - 1), {wanted, 0}, Picks::InRow);
      columns.set(
          where(place < held.as(DType::INT32), known, place + (first - held).as(DType::INT32)));
    });
    return {values.get(), columns.get()};
  }

  compose::Composing composing_{out};
  SiblingResults<Term> siblings_{source};
};

}  // namespace

Program stream_top_k(const Program& traced) { return build_ssa(TopStreamer{traced}.run()); }

}  // namespace pto::jit::sim
