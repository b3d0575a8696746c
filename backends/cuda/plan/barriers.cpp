#include "backends/cuda/plan/barriers.hpp"

#include <algorithm>
#include <set>

#include "jit/ir/rewriter.hpp"

namespace pto::jit::cuda {
namespace {

class BarrierInserter final : public Rewriter {
 public:
  BarrierInserter(const Program& planned, const Layout& layout)
      : Rewriter(planned, Folding::Off), layout_(layout) {}

 private:
  /// An access since the last barrier. `region` is null for one from an earlier trip of a loop.
  struct Pending {
    Value access;
    const Region* region;
  };

  static std::vector<Value> accesses_in(Value node) {
    std::vector<Value> found;
    walk(node, [&](Value inner) {
      if (is_access(inner->op)) found.push_back(inner);
    });
    return found;
  }

  void rewrite_nodes(const Region& region) override {
    for (const Value node : region.nodes) {
      if (node->op == Op::Sweep || is_access(node->op)) order_after_pending(node, region);
      out.set_site(node->site);
      map(node, rewrite(node));
    }
  }

  Value rewrite(Value node) override {
    if (node->op == Op::Sweep) return rewrite_sweep(node);
    if (node->regions.empty()) return copy(node);

    // Grid iterations share only their scratch memory.
    for (const Value access : accesses_in(node))
      if (node->op == Op::For || (node->op == Op::Grid && source.is_scratch(access->index())))
        pending_.push_back({access, nullptr});
    const int outer_depth = loop_depth_;
    if (node->op == Op::For) loop_depth_ = std::min(loop_depth_, node->depth);
    const std::vector<Pending> before = pending_;
    std::vector<Pending> after = before;
    std::set<Value> listed;
    for (const Pending& earlier : before) listed.insert(earlier.access);
    Node owner = remapped(node);
    for (const Region& region : node->regions) {
      pending_ = before;
      open_loop(node);
      rewrite_nodes(region);
      owner.regions.push_back(out.close_region());
      for (const Pending& left : pending_)
        if (listed.insert(left.access).second) after.push_back(left);
    }
    pending_ = after;
    loop_depth_ = outer_depth;
    return out.add(std::move(owner));
  }

  /// Replicas load an element that one of them then stores, so all loads must come first.
  Value rewrite_sweep(Value sweep) {
    const std::vector<Value> accesses = accesses_in(sweep);
    const auto is_overwritten = [&](Value load) {
      return load->op == Op::Load &&
             std::ranges::any_of(accesses, [&](Value other) { return may_conflict(load, other); });
    };
    Node result = remapped(sweep);
    out.open_region();
    if (is_replicated(sweep) && std::ranges::any_of(accesses, is_overwritten))
      out.add({Op::Barrier});
    for (const Value node : sweep->regions[0].nodes) map(node, copy(node));
    result.regions.push_back(out.close_region());
    return out.add(std::move(result));
  }

  [[nodiscard]] bool is_replicated(Value node) const {
    return layout_.is_replicated(node->shape(), Axis::Rows) ||
           layout_.is_replicated(node->shape(), Axis::Cols);
  }

  /// Every replica reads an element, but only the first writes it.
  [[nodiscard]] bool has_one_thread(Value access) const {
    return !is_replicated(access) || writes_tensor(access->op);
  }

  /// Every thread reads a scalar, but only the first writes it.
  static bool is_left_to_leader(Value access) {
    return writes_tensor(access->op) && access->is_scalar();
  }

  /// Whether loops move an access only along axes of its tensor that its tile does not span. Two of
  /// its trips then touch the same elements in the same threads, or share none.
  [[nodiscard]] bool moves_whole(Value access, Value offset) const {
    if (offset->depth <= loop_depth_) return loop_depth_ != kNoLoop;
    const auto in_part = [&](Value part) { return moves_whole(access, part); };
    if (offset->op == Op::Add) return std::ranges::all_of(offset->operands, in_part);
    const auto is_other_stride = [&](Value factor) {
      const Parameter& tensor = source.signature->parameters[access->index()];
      const auto spans_it = [&](Axis axis) {
        const Value stride = stride_of(access, axis);
        return stride == factor || std::ranges::count(stride->operands, factor) > 0;
      };
      return factor->op == Op::Argument && factor->index() >= tensor.stride_word(0) &&
             factor->index() < tensor.presence_word() && std::ranges::none_of(kAxes, spans_it);
    };
    return offset->op == Op::Mul && std::ranges::any_of(offset->operands, is_other_stride);
  }

  void order_after_pending(Value step, const Region& region) {
    const std::vector<Value> accesses = accesses_in(step);
    const auto races = [&](const Pending& earlier) {
      return std::ranges::any_of(accesses, [&](Value access) {
        // Another region may settle anew where a peeled row's packs start.
        const bool same_layout =
            layout_.line(access->shape(), Axis::Cols).peeled
                ? earlier.region == &region
                : earlier.region != nullptr || (!source.is_scratch(access->index()) &&
                                                moves_whole(access, offset_of(access)));
        const bool same_thread = (is_left_to_leader(earlier.access) && is_left_to_leader(access)) ||
                                 (same_layout && same_elements(earlier.access, access) &&
                                  has_one_thread(earlier.access) && has_one_thread(access));
        return may_conflict(earlier.access, access) && !same_thread;
      });
    };
    if (layout_.group_threads() > 1 && std::ranges::any_of(pending_, races)) {
      out.add({Op::Barrier});
      pending_.clear();
    }
    for (const Value access : accesses) pending_.push_back({access, &region});
  }

  static constexpr int kNoLoop = std::numeric_limits<int>::max();

  const Layout& layout_;
  int loop_depth_ = kNoLoop;  ///< Of the outermost For that is open.
  std::vector<Pending> pending_;
};

}  // namespace

Program insert_barriers(const Program& planned, const Layout& layout) {
  return BarrierInserter{planned, layout}.run();
}

}  // namespace pto::jit::cuda
