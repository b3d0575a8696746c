#include "jit/products/streaming/stream_loop.hpp"

#include <algorithm>
#include <cmath>

#include "jit/products/streaming/running_maximum.hpp"
#include "jit/products/streaming/trip_width.hpp"
#include "jit/products/streaming/visible_stretch.hpp"

namespace pto::jit::streaming {
namespace {

class LoopWriter {
 public:
  LoopWriter(std::span<const Consumer> consumers, const Dependents& tiles, const Rounds& rounds,
             const Slicer::Outside& outside)
      : consumers_(consumers),
        tiles_(tiles),
        rounds_(rounds),
        outside_(outside),
        slicer_(std::bind_front(&LoopWriter::may_repeat, this), outside) {}

  StreamLoop write(StreamLimits limits) {
    for (const Consumer& consumer : consumers_) prepare(consumer);
    for (const auto& [tile, axis] : slicer_.remade())
      if (tile->op == Op::MatMul) loop_.products.push_back(tile);
    const auto [begin, end] = find_bounds();
    // The wider its trips, the more a loop computes of what its mask hides.
    constexpr std::int64_t kWidestMasked = 128;
    if (loop_.skips_trips) limits.widest = std::min(limits.widest, kWidestMasked);
    loop_.width = choose_width(consumers_, tiles_, slicer_, limits);
    // Trips start where they would have, which keeps their alignment and the order of the sums.
    const std::int64_t width = loop_.width.number;
    const Term first = loop_.skips_trips ? begin / width * width : begin;
    Node loop{Op::For, {}, {first.value(), end.value(), out_.extent(loop_.width)}};

    out_.open_region();
    slicer_.start_trip(
        Term::of(out_.add_counter(loop.operands[0], loop.operands[1], loop.operands[2])),
        loop_.width);
    for (const Consumer& consumer : consumers_)
      if (!rounds_.exponentials_of(consumer.node).empty()) advance_maximum(consumer);
    for (const Consumer& consumer : consumers_)
      if (!maxima_.contains(consumer.node)) advance(consumer);
    loop.regions.push_back(out_.close_region(yields_));

    out_.follow(consumers_[0].node);
    for (std::size_t k = 0; k < yields_.size(); ++k)
      loop.operands.push_back(initial_[k].repeated_to(yields_[k]->shape()).value());
    results_ = out_.add(std::move(loop))->results;
    for (const Consumer& consumer : consumers_)
      if (!consumer.is_store()) loop_.results[consumer.node] = finish(consumer);
    return std::move(loop_);
  }

 private:
  [[nodiscard]] bool may_repeat(Value node) const {
    return node->op == Op::MatMul ? tiles_.is_streamed(node)
                                  : !out_.declarations().tensors[node->index()].written;
  }

  [[nodiscard]] Term count_of(const Consumer& term) const {
    return Term::of(outside_(term.count()));
  }

  void prepare(const Consumer& consumer) {
    out_.follow(consumer.node);
    if (consumer.is_store()) return slicer_.prepare_operands(consumer.node, consumer.axis);
    for (const Consumer& term : tiles_.terms_of(consumer)) {
      slicer_.prepare(term.tile(), term.axis);
      if (term.is_product()) slicer_.prepare(term.partner(), other(term.axis));
    }
  }

  Stretch find_bounds() {
    // A store of nothing still has its checks.
    if (std::ranges::any_of(consumers_, &Consumer::is_store))
      return {0, maximum(compose::extent_of(tiles_.dim()), 1)};
    Term count = 0;
    std::vector<std::optional<Stretch>> visible;
    for (const Consumer& consumer : consumers_) {
      for (const Consumer& term : tiles_.terms_of(consumer)) {
        count = count.is_literal() ? count_of(term) : maximum(count, count_of(term));
        visible.push_back(find_visible_stretch(term, outside_));
      }
    }
    loop_.skips_trips = std::ranges::all_of(visible, &std::optional<Stretch>::has_value);
    if (!loop_.skips_trips) return {0, count};
    Stretch all = visible[0].value();
    for (const std::optional<Stretch>& stretch : visible) all = hull(all, stretch.value());
    return {clamp(all.begin, count), clamp(all.end, count)};
  }

  /// Adds a carried value, which starts as the identity of `combiner`. Returns its position.
  template <class Next>
  std::size_t carry(Op combiner, const Type& type, const Next& next) {
    const std::size_t position = yields_.size();
    const Value before = out_.add_parameter({Op::Carried, type, {}, {static_cast<int>(position)}});
    yields_.push_back(valid_everywhere(next(Term::of(before))).value());
    initial_.push_back(compose::constant(type.dtype, identity_of(combiner, type.dtype)));
    return position;
  }

  void advance_maximum(const Consumer& peak) {
    out_.follow(peak.node);
    RunningMaximum& running =
        maxima_.try_emplace(peak.node, peak, slicer_, outside_, !rounds_.is_last_loop(peak.node))
            .first->second;
    carried_[peak.node] = carry(Op::Max, peak.node->type,
                                [&](const Term& before) { return running.advance(before); });
    for (const ShiftedExponential* exponential : rounds_.exponentials_of(peak.node)) {
      if (!slicer_.remade().contains({exponential->node, peak.axis})) continue;
      out_.follow(exponential->node);
      slicer_.substitute(exponential->node, peak.axis, running.slice(*exponential));
      decays_[exponential] = running.decay(*exponential);
    }
  }

