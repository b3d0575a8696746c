#include "examples/ce_hvp/derived.hpp"

#include "examples/losses/losses.hpp"

namespace example {
namespace {

using namespace pto;

template <class T>
losses::LossFunction<T> formula_of(Loss loss) {
  using Real = accum_t<T>;
  switch (loss) {
    case Loss::CrossEntropy: return losses::cross_entropy<Real>;
    case Loss::SoftCapped: return losses::soft_capped<Real>;
    case Loss::ZLoss: return losses::z_loss<Real>;
    case Loss::Focal: return losses::focal<Real>;
    case Loss::Entropy: return losses::entropy<Real>;
    case Loss::ReverseKl: return losses::reverse_kl<Real>;
    case Loss::Brier: break;
  }
  return losses::brier<Real>;
}

template <class T>
auto mean_hvp_kernel(losses::LossFunction<T> loss) {
  using losses::load_row;
  using Real = accum_t<T>;
  return kernel(
      "mean_hvp", [loss](In<T, N, V> logits, In<T, N, V> tangent, In<INT64, N> labels,
                         In<T, N, V> teacher, Index ignore_index, Index counted, Out<T, N, V> out) {
        for (Index i : grid(size(N))) {
          const auto clear = [&] { store(zeros<1, V, T>(), {i, 0}, out); };
          const auto multiply = [&] {
            const losses::Target<Real> target{load<1, 1>(labels, {i}), load_row(teacher, i)};
            const auto share = [&](const auto& x) { return loss(x, target) / cast<Real>(counted); };
            store(cast<T>(ad::hvp(share, load_row(logits, i), load_row(tangent, i))), {i, 0}, out);
          };
          when(read(labels, {i}) == ignore_index, clear, multiply);
        }
      });
}

}  // namespace

template <class T>
Launch make_derived(Loss loss, const Operands<T>& operands) {
  return [operands, hvp = mean_hvp_kernel<T>(formula_of<T>(loss)),
          labels = Tensor<INT64>{operands.device(), {operands.rows()}, operands.positions.labels}] {
    // A loss that has no teacher never reads what stands in for one.
    hvp(operands.device(), operands.logits, operands.tangent, labels,
        operands.teacher.value_or(operands.logits), operands.positions.ignore_index,
        operands.positions.counted, operands.out);
  };
}

template Launch make_derived(Loss, const Operands<FP64>&);
template Launch make_derived(Loss, const Operands<FP32>&);
template Launch make_derived(Loss, const Operands<FP16>&);
template Launch make_derived(Loss, const Operands<BF16>&);

}  // namespace example
