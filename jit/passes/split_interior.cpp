// Most tiles lie wholly inside their tensors, and on one side of a causal diagonal. Each run of
// sweeps gets a second form for those, chosen by a scalar test: its windows are whole, and its
// comparisons of index tiles are already decided.
#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "jit/ir/rewriter.hpp"
#include "jit/passes/passes.hpp"

namespace pto::jit {
namespace {

/// The least and the greatest element of an integer tile, as scalars.
struct Range {
  Value low, high;
};

class InteriorSplitter final : public Rewriter {
 public:
  explicit InteriorSplitter(const Program& planned) : Rewriter(planned, Folding::Off) {
    for (const Value product : find_all(planned.body, Op::Accumulate)) {
      operands_.insert(product->index());
      for (const Value factor : product->operands)
        if (factor->op == Op::Get) operands_.insert(factor->index());
    }
  }

 private:
  void rewrite_nodes(const Region& region) override {
    for (auto first = region.nodes.begin(); first != region.nodes.end();) {
      out.set_site((*first)->site);
      auto last = first + 1;
      if ((*first)->op == Op::Sweep) {
        while (last != region.nodes.end() && (*last)->op == Op::Sweep && !feeds_product(*last))
          ++last;
        split({first, last});
      } else {
        map(*first, rewrite(*first));
      }
      first = last;
    }
  }

  /// Such a sweep may have to wait for a product, and the sweeps before it should not.
  [[nodiscard]] bool feeds_product(Value sweep) const {
    return std::ranges::any_of(sweep->regions[0].nodes, [&](Value node) {
      return node->op == Op::Set && operands_.contains(node->index());
    });
  }

  void split(std::span<const Value> sweeps) {
    for (const Value sweep : sweeps)
      for (const Value node : sweep->regions[0].nodes) assume_interior(node);
    const Value is_interior = std::exchange(condition_, nullptr);
    in_interior_ = false;
    if (is_interior == nullptr) {
      for (const Value sweep : sweeps) copy(sweep);
      return;
    }
    Node branch{Op::If, {}, {is_interior}};
    for (const bool interior : {true, false}) {
      in_interior_ = interior;
      out.open_region();
      for (const Value sweep : sweeps) copy(sweep);
      branch.regions.push_back(out.close_region());
    }
    out.add(std::move(branch));
  }

  void assume_interior(Value node) {
    if (has_window(node->op)) {
      for (const Axis axis : kAxes) {
        const Span whole = wholes_[node][axis] = {out.integer(0), out.extent(node->shape()[axis])};
        if (is_whole(node, axis)) continue;
        require(Op::Eq, mapped(window_of(node)[axis].begin), whole.begin);
        require(Op::Eq, mapped(window_of(node)[axis].end), whole.end);
      }
    }
    // The arm that is one number is the padding, which an interior tile does not choose.
    if (node->op == Op::Select && node->operands[1]->is_scalar() != node->operands[2]->is_scalar())
      assume(node->operands[0], node->operands[2]->is_scalar());
  }

  /// Decides the comparisons that make `mask` equal `truth` everywhere, as far as they are known.
  void assume(Value mask, bool truth) {
    if (mask->is_scalar()) return;
    // This is how a tile is compared with a scalar that may not fit its type.
    if (mask->op == Op::Select && mask->operands[0]->is_scalar()) {
      require(mapped(mask->operands[0]));
      assume(mask->operands[1], truth);
    }
    if (mask->op == Op::Not) assume(mask->operands[0], !truth);
    if (mask->op == (truth ? Op::And : Op::Or))
      for (const Value part : mask->operands) assume(part, truth);
    if (mask->op != Op::Lt && mask->op != Op::Le) return;
    if (!is_affine(mask->operands[0]) || !is_affine(mask->operands[1])) return;
    // A mask of indices and constants alone cuts every tile alike.
    if (!has_run_time_part(mask)) return;
    const Range smaller = range_of(mask->operands[truth ? 0 : 1]);
    const Range larger = range_of(mask->operands[truth ? 1 : 0]);
    require((mask->op == Op::Lt) == truth ? Op::Lt : Op::Le, smaller.high, larger.low);
    decided_[mask] = truth;
  }

  static bool is_affine(Value value, int depth = kDeepestIndex) {
    if (!is_integer(value->dtype()) || depth == 0) return false;
    if (value->is_scalar() || value->op == Op::Iota) return true;
    const bool widens =
        value->op == Op::Cast && bytes_of(value->operands[0]->dtype()) < bytes_of(value->dtype());
    return (widens || value->op == Op::Add || value->op == Op::Sub || value->op == Op::Broadcast) &&
           std::ranges::all_of(value->operands,
                               [&](Value operand) { return is_affine(operand, depth - 1); });
  }

  static bool has_run_time_part(Value affine) {
    return affine->is_scalar() ? affine->op != Op::Constant
                               : std::ranges::any_of(affine->operands, has_run_time_part);
  }

  Range range_of(Value value) {
    if (value->is_scalar()) return {mapped(value), mapped(value)};
    const DType dtype = value->dtype();
    if (value->op == Op::Iota) {
      const Value extent = out.extent(value->shape()[value->attributes.axis]);
      return {out.integer(0, dtype), out.cast(out.apply(Op::Sub, {extent, out.integer(1)}), dtype)};
    }
    const Range a = range_of(value->operands[0]);
    if (value->operands.size() == 1) return {out.cast(a.low, dtype), out.cast(a.high, dtype)};
    Range b = range_of(value->operands[1]);
    if (value->op == Op::Sub) std::swap(b.low, b.high);
    const Range range{out.apply(value->op, {a.low, b.low}), out.apply(value->op, {a.high, b.high})};
    // Operands span less than half their type, so a range that wraps comes out reversed.
    require(Op::Le, range.low, range.high);
    require(Op::Le, out.integer(0, dtype), out.apply(Op::Sub, {range.high, range.low}));
    return range;
  }

  void require(Op comparison, Value a, Value b) {
    if (a != b || comparison == Op::Lt) require(out.apply(comparison, {a, b}));
  }

  void require(Value holds) {
    condition_ = condition_ == nullptr ? holds : out.apply(Op::And, {condition_, holds});
  }

  Value rewrite(Value node) override {
    if (!in_interior_) return copy(node);
    if (node->op == Op::Mask) return mapped(masked_by(node));
    if (const auto found = decided_.find(node); found != decided_.end())
      return out.broadcast(out.integer(found->second ? 1 : 0, DType::Bool), node->shape());
    if (!is_access(node->op)) return copy(node);
    Node access = remapped(node);
    const Window whole = wholes_.at(node);
    std::ranges::copy(
        std::array{whole.rows.begin, whole.rows.end, whole.cols.begin, whole.cols.end},
        access.operands.begin());
    return out.add(std::move(access));
  }

  static constexpr int kDeepestIndex = 8;

  std::set<int> operands_;  ///< The variables that products read or write.
  Value condition_ = nullptr;
  bool in_interior_ = false;
  std::map<Value, Window> wholes_;
  std::map<Value, bool> decided_;
};

}  // namespace

Program split_interior(const Program& planned) { return InteriorSplitter{planned}.run(); }

}  // namespace pto::jit