  void advance(const Consumer& consumer) {
    const Value node = consumer.node;
    out_.follow(node);
    if (consumer.is_store()) {
      slicer_.on_slices(node, consumer.axis);
      return;
    }
    const ShiftedExponential* factor = rounds_.merged_by(node);
    const Type type{is_narrow_float(node->dtype()) ? DType::FP32 : node->dtype(), node->shape()};
    carried_[node] = carry(consumer.combiner(), type, [&](const Term& before) {
      Term sum = factor != nullptr ? before * decays_.at(factor).as(type.dtype) : before;
      for (const Consumer& term : tiles_.terms_of(consumer)) sum = with_term(sum, term);
      return sum;
    });
    if (factor != nullptr && !factor->lifts_empty_rows()) note_choices(consumer);
  }

  Term with_term(const Term& sum, const Consumer& term) {
    if (!term.is_product()) {
      const Term part = slicer_.slice(term.tile(), term.axis);
      out_.follow(term.node);
      return compose::apply(term.combiner(),
                            {sum, reduced(term.combiner(), term.axis, part.as(sum.dtype()))});
    }
    const Term left = slicer_.slice(term.node->operands[0], Axis::Cols);
    const Term right = slicer_.slice(term.node->operands[1], Axis::Rows);
    out_.follow(term.node);
    return valid_everywhere(compose::add_node(Op::MatMul, term.node->type, {left, right, sum}));
  }

  /// A sum whose terms a `where` has all left out is zero, even if its exponentials are NaN.
  void note_choices(const Consumer& sum) {
    std::optional<Term> has_terms;
    for (const Consumer& term : tiles_.terms_of(sum)) {
      const std::optional<Term> kept = chosen(term.tile(), term.axis);
      if (!kept) return;
      const Term any = reduced(Op::Max, term.axis,
                               with_count(*kept, term.axis, slicer_.part_of(count_of(term))));
      has_terms = has_terms ? *has_terms | any : any;
    }
    choices_[sum.node] = carry(Op::Max, has_terms.value().value()->type,
                               [&](const Term& before) { return before | *has_terms; });
  }

  /// Where this trip's part of `tile` has its exponential in it; nothing for everywhere.
  std::optional<Term> chosen(Value tile, Axis axis) {
    if (tile == rounds_.factor_of(tile)->node) return std::nullopt;
    if (const auto found = chosen_.find(tile); found != chosen_.end()) return found->second;
    const Value part = slicer_.slice(tile, axis).value();
    std::optional<Term> anywhere;
    for (std::size_t k = 0; k < tile->operands.size(); ++k) {
      if (rounds_.factor_of(tile->operands[k]) != rounds_.factor_of(tile)) continue;
      std::optional<Term> kept = chosen(tile->operands[k], axis);
      if (is_choice(tile))
        kept =
            chosen_by(*part, k, kept.value_or(Term{1}.as(DType::Bool).repeated_to(part->shape())));
      if (!kept) return chosen_[tile] = std::nullopt;
      anywhere = anywhere ? *anywhere | *kept : *kept;
    }
    return chosen_[tile] = anywhere;
  }

  Term finish(const Consumer& consumer) {
    const Value node = consumer.node;
    out_.follow(node);
    const auto carried_for = [&](Value of) { return Term::of(results_[carried_.at(of)]); };
    Term result = carried_for(node);
    if (maxima_.contains(node)) return maxima_.at(node).maximum_of(result);
    if (const ShiftedExponential* factor = rounds_.merged_by(node);
        factor != nullptr && !factor->lifts_empty_rows()) {
      Term has_terms = Term{0}.as(DType::Bool);
      for (const Consumer& term : tiles_.terms_of(consumer))
        has_terms = has_terms | (count_of(term) > 0);
      if (choices_.contains(node)) has_terms = Term::of(results_[choices_[node]]);
      const Term is_undefined =
          maxima_.at(factor->peak).is_undefined(*factor, carried_for(factor->peak));
      result = result * where(is_undefined & has_terms, compose::real(result.dtype(), NAN), 1);
    }
    return result.as(node->dtype());
  }

  Builder& out_ = compose::builder();
  std::span<const Consumer> consumers_;
  const Dependents& tiles_;
  const Rounds& rounds_;
  const Slicer::Outside& outside_;
  Slicer slicer_;
  StreamLoop loop_;

  std::vector<Term> initial_;
  std::vector<Value> yields_, results_;
  /// The position of what is carried for a consumer, and of whether it has had any term.
  std::map<Value, std::size_t> carried_, choices_;
  std::map<Value, RunningMaximum> maxima_;
  std::map<const ShiftedExponential*, Term> decays_;
  std::map<Value, std::optional<Term>> chosen_;
};

}  // namespace

StreamLoop write_loop(std::span<const Consumer> consumers, const Dependents& tiles,
                      const Rounds& rounds, const StreamLimits& limits,
                      const Slicer::Outside& outside) {
  return LoopWriter{consumers, tiles, rounds, outside}.write(limits);
}

}  // namespace pto::jit::streaming
