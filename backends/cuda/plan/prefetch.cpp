#include "backends/cuda/plan/prefetch.hpp"

#include "jit/passes/look_ahead.hpp"

namespace pto::jit::cuda {

namespace {

/// The longer rows of a whole chip would push each other out of the cache.
constexpr std::int64_t kLongestRow = 1 << 16;

class Prefetcher final : public LookAhead {
 public:
  using LookAhead::LookAhead;

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Sweep) return rewrite_sweep(node);
    if (node->regions.empty()) return copy(node);
    const Value outer = std::exchange(loop_, node->op == Op::For ? node : nullptr);
    const Value control = copy(node);
    loop_ = outer;
    return control;
  }

  Value rewrite_sweep(Value sweep) {
    const Shape& shape = sweep->shape();
    if (loop_ == nullptr || !shape.rows.is_one() || source.capacity(shape.cols) > kLongestRow)
      return copy(sweep);
    const Value counter = loop_->regions[0].parameters[0];
    std::vector<Node> prefetches;
    for (const Value load : find_all(sweep->regions[0], Op::Load)) {
      if (!is_contiguous(load) || offset_of(load)->depth < counter->depth ||
          source.is_scratch(load->index()))
        continue;
      const Value next = ahead(offset_of(load), counter, 1);
      if (next == nullptr) continue;
      const Value has_next =
          out.apply(Op::Lt, {ahead(counter, counter, 1), mapped(loop_->operands[1])});
      prefetches.push_back({Op::Prefetch,
                            load->type,
                            {out.select(has_next, next, mapped(offset_of(load)))},
                            {load->index()}});
    }
    return with_prefetches(sweep, prefetches);
  }

  Value loop_ = nullptr;  ///< The For whose own body is being copied.
};

}  // namespace

Program add_prefetches(const Program& planned) { return Prefetcher{planned}.run(); }

}  // namespace pto::jit::cuda
