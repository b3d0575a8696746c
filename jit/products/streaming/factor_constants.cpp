// sum(e / l * v) becomes sum(e * v) / l, so that it can share the loop that finds l. A constant
// moves only off terms that have a shifted exponential as a factor: those are bounded without it.
#include <algorithm>

#include "jit/ir/rewriter.hpp"
#include "jit/products/streaming/rounds.hpp"
#include "jit/products/streaming/steps.hpp"

namespace pto::jit::streaming {
namespace {

/// What is done to a sum in place of its terms: a negation, or an operation with a constant of each
/// row.
struct Afterwards {
  Op op;
  Value line = nullptr;
  bool is_kept_if = true;  ///< Of a Select: the condition under which the sum is not zero.

  friend bool operator==(const Afterwards&, const Afterwards&) = default;
};

/// Some of the terms of a sum.
struct Part {
  Term tile;
  const ShiftedExponential* factor = nullptr;
  std::vector<Afterwards> steps = {};
  /// Elsewhere the terms are zero even if the constants are not finite.
  std::optional<Term> chosen = {};

  [[nodiscard]] bool is_like(const Part& other) const {
    return factor == other.factor && steps == other.steps;
  }
};
using Parts = std::vector<Part>;

/// Like parts share one sum.
struct Total {
  Part like;
  Term sum;
  Term has_terms;
};

class ConstantFactorer final : public Rewriter {
 public:
  ConstantFactorer(const Program& spelled, Size dim)
      : Rewriter(spelled, Folding::Off),
        tiles_(spelled, dim),
        rounds_(spelled, tiles_),
        uses_(count_uses(spelled)) {}

 private:
  Value rewrite(Value node) override {
    const std::optional<Consumer>& consumer = tiles_.consumer(node);
    if (!consumer || consumer->is_store() || consumer->combiner() != Op::Add) return copy(node);
    std::vector<Total> totals;
    std::optional<Term> sum;
    if (const Value start = add_terms(*consumer, totals);
        start != nullptr && !is_everywhere(start, 0))
      sum = Term::of(mapped(start));
    for (const Total& total : totals) sum = sum ? *sum + finished(total) : finished(total);
    return sum.value().value();
  }

  /// Returns what a product starts from, beyond the products that only it needs.
  Value add_terms(const Consumer& consumer, std::vector<Total>& totals) {
    Value start = consumer.is_product() ? consumer.node->operands[2] : nullptr;
    Value inner = start;
    while (inner != nullptr && inner->op == Op::SetValid && uses_[inner] == 1)
      inner = inner->operands[0];
    if (inner != nullptr && inner->op == Op::MatMul && uses_[inner] == 1 &&
        inner->depth == consumer.node->depth)
      if (const std::optional<Consumer>& earlier = tiles_.consumer(inner))
        start = add_terms(*earlier, totals);

    const Term count = Term::of(mapped(consumer.count()));
    for (const Part& part : parts_of(consumer)) {
      const Term has_terms = part.chosen ? reduced(Op::Max, consumer.axis,
                                                   with_count(*part.chosen, consumer.axis, count))
                                         : count > 0;
      const auto like = std::ranges::find_if(totals, [&](const Total& total) {
        return consumer.is_product() && total.like.is_like(part);
      });
      Node sum = remapped(consumer.node);
      sum.operands[consumer.position] = with_count(part.tile, consumer.axis, count).value();
      if (consumer.is_product())
        sum.operands[2] =
            (like != totals.end() ? like->sum : Term{0}.as(sum.dtype()).repeated_to(sum.shape()))
                .value();
      const Term added = Term::of(out.add(std::move(sum)));
      if (like == totals.end())
        totals.push_back({part, added, has_terms});
      else
        *like = {part, added, like->has_terms | has_terms};
    }
    return start;
  }

  Parts parts_of(const Consumer& consumer) {
    const Value tile = consumer.tile()->operands[0];
    split_.clear();
    const Parts parts = split(tile, consumer.axis);
    // A 16-bit sum might overflow without its constants.
    const bool merges =
        !parts.empty() && !is_narrow_float(consumer.node->dtype()) &&
        std::ranges::all_of(parts, [&](const Part& part) {
          return tiles_.is_streamed(part.factor->node) &&
                 part.factor->peak->depth == consumer.node->depth &&
                 (!consumer.is_product() || rounds_.is_in_time(consumer.partner(), *part.factor));
        });
    return merges ? parts : Parts{{Term::of(mapped(tile))}};
  }

  Term finished(const Total& total) {
    Term sum = valid_everywhere(total.sum);
    if (total.like.steps.empty()) return sum;
    for (const auto& [op, line, is_kept_if] : total.like.steps) {
      if (op == Op::Neg) {
        sum = -sum;
        continue;
      }
      const Term constant = valid_everywhere(Term::of(mapped(line)));
      sum = op == Op::Select ? where(is_kept_if ? constant : !constant, sum, 0)
                             : compose::apply(op, {sum, constant.as(sum.dtype())});
    }
    return where(total.has_terms, sum, 0);
  }

