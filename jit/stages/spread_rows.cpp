#include "jit/stages/spread_rows.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "jit/ir/addressing.hpp"
#include "jit/ir/faults.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"
#include "jit/stages/compose_stage.hpp"

namespace pto::jit {
namespace {

/// Narrow rows are taken several at a time, to make a tile of about this size.
constexpr std::int64_t kElementsInPart = 2048;

/// A lowered program, seen as work on the rows of one extent and work that has no such rows.
class RowWork {
 public:
  RowWork(const Program& lowered, const Shape& largest)
      : program(lowered), rows(largest.rows), levels_(lowered) {
    part.number =
        static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(
            kElementsInPart / std::max<std::int64_t>(lowered.capacity(largest.cols), 1), 1))));
    int guarded = 0;
    for (const Value node : lowered.body.nodes) {
      int& level = levels_[node];
      if (has_effect(node->op) || reads_tensor(node->op)) level = guarded;
      for (const Value operand : node->operands)
        level = std::max(level, levels_[operand] + (is_total(operand) ? 1 : 0));
      if (node->op == Op::Check) guarded = level;
      if (is_root(node)) last_level = std::max(last_level, level);
    }
  }

  [[nodiscard]] bool has_rows(Value node) const { return node->shape().rows == rows; }
  [[nodiscard]] bool is_total(Value node) const {
    return node->op == Op::Reduce && !has_rows(node) && has_rows(node->operands[0]);
  }
  /// Whether a grid exists to do it.
  [[nodiscard]] bool is_root(Value node) const {
    return is_total(node) || (writes_tensor(node->op) && has_rows(node));
  }
  /// How many totals must be found, one after another, before the node can run.
  [[nodiscard]] int level(Value node) const { return levels_[node]; }

  /// The store that is a total's only use, if that is all of the start of a vector. A launch is
  /// saved by making the total there.
  [[nodiscard]] Value sole_store(Value total) const {
    const auto found = std::ranges::find_if(program.body.nodes, [&](Value node) {
      return node->op == Op::Store && payload_of(node) == total;
    });
    if (found == program.body.nodes.end() || uses_[total] > 1 || level(*found) > level(total) + 1)
      return nullptr;
    const Value store = *found;
    const auto is_rival = [&](Value node) {
      return node != store &&
             ((is_access(node->op) && node->index() == store->index()) ||
              (node->op == Op::Check && level(node) > level(total) && !is_temporary(store)));
    };
    const bool is_plain = program.signature->parameters[store->index()].rank() == 1 &&
                          is_constant(offset_of(store), 0) && is_whole(store, Axis::Rows) &&
                          is_whole(store, Axis::Cols) &&
                          (store->is_scalar() || is_contiguous(store));
    return is_plain && std::ranges::none_of(program.body.nodes, is_rival) ? store : nullptr;
  }

  /// Whether it is done after every grid.
  [[nodiscard]] bool is_left_over(Value node) const {
    if (node->op == Op::Store && is_total(payload_of(node)) && sole_store(payload_of(node)) == node)
      return false;
    return has_effect(node->op) && !is_root(node) &&
           (node->op != Op::Check || level(node) > last_level);
  }

  [[nodiscard]] bool can_spread() const {
    bool has_written = false;
    for (const Value node : program.body.nodes) {
      const bool crosses_rows = node->op == Op::Scan && node->attributes.axis == Axis::Rows;
      if (!node->regions.empty() || node->op == Op::MatMul || node->op == Op::Print ||
          crosses_rows || node->shape().cols == rows || (node->op == Op::Check && has_written))
        return false;
      has_written |= writes_tensor(node->op) && !is_temporary(node);
      if (writes_tensor(node->op) && !can_write(node)) return false;
    }
    return std::ssize(program.tensors) == std::ssize(program.signature->parameters) &&
           last_level >= 0;
  }

  const Program& program;
  Size rows;
  Size part;  ///< The rows that one iteration takes.
  int last_level = -1;

 private:
  /// No user sees whether such a store came before a failed check.
  [[nodiscard]] bool is_temporary(Value store) const {
    return !program.is_scratch(store->index()) &&
           program.signature->parameters[store->index()].is_appended;
  }

  /// Later programs load again, so an element may be updated in place only by the last.
  [[nodiscard]] bool can_write(Value write) const {
    return std::ranges::all_of(program.body.nodes, [&](Value other) {
      if (other == write || !is_access(other->op) || !may_conflict(write, other)) return true;
      if (!has_rows(write)) return !has_rows(other) && other->op != Op::Load;
      return same_elements(write, other) && level(write) == last_level &&
             ((other->op == Op::Load && other->id < write->id) || level(other) == last_level);
    });
  }

  NodeMap<int> levels_;
  NodeMap<int> uses_ = count_uses(program);
};

/// Makes the program for one level. The level after the last has only what is without rows.
class LevelWriter final : public Rewriter {
 public:
  LevelWriter(const RowWork& work, int level, Declarations declarations,
              const std::map<Value, int>& totals)
      : Rewriter(work.program, std::move(declarations), Folding::On),
        work_(work),
        level_(level),
        totals_(totals),
        is_needed_(source) {
    for (const Value node : source.body.nodes | std::views::reverse) {
      const bool is_last = level > work.last_level;
      is_needed_[node] |= work.is_root(node)
                              ? work.level(node) == level
                              : (is_last && work.is_left_over(node)) ||
                                    (node->op == Op::Check && work.level(node) <= level);
      if (!is_needed_[node] || is_known(node)) continue;
      for (const Value operand : node->operands) is_needed_[operand] = true;
    }
  }

