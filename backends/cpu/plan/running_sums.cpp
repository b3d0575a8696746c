#include "backends/cpu/plan/running_sums.hpp"

#include "backends/cpu/plan/vectors.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit::cpu {
namespace {

constexpr PerAxis<std::int64_t> kLongestNarrowScan = {256, kLongestFloatSum};

class RunningSumWidener final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Value rewrite(Value node) override {
    const Axis axis = node->attributes.axis;
    if (node->op != Op::Scan || node->dtype() != DType::FP32 || !is_running_sum(node) ||
        source.capacity(node->shape()[axis]) <= kLongestNarrowScan[axis])
      return copy(node);
    const Value earlier = out.add({Op::Formal, {DType::FP64}, {}, {0}});
    const Value later = out.add({Op::Formal, {DType::FP64}, {}, {1}});
    const Value terms = out.cast(mapped(tiles_of(node)[0]), DType::FP64);
    const Value sums =
        out.add({Op::Scan,
                 terms->type,
                 {mapped(count_of(node)), terms, out.apply(Op::Add, {earlier, later})},
                 node->attributes});
    return out.cast(sums, DType::FP32);
  }
};

}  // namespace

Program widen_running_sums(const Program& lowered) { return RunningSumWidener{lowered}.run(); }

}  // namespace pto::jit::cpu