  /// None if `tile` cannot be so split.
  Parts split(Value tile, Axis axis) {
    if (const ShiftedExponential* factor = rounds_.factor_of(tile))
      return {{Term::of(mapped(tile)), factor}};
    if (!tiles_.waits(tile) || tiles_.axis_of(tile) != axis) return {};
    if (!split_.contains(tile)) {
      Parts parts = split_node(tile, axis);
      constexpr std::size_t kMostParts = 8;
      split_[tile] = parts.size() <= kMostParts ? std::move(parts) : Parts{};
    }
    return split_[tile];
  }

  Parts split_node(Value node, Axis axis) {
    const std::vector<Value>& operands = node->operands;
    switch (node->op) {
      case Op::SetValid: return split(operands[0], axis);
      case Op::Exp: return as_quotient(node, axis);
      case Op::Neg: return negated(split(operands[0], axis));
      case Op::Cast: return passes_scale_on(node) ? through(node, 0, axis) : Parts{};
      case Op::Mask:
        return passes_scale_on(node) ? through(node, operands.size() - 1, axis) : Parts{};
      case Op::Div: return through(node, 0, axis);
      case Op::Mul: return through(node, split(operands[0], axis).empty() ? 1 : 0, axis);
      case Op::Select:
        if (is_everywhere(operands[1], 0)) return through(node, 2, axis);
        return is_everywhere(operands[2], 0) ? through(node, 1, axis) : Parts{};
      case Op::Add: return added(node, split(operands[0], axis), split(operands[1], axis));
      case Op::Sub: return added(node, split(operands[0], axis), negated(split(operands[1], axis)));
      default: return {};
    }
  }

  /// exp(x - (m + log(l))) and exp(x - m - log(l)) are exp(x - m) / l, if l is the sum of that.
  Parts as_quotient(Value exponential, Axis axis) {
    std::vector<Value> subtracted;
    Value minuend = plain(exponential->operands[0]);
    for (; minuend->op == Op::Sub && subtracted.size() < 2; minuend = plain(minuend->operands[0])) {
      const Value line = repeated_along(minuend->operands[1], axis);
      if (line == nullptr) return {};
      for (const Value term : line->op == Op::Add ? line->operands : std::vector{line})
        subtracted.push_back(plain(term));
    }
    if (subtracted.size() != 2) return {};
    if (subtracted[0]->op != Op::Log) std::swap(subtracted[0], subtracted[1]);
    if (subtracted[0]->op != Op::Log) return {};
    const Value total = subtracted[0]->operands[0];
    const ShiftedExponential* factor = rounds_.merged_by(plain(total));
    if (factor == nullptr || plain(plain(total)->operands[0]) != factor->node ||
        plain(total)->op != Op::Reduce || factor->node->op != Op::Exp || !factor->rate.empty() ||
        factor->of_both || factor->minuend != minuend || factor->guarded != subtracted[1])
      return {};
    return {{Term::of(mapped(factor->node)), factor, {{Op::Div, total}}}};
  }

  static Parts negated(Parts parts) {
    for (Part& part : parts) part.steps.push_back({Op::Neg});
    return parts;
  }

  /// The author's own sums are not taken apart, since their terms might cancel.
  static Parts added(Value node, Parts parts, const Parts& others) {
    if (parts.empty() || others.empty()) return {};
    for (const Part& other : others) {
      const auto like =
          std::ranges::find_if(parts, [&](const Part& part) { return part.is_like(other); });
      if (like == parts.end()) {
        parts.push_back(other);
        continue;
      }
      like->tile = like->tile + other.tile;
      like->chosen = like->chosen && other.chosen ? std::optional{*like->chosen | *other.chosen}
                                                  : std::nullopt;
    }
    return node->is_derived || parts.size() == 1 ? parts : Parts{};
  }

  /// The parts of the operand at `position`, with `node` applied to each now or afterwards.
  Parts through(Value node, std::size_t position, Axis axis) {
    Parts parts = split(node->operands[position], axis);
    for (Part& part : parts) {
      std::vector<Value> late = node->operands;
      late.erase(late.begin() + static_cast<std::ptrdiff_t>(position));
      std::erase_if(late, [&](Value operand) { return rounds_.is_in_time(operand, *part.factor); });
      if (late.empty()) {
        apply_now(node, position, part);
        continue;
      }
      const Value line = repeated_along(late[0], axis);
      if (late.size() > 1 || line == nullptr || node->op == Op::Mask ||
          (node->op == Op::Select && late[0] != node->operands[0]))
        return {};
      part.steps.push_back({node->op, line, node->op != Op::Select || position == 1});
    }
    return parts;
  }

  void apply_now(Value node, std::size_t position, Part& part) {
    Node applied = remapped(node);
    applied.operands[position] = part.tile.value();
    if (is_choice(node) && !part.steps.empty()) {
      const Term so_far = part.chosen.value_or(Term{1}.as(DType::Bool).repeated_to(node->shape()));
      part.chosen = chosen_by(applied, position, so_far);
    }
    part.tile = Term::of(out.add(std::move(applied)));
  }

  Dependents tiles_;
  Rounds rounds_;
  NodeMap<int> uses_;
  std::map<Value, Parts> split_;
  compose::Composing composing_{out};
};

}  // namespace

Program factor_constants(const Program& spelled, Size dim) {
  return ConstantFactorer{spelled, dim}.run();
}

}  // namespace pto::jit::streaming