 private:
  [[nodiscard]] bool is_known(Value node) const {
    return work_.is_total(node) && work_.level(node) < level_;
  }
  [[nodiscard]] bool is_in_grid(Value node) const {
    return work_.has_rows(node) || (work_.is_total(node) && !is_known(node));
  }

  void rewrite_nodes(const Region& region) override {
    const auto rewrite_those = [&](bool in_grid) {
      for (const Value node : region.nodes) {
        out.follow(node);
        if (!is_needed_[node] || is_in_grid(node) != in_grid) continue;
        map(node, rewrite(node));
        // The stage is lowered again, and a sum would then be valid in one column, and so would all
        // that it is broadcast into.
        if (node->op == Op::Reduce && has_result(mapped(node)))
          map(node, with_region(Term::of(mapped(node)), {kUnbounded, kUnbounded}).value());
      }
    };
    rewrite_those(false);
    if (level_ > work_.last_level) return;
    add_grid({0, compose::extent_of(work_.rows), work_.part.number},
             [&](const std::vector<Term>& counters) {
               first_row_ = counters[0];
               rewrite_those(true);
             });
  }

  Value rewrite(Value node) override {
    if (work_.is_total(node)) return is_known(node) ? load_total(node) : add_to_total(node);
    if (!work_.has_rows(node)) return copy(node);
    Node part = remapped(node);
    part.type.shape.rows = work_.part;
    if (has_window(node->op)) {
      const Span span = rows_here(is_whole(node, Axis::Rows), window_of(&part).rows);
      part.operands[0] = span.begin;
      part.operands[1] = span.end;
    }
    if (is_access(node->op)) {
      Address address = address_of(part, node->index(), part.shape());
      const Term offset = Term::of(address.offset);
      if (is_indexed(node))
        address.exists = out.apply(Op::Ne, {address.offset, out.integer(kNowhere)});
      address.offset = (offset + (first_row_ * Term::of(address.strides.rows))).value();
      return add_access(out, node->op, address, payload_of(&part), node->attributes);
    }
    const Term value = Term::of(out.add(std::move(part)));
    const bool counts_rows = node->op == Op::Iota && node->attributes.axis == Axis::Rows;
    return (counts_rows ? value + first_row_.as(DType::INT32) : value).value();
  }

  Span rows_here(bool is_whole, const Span& span) {
    if (is_whole && work_.part.is_one()) return {out.integer(0), out.integer(1)};
    const auto here = [&](Value row) {
      return clamp(Term::of(row) - first_row_, work_.part.number).value();
    };
    return {here(span.begin), here(span.end)};
  }

  Value add_to_total(Value reduction) {
    const Op combiner = reduction->attributes.combiner;
    const Value cols = out.extent(reduction->shape().cols);
    const Window window = {rows_here(true, {out.integer(0), out.extent(work_.rows)}),
                           {out.integer(0), cols}};
    const Value nothing =
        out.constant(reduction->dtype(), identity_of(combiner, reduction->dtype()));
    const Value part =
        out.reduce(combiner, Axis::Rows, out.mask(window, nothing, mapped(reduction->operands[0])));
    return out.add(
        {Op::GridReduce,
         part->type,
         {out.integer(0), out.integer(1), cols, part},
         {.index = totals_.at(reduction), .combiner = combiner, .tensor_axes = {-1, 0}}});
  }

  Value load_total(Value reduction) {
    const Value zero = out.integer(0);
    const Window whole = leading_window(out, {out.integer(1), out.extent(reduction->shape().cols)});
    return add_access(
        out, Op::Load,
        {totals_.at(reduction), reduction->shape(), whole, zero, {zero, out.integer(1)}},
        out.integer(0, reduction->dtype()));
  }

  const RowWork& work_;
  int level_;
  const std::map<Value, int>& totals_;
  NodeMap<bool> is_needed_;
  compose::Composing composing_{out};
  Term first_row_;
};

}  // namespace

std::vector<Program> spread_rows(Staging& staging, const Program& traced,
                                 std::int64_t fewest_elements) {
  // Each total takes some of the launch's words.
  constexpr std::ptrdiff_t kMostTotals = 4;
  Shape largest;
  for (const Value node : traced.body.nodes) {
    if (node->op == Op::Grid) return {};
    if (element_capacity(traced, node->shape()) > element_capacity(traced, largest))
      largest = node->shape();
  }
  if (largest.rows.is_one() || element_capacity(traced, largest) <= fewest_elements) return {};

  const Program lowered = prune(lower_regions(
      expand_orders(drop_placement(traced), [](const Program&, Value) { return Ordering::Own; })));
  const RowWork work{lowered, largest};
  const auto is_total = [&](Value node) { return work.is_total(node); };
  if (!work.can_spread() || std::ranges::count_if(lowered.body.nodes, is_total) > kMostTotals)
    return {};

  std::map<Value, int> totals;
  for (const Value node : lowered.body.nodes | std::views::filter(is_total)) {
    const Value store = work.sole_store(node);
    totals[node] = store != nullptr
                       ? store->index()
                       : staging.add_temporary(node->dtype(), {node->shape().cols}, node->site);
  }
  const bool has_rest =
      std::ranges::any_of(lowered.body.nodes, [&](Value node) { return work.is_left_over(node); });
  std::vector<Program> parts;
  for (int level = 0; level <= work.last_level + (has_rest ? 1 : 0); ++level)
    parts.push_back(LevelWriter{work, level, staging.declarations(), totals}.run());
  return parts;
}

}  // namespace pto::jit
